"""The questions that a live model and a snapshot both answer."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from streamlm.arrays import Array
from streamlm.blocks import Lines, blocks_of
from streamlm.cluster import Scheduler
from streamlm.errors import EmptyModelError, InputError, UsageError
from streamlm.layout import ADD_BOS, ADD_EOS, SKIP_BLANK
from streamlm.query.jobs import (
    count_of,
    full_scores_of,
    is_word,
    probability_of,
    scored,
    scorer_for,
    shortcut_for,
    sums_of,
    sums_of_bare,
)
from streamlm.results import Evaluation, LineScore, Stats
from streamlm.settings import Settings
from streamlm.smoothing import DEFAULT_SMOOTHING, kneser_ney_discounts
from streamlm.sources import Block, Reader
from streamlm.store.connection import Lease
from streamlm.store.store import Store
from streamlm.text.tokenizers import Line, Tokenizer
from streamlm.threads import all_at_once, in_parallel
lazy from streamlm.query.scorer import Workspace

_MOST_SHORTCUTS = 32


def _totals(sums: Array) -> list[Any]:
    return [sums[name].sum().item() for name in sums.dtype.names or ()]


def _block_totals(asked: tuple[int, str, int | None], frozen: Questions, block: Block) -> list[Any]:
    return _totals(frozen._block_sums(*asked, block.texts))


def _ends(bos: bool, eos: bool) -> int:
    if isinstance(bos, str):
        raise UsageError(f"bos cannot be {bos!r}; to choose an estimator, write smoothing={bos!r}")
    return (ADD_BOS if bos else 0) | (ADD_EOS if eos else 0)


@np.errstate(all="ignore")
def perplexity_of(log10: Any, tokens: Any) -> Any:
    return np.power(10.0, -np.divide(log10, tokens))


class Questions:
    """Each call is answered from one commit. One string is one line, and `smoothing` names the estimator."""

    _store: Store
    _settings: Settings
    _tokenizer: Tokenizer
    _read: Callable[..., Any]  # runs job(view, *arguments) in a transaction
    _read_with: Callable[..., Any]  # the same with just one argument
    _lease: Callable[[], Lease]
    _shortcuts: dict[object, Callable[[Any], float]]  # `score`'s, by its options

    def _one_commit(self) -> contextlib.AbstractContextManager[Any]:
        """Something that answers many calls from the same commit."""
        raise NotImplementedError

    def _on_cluster[Result](
        self, question: Callable[[Any, Block], Result], lines: Lines, scheduler: Scheduler, *, in_order: bool = False
    ) -> Iterator[Result]:
        """`question(snapshot, block)` for each block of a reader, asked by workers of one commit."""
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
            live_bytes=manifest.live_bytes,
            runs=len(manifest.runs),
            discounts=kneser_ney_discounts(manifest),
        )

    def count(self, ngram: Line) -> int:
        """How often exactly these words were seen together. `<s>` and `</s>` are the markers."""
        try:
            length, count = self._read_with(count_of, self._tokenizer.fragment(ngram))
        except EmptyModelError:
            return 0
        if not 1 <= length <= self._settings.order:
            raise UsageError(f"the n-gram has {length} words; this model counts 1 to {self.order}")
        return int(count)

    def __contains__(self, word: str) -> bool:
        try:
            return bool(self._read_with(is_word, self._tokenizer.fragment(word)))
        except EmptyModelError:
            return False

    def prob(self, word: str, context: Line = "", *, smoothing: str = DEFAULT_SMOOTHING) -> float:
        """P(word | context). Nothing is added to the context: start it with `<s>` for the start of a line."""
        question = self._tokenizer.fragment(word), self._tokenizer.fragment(context), smoothing
        length, probability = self._read_with(probability_of, question)
        if length != 1:
            raise UsageError(f"{word!r} is {length} words; ask about one, and give the rest as the context")
        return float(probability)

    def score(self, line: Line, bos: bool = True, eos: bool = True, smoothing: str = DEFAULT_SMOOTHING) -> float:
        """The log10 probability of a line."""
        # Each call of Python's costs as much as scoring a word, so the usual question takes the shortest way.
        # For that reason too `smoothing` is not keyword-only.
        options = smoothing if bos is True and eos is True else (smoothing, bos, eos)
        text = line if type(line) is str and self._tokenizer.keeps_text else self._tokenizer.line(line)
        try:
            log10 = self._shortcuts[options](text)
            if log10 == log10:
                return log10
        except KeyError, TypeError:
            pass
        ends, ready = _ends(bos, eos), self._tokenizer.line(line) if isinstance(text, str) else text
        shortcut = self._read(shortcut_for, self._lease, ends, smoothing, text is ready or text.isascii())
        if len(self._shortcuts) >= _MOST_SHORTCUTS:
            self._shortcuts.clear()
        with contextlib.suppress(TypeError):
            self._shortcuts[options] = shortcut
        log10 = shortcut(ready)
        return log10 if log10 == log10 else float(self._block_sums(ends, smoothing, None, [line])["log10"][0])

    def full_scores(
        self, line: Line, bos: bool = True, eos: bool = True, *, smoothing: str = DEFAULT_SMOOTHING
    ) -> list[tuple[float, int, bool]]:
        """For each token: its log10 probability, the length of the n-gram that matched, and whether it is unknown."""
        question = self._tokenizer.line(line), _ends(bos, eos), smoothing
        tokens: list[tuple[float, int, bool]] = self._read_with(full_scores_of, question)
        return tokens

    def _score_block(self, ends: int, smoothing: str, size: int | None, block: Sequence[Line]) -> Workspace:
        work: Workspace = self._read(scored, self._tokenizer.lines(block), ends, smoothing, size)
        return work

    def _block_sums(self, ends: int, smoothing: str, size: int | None, block: Sequence[Line]) -> Array:
        sums: Array | None = None
        if self._tokenizer.keeps_text:
            sums = self._read(sums_of_bare, block, ends, smoothing, size)
        if sums is None:
            sums = self._read(sums_of, self._tokenizer.lines(block), ends, smoothing, size)
        return sums

    def _of_blocks[Result](
        self, keep: Callable[[Array], Result], lines: Lines, ends: int, smoothing: str, size: int | None = None
    ) -> Iterator[Result]:
        """What `keep` makes of each block's LINE records, on all cores from one commit."""
        with self._one_commit() as frozen:
            frozen._read(scorer_for, smoothing, size)  # fail before reading any text
            share_out = all_at_once if isinstance(lines, list) else in_parallel
            yield from share_out(lambda block: keep(frozen._block_sums(ends, smoothing, size, block)), blocks_of(lines))

    def _streaming(self, lines: Lines, smoothing: str) -> Callable[..., Iterator[Any]]:
        """The `map` for the blocks of a stream. Reading ahead would hold back the answers to a pipe that goes quiet."""
        self._read(scorer_for, smoothing)
        one_line = isinstance(lines, list) and len(lines) <= 1
        return map if one_line or (isinstance(lines, Reader) and lines.may_wait) else in_parallel

    def _rows(self, block: Sequence[Line], ends: int, smoothing: str, explain: bool) -> list[LineScore]:
        work = self._score_block(ends, smoothing, None, block) if explain else None
        sums = work.lines if work else self._block_sums(ends, smoothing, None, block)
        columns = sums["log10"], sums["tokens"], sums["oov"], perplexity_of(sums["log10"], sums["tokens"])
        explained = [work.explained(self._tokenizer.readable)] if work else []
        return list(map(LineScore, *map(np.ndarray.tolist, columns), *explained, strict=True))

    def score_many(
        self, lines: Lines, bos: bool = True, eos: bool = True, *, smoothing: str = DEFAULT_SMOOTHING
    ) -> Array:
        """`score` for each line, as a NumPy array. It is several times as fast as a loop."""
        parts = list(self._of_blocks(lambda sums: sums["log10"].copy(), lines, _ends(bos, eos), smoothing))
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
        scheduler: Scheduler | None = None,
    ) -> Evaluation:
        """Perplexity pooled over all lines but the blank ones, with its share of unknown words.

        One string is scored even if it is blank, as in KenLM. To compare models with different vocabularies, give each
        the same `vocabulary_size`. With a `scheduler`, a Dask cluster's workers read and score a `Reader`'s sources.
        """
        ends = _ends(bos, eos)
        asked = ends | SKIP_BLANK, smoothing, vocabulary_size
        if scheduler is not None:
            self._read(scorer_for, smoothing, vocabulary_size)  # fail before reaching the cluster
            blocks: Iterable[Any] = self._on_cluster(functools.partial(_block_totals, asked), lines, scheduler)
        elif isinstance(lines, str):  # needs no snapshot, which takes longer than the line does
            blocks = self._block_sums(ends, smoothing, vocabulary_size, [lines]).tolist()
        else:
            blocks = self._of_blocks(_totals, lines, *asked)
        log10 = log10_known = 0.0
        tokens = oov = 0
        for block_log10, block_known, block_tokens, block_oov in blocks:  # the fields of LINE
            log10, log10_known = log10 + block_log10, log10_known + block_known
            tokens, oov = tokens + block_tokens, oov + block_oov
        if not tokens:
            raise InputError("the text is empty or has only blank lines, so it has no perplexity; give some words")
        perplexity, known = perplexity_of((log10, log10_known), (tokens, tokens - oov)).tolist()
        return Evaluation(perplexity, known, tokens, oov, oov / tokens, log10)

    def perplexity(
        self,
        lines: Lines,
        bos: bool = True,
        eos: bool = True,
        *,
        smoothing: str = DEFAULT_SMOOTHING,
        vocabulary_size: int | None = None,
        scheduler: Scheduler | None = None,
    ) -> float:
        return self.evaluate(
            lines, bos, eos, smoothing=smoothing, vocabulary_size=vocabulary_size, scheduler=scheduler
        ).perplexity
