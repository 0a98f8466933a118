"""What the scoring questions run inside a transaction. Importing this does not load the compiler."""

from collections.abc import Callable, Sequence

from streamlm.arguments import check_whole
from streamlm.arrays import Array
from streamlm.errors import EmptyModelError
from streamlm.smoothing import DEFAULT_SMOOTHING, Kind, parse
from streamlm.store.connection import Lease
from streamlm.store.view import View
lazy from streamlm.query import katz
lazy from streamlm.query.brief import BriefScorer
lazy from streamlm.query.plan import Plan
lazy from streamlm.query.scorer import Workspace

_MOST_DERIVED = 64  # a plan and a scorer for each estimator


def check_not_empty(view: View) -> None:
    if not view.manifest.lines:
        raise EmptyModelError("the model is empty; give it some text with `ingest` or `add` first")


def _keep[Derived](view: View, key: object, value: Derived) -> Derived:
    if len(view.derived) >= _MOST_DERIVED:
        view.derived.clear()
    view.derived[key] = value
    return value


def plan_for(view: View, smoothing: str, vocabulary_size: int | None = None) -> Plan:
    """All that predicting and exporting need, so they do not compile the scorer."""
    key = "plan", str(smoothing), vocabulary_size
    plan: Plan | None = view.derived.get(key)
    if plan is None:
        estimator = parse(smoothing, view.manifest.settings.order)
        check_not_empty(view)
        weigher = katz.weigher() if estimator.kind == Kind.KATZ else 0
        plan = _keep(view, key, Plan(view, estimator, vocabulary_size, weigher))
    return plan


def scorer_for(view: View, smoothing: str, vocabulary_size: int | None = None) -> BriefScorer:
    key: object = str(smoothing)
    if vocabulary_size is not None:
        check_whole(1, vocabulary_size=vocabulary_size)
        key = key, vocabulary_size
    scorer: BriefScorer | None = view.derived.get(key)
    if scorer is None:
        plan = plan_for(view, smoothing, vocabulary_size)
        scorer = _keep(view, key, BriefScorer(plan))
    return scorer


def shortcut_for(
    view: View, lease_of: Callable[[], Lease], ends: int, smoothing: str, only_ascii: bool
) -> Callable[[str | bytes], float]:
    return scorer_for(view, smoothing).for_one_line(ends, view, lease_of(), only_ascii)


def scored(view: View, text: bytes, ends: int, smoothing: str, vocabulary_size: int | None = None) -> Workspace:
    return scorer_for(view, smoothing, vocabulary_size).score(text, ends)


def sums_of(view: View, text: bytes, ends: int, smoothing: str, vocabulary_size: int | None) -> Array:
    return scorer_for(view, smoothing, vocabulary_size).sums(text, ends)


def sums_of_bare(view: View, lines: Sequence[object], ends: int, smoothing: str, size: int | None) -> Array | None:
    return scorer_for(view, smoothing, size).sums_of_bare(lines, ends)


def count_of(view: View, ngram: bytes) -> tuple[int, int]:
    return scorer_for(view, DEFAULT_SMOOTHING).count(ngram)


def is_word(view: View, word: bytes) -> bool:
    return scorer_for(view, DEFAULT_SMOOTHING).is_word(word)


def probability_of(view: View, question: tuple[bytes, bytes, str]) -> tuple[int, float]:
    word, context, smoothing = question
    return scorer_for(view, smoothing).probability(word, context)


def full_scores_of(view: View, question: tuple[bytes, int, str]) -> list[tuple[float, int, bool]]:
    line, ends, smoothing = question
    return scorer_for(view, smoothing).full_scores(line, ends)
