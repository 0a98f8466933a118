"""The questions that a live model and a snapshot both answer."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from streamlm.arguments import check_whole
from streamlm.arrays import Array
from streamlm.errors import EmptyModelError, InputError, UsageError
from streamlm.layout import ADD_BOS, ADD_EOS, BOS, BOTH_ENDS, EXACT, SKIP_BLANK, UNK
from streamlm.results import Evaluation, LineScore, Stats
from streamlm.settings import Settings
from streamlm.smoothing import DEFAULT_SMOOTHING, kneser_ney_discounts, parse
from streamlm.sources import Reader
from streamlm.store.store import Store
from streamlm.store.view import View
from streamlm.text.tokenizers import Line, Tokenizer
from streamlm.threads import cores, in_parallel

if TYPE_CHECKING:
    from streamlm.query.scoring import Scorer, Workspace

Result = TypeVar("Result")
Lines = str | Iterable[Line] | Reader

_BLOCK_LINES = 2048
_MOST_SCORERS = 32


def blocks_of(lines: Lines) -> Iterator[Sequence[Line]]:
    if isinstance(lines, Reader):
        return lines.blocks()
    try:
        rest = iter([lines] if isinstance(lines, str) else lines)
    except TypeError:
        raise UsageError(f"text must be a str or an iterable of them, not {type(lines).__name__}") from None
    size = _BLOCK_LINES
    if isinstance(lines, list) and len(lines) > size:
        # A whole number of blocks for each core, so that none is left to finish alone.
        size = math.ceil(len(lines) / (math.ceil(len(lines) / size / cores()) * cores()))
    return iter(lambda: list(itertools.islice(rest, size)), [])


def check_not_empty(view: View) -> None:
    if not view.manifest.lines:
        raise EmptyModelError("the model is empty; give it some text with `ingest` or `add` first")


def scorer_for(view: View, smoothing: str, vocabulary_size: int | None = None) -> "Scorer":
    key: object = str(smoothing)
    if vocabulary_size is not None:
        check_whole(1, vocabulary_size=vocabulary_size)
        key = key, vocabulary_size
    scorer: Scorer | None = view.derived.get(key)
    if scorer is None:
        estimator = parse(smoothing, view.manifest.settings.order)
        check_not_empty(view)
        from streamlm.query import plan, scoring  # the compiler loads only when it is needed

        if len(view.derived) >= _MOST_SCORERS:
            view.derived.clear()
        scorer = view.derived[key] = scoring.Scorer(plan.Plan(view, estimator, vocabulary_size))
    return scorer


def _log10(view: View, question: tuple[bytes, int, str]) -> float:
    line, ends, smoothing = question
    try:
        scorer: Scorer = view.derived[smoothing]
    except (KeyError, TypeError):
        scorer = scorer_for(view, smoothing)
    return scorer.log10(line, ends)


def _score(view: View, text: bytes, ends: int, smoothing: str, vocabulary_size: int | None = None) -> "Workspace":
    return scorer_for(view, smoothing, vocabulary_size).score(text, ends)


def _sums(view: View, text: bytes, ends: int, smoothing: str, vocabulary_size: int | None) -> Array:
    return scorer_for(view, smoothing, vocabulary_size).score(text, ends, sums_only=True).lines


def _ends(bos: bool, eos: bool) -> int:
    if isinstance(bos, str):
        raise UsageError(f"bos cannot be {bos!r}; to choose an estimator, write smoothing={bos!r}")
    return (ADD_BOS if bos else 0) | (ADD_EOS if eos else 0)


def perplexity_of(log10: Any, tokens: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.power(10.0, -np.divide(log10, tokens))


class Questions:
    """Each call is answered from one commit. One string is one line, and `smoothing` names the estimator."""

    _store: Store
    _settings: Settings
    _tokenizer: Tokenizer
    _read: Callable[..., Any]  # runs job(view, *arguments) in a transaction
    _read_with: Callable[..., Any]  # the same with just one argument

    def _one_commit(self) -> contextlib.AbstractContextManager[Any]:
        """Something that answers many calls from the same commit."""
        raise NotImplementedError

    @property
    def order(self) -> int:
        return self._settings.order

    def stats(self) -> Stats:
        manifest = self._read(lambda view: view.manifest)
        return Stats(
            order=self.order,
            tokenizer=self._settings.tokenizer,
            lines=manifest.lines,
            tokens=manifest.tokens,
            vocabulary=manifest.vocabulary,
            closed_vocabulary=manifest.closed_vocabulary is not None,
            ngrams=manifest.ngrams,
            pruned=manifest.pruned,
            bytes=self._store.file_bytes(),
            live_bytes=sum(run.size for run in manifest.runs),
            runs=len(manifest.runs),
            discounts=kneser_ney_discounts(manifest),
        )

    def _exact(self, ngram: Line, smoothing: str = DEFAULT_SMOOTHING) -> "Workspace":
        work: Workspace = self._read(_score, self._tokenizer.line(ngram), EXACT, smoothing)
        return work

    def count(self, ngram: Line) -> int:
        """How often exactly these words were seen together. `<s>` and `</s>` are the markers."""
        try:
            work = self._exact(ngram)
        except EmptyModelError:
            return 0
        if not 1 <= len(work.tokens) <= self.order:
            raise UsageError(f"the n-gram has {len(work.tokens)} words; this model counts 1 to {self.order}")
        return int(work.scored["count"][-1]) if work.tokens["known"].all() else 0

    def __contains__(self, word: str) -> bool:
        try:
            tokens = self._exact(word).tokens
        except EmptyModelError:
            return False
        return len(tokens) == 1 and bool(tokens["id"][0] != UNK)

    def prob(self, word: str, context: Line = "", *, smoothing: str = DEFAULT_SMOOTHING) -> float:
        """P(word | context). Nothing is added to the context: start it with `<s>` for the start of a line."""
        text = self._tokenizer.line(word) + self._tokenizer.line(context)[:-1] + b" " + self._tokenizer.line(word)
        work = self._read(_score, text, EXACT, smoothing)
        if work.line_ends[0] != 1:
            raise UsageError(f"{word!r} is {work.line_ends[0]} words; ask about one, and give the rest as the context")
        return 0.0 if work.tokens["id"][-1] == BOS else float(work.scored["probability"][-1])

    def score(self, line: Line, bos: bool = True, eos: bool = True, *, smoothing: str = DEFAULT_SMOOTHING) -> float:
        """The log10 probability of a line."""
        ends = BOTH_ENDS if bos is True and eos is True else _ends(bos, eos)
        log10: float = self._read_with(_log10, (self._tokenizer.line(line), ends, smoothing))
        return log10

    def full_scores(
        self, line: Line, bos: bool = True, eos: bool = True, *, smoothing: str = DEFAULT_SMOOTHING
    ) -> list[tuple[float, int, bool]]:
        """For each token: its log10 probability, the length of the n-gram that matched, and whether it is unknown."""
        (tokens,) = self._read(_score, self._tokenizer.line(line), _ends(bos, eos), smoothing).explained(str)
        return [(-token.surprise, token.matched, token.unknown) for token in tokens]

    def _score_block(self, ends: int, smoothing: str, size: int | None, block: Sequence[Line]) -> "Workspace":
        work: Workspace = self._read(_score, self._tokenizer.lines(block), ends, smoothing, size)
        return work

    def _line_sums(self, lines: Lines, ends: int, smoothing: str, size: int | None = None) -> Iterator[Array]:
        """LINE records, a block at a time, made on all cores from one commit."""
        with self._one_commit() as frozen:
            frozen._read(scorer_for, smoothing, size)  # fail before reading any text
            yield from in_parallel(
                lambda block: frozen._read(_sums, self._tokenizer.lines(block), ends, smoothing, size), blocks_of(lines)
            )

    def _streaming(self, lines: Lines, smoothing: str) -> Callable[..., Iterator[Any]]:
        """The `map` for the blocks of a stream. Reading ahead would hold back the answers to a pipe that goes quiet."""
        self._read(scorer_for, smoothing)
        return map if isinstance(lines, Reader) and lines.may_wait else in_parallel

    def _rows(self, block: Sequence[Line], ends: int, smoothing: str, explain: bool) -> list[LineScore]:
        work = self._score_block(ends, smoothing, None, block)
        sums = work.lines
        columns = sums["log10"], sums["tokens"], sums["oov"], perplexity_of(sums["log10"], sums["tokens"])
        explained = [work.explained(self._tokenizer.readable)] if explain else []
        return list(map(LineScore, *(column.tolist() for column in columns), *explained))

    def score_many(
        self, lines: Lines, bos: bool = True, eos: bool = True, *, smoothing: str = DEFAULT_SMOOTHING
    ) -> Array:
        """`score` for each line, as a NumPy array. It is several times as fast as a loop."""
        parts = [sums["log10"] for sums in self._line_sums(lines, _ends(bos, eos), smoothing)]
        return np.concatenate(parts) if parts else np.empty(0)

    def score_blocks(
        self,
        lines: Lines,
        bos: bool = True,
        eos: bool = True,
        *,
        smoothing: str = DEFAULT_SMOOTHING,
        explain: bool = False,
    ) -> Iterator[list[LineScore]]:
        """A row for each line of a stream, in blocks as they arrive. Each block sees the newest commit."""
        rows = functools.partial(self._rows, ends=_ends(bos, eos), smoothing=smoothing, explain=explain)
        return self._streaming(lines, smoothing)(rows, blocks_of(lines))

    def evaluate(
        self,
        lines: Lines,
        bos: bool = True,
        eos: bool = True,
        *,
        smoothing: str = DEFAULT_SMOOTHING,
        vocabulary_size: int | None = None,
    ) -> Evaluation:
        """Perplexity pooled over all lines but the blank ones, with its share of unknown words.

        To compare models with different vocabularies, give each the same `vocabulary_size`.
        """
        log10 = log10_known = 0.0
        tokens = oov = 0
        for sums in self._line_sums(lines, _ends(bos, eos) | SKIP_BLANK, smoothing, vocabulary_size):
            log10, log10_known = log10 + float(sums["log10"].sum()), log10_known + float(sums["log10_known"].sum())
            tokens, oov = tokens + int(sums["tokens"].sum()), oov + int(sums["oov"].sum())
        if not tokens:
            raise InputError("the text is empty or has only blank lines, so it has no perplexity; give some words")
        perplexities = float(perplexity_of(log10, tokens)), float(perplexity_of(log10_known, tokens - oov))
        return Evaluation(*perplexities, tokens, oov, oov / tokens, log10)

    def perplexity(
        self,
        lines: Lines,
        bos: bool = True,
        eos: bool = True,
        *,
        smoothing: str = DEFAULT_SMOOTHING,
        vocabulary_size: int | None = None,
    ) -> float:
        return self.evaluate(lines, bos, eos, smoothing=smoothing, vocabulary_size=vocabulary_size).perplexity
