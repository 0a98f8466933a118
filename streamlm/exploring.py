"""The questions that choose, list or write out, beyond counting and scoring."""

import contextlib
import functools
import itertools
import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamlm.arguments import check_kind, check_real, check_whole
from streamlm.arrays import Array
from streamlm.blocks import Lines, blocks_of
from streamlm.cluster import Scheduler
from streamlm.errors import EmptyModelError, InputError, UsageError
from streamlm.layout import ADD_BOS, BOS, BOTH_ENDS, EOS, EXACT, MARKERS, SKIP_BLANK
from streamlm.outfile import writing
from streamlm.progress import Progress
from streamlm.query.jobs import check_not_empty, plan_for, scorer_for
from streamlm.questions import Questions, perplexity_of
from streamlm.results import NgramCount, Prediction, Ranked, Tuned, WordCount
from streamlm.smoothing import DEFAULT_SMOOTHING
from streamlm.sources import Block, Reader, Source
from streamlm.sources.names import format_of
from streamlm.store.folder import is_part_of_a_model
from streamlm.store.view import View
from streamlm.text.tokenizers import Line
from streamlm.threads import in_parallel
lazy from streamlm.query import export, generation, listing, tuning

MAX_TUNING_TOKENS = 20_000_000
_Vocabulary = tuple[list[str], list[int]]  # words, and their counts


def _predict(view: View, line: bytes, k: int, prefix: str, smoothing: str) -> Any:
    return listing.predict(view, plan_for(view, smoothing), line, k, prefix)


class _Choice(NamedTuple):
    least: float
    most: float
    smoothing: str

    def of(self, model: Questions, texts: Sequence[Line]) -> Array:
        """Whether each is within the bounds."""
        sums = model._block_sums(BOTH_ENDS, self.smoothing, None, texts)
        perplexities = perplexity_of(sums["log10"], sums["tokens"])
        return np.asarray((self.least <= perplexities) & (perplexities <= self.most))

    def of_lines(self, model: Questions, lines: Sequence[Line]) -> Iterator[Line]:
        return itertools.compress(lines, self.of(model, lines).tolist())

    def of_block(self, model: Questions, block: Block) -> tuple[bytes, bytes]:
        return block.header, block.bytes_of(self.of(model, block.texts))


def _as_one_file(blocks: Iterable[tuple[bytes, bytes]]) -> Iterator[bytes]:
    """Headers and records of several sources, without a header repeated or two records run together."""
    last_header, unended = b"", False
    for header, records in blocks:
        text = records if header == last_header else header + records
        last_header = header or last_header
        if text:
            yield b"\n" * unended + text
            unended = not text.rstrip(b"\0").endswith((b"\n", b"\r"))


class Exploring(Questions):
    def predict(
        self, text: Line = "", k: int = 10, *, prefix: str = "", smoothing: str = DEFAULT_SMOOTHING
    ) -> list[Prediction]:
        """The k likeliest words after a line as typed so far, of those that start with `prefix`. </s> is among them."""
        check_whole(1, k=k)
        check_kind(str, "give the start of a word", prefix=prefix)
        prefix = prefix and self._tokenizer.prefix(prefix)
        words, probabilities = self._read(_predict, self._tokenizer.fragment(text), k, prefix, smoothing)
        return list(map(Prediction, map(self._tokenizer.readable, words), probabilities, strict=True))

    def generate(
        self,
        prompt: Line = "",
        n: int = 1,
        *,
        seed: int | None = None,
        temperature: float = 1.0,
        max_tokens: int = 100,
        smoothing: str = DEFAULT_SMOOTHING,
    ) -> list[str]:
        """`n` lines that start with the prompt. A lower temperature favours likely words, and 0 takes the likeliest."""
        check_whole(0, n=n, max_tokens=max_tokens)
        check_whole(0, optional=True, seed=seed)
        check_real(finite=True, temperature=temperature)
        line, chance = self._tokenizer.fragment(prompt), np.random.default_rng(seed)

        def generate(view: View) -> list[list[str]]:
            scorer = scorer_for(view, smoothing)
            typed = scorer.score(line, ADD_BOS).words()[1:]
            more = functools.partial(generation.generate, view, scorer.plan, line, temperature, max_tokens)
            return [typed[:-1] if typed[-1:] == [MARKERS[EOS]] else typed + more(chance) for _ in range(n)]

        return list(map(self._tokenizer.join, self._read(generate)))

    def rank(self, texts: Iterable[str], *, smoothing: str = DEFAULT_SMOOTHING) -> list[Ranked]:
        """Candidates, the likeliest first."""
        listed: list[Any] = [*block for block in blocks_of(texts)]
        rows = self._rows(listed, BOTH_ENDS, smoothing, explain=False)
        ranked = (Ranked(text, row.log10, row.perplexity) for text, row in zip(listed, rows, strict=True))
        return sorted(ranked, key=lambda candidate: -candidate.log10)

    def filter(
        self,
        lines: Lines,
        *,
        max_perplexity: float = math.inf,
        min_perplexity: float = 0.0,
        smoothing: str = DEFAULT_SMOOTHING,
        scheduler: Scheduler | None = None,
    ) -> Iterator[Any]:
        """The lines whose perplexity is within the bounds. From a `Reader`, blocks of its records' own bytes.

        With a `scheduler`, a Dask cluster's workers read and score a `Reader`'s sources, all from one commit.
        """
        check_real(max_perplexity=max_perplexity, min_perplexity=min_perplexity)
        if not min_perplexity <= max_perplexity:
            raise UsageError(f"no perplexity is from {min_perplexity} to {max_perplexity}; check the two bounds")

        choice = _Choice(min_perplexity, max_perplexity, smoothing)
        each = self._streaming(lines, smoothing)
        if scheduler is not None:
            return _as_one_file(self._on_cluster(choice.of_block, lines, scheduler, in_order=True))
        if isinstance(lines, Reader):
            return _as_one_file(each(functools.partial(choice.of_block, self), lines.records()))
        return (*kept for kept in each(functools.partial(choice.of_lines, self), blocks_of(lines)))

    def _stored_vocabulary(self, top: int | None, min_count: int | None, count: int | None) -> _Vocabulary:
        check_whole(1, optional=True, top=top)
        check_whole(0, optional=True, min_count=min_count, count=count)
        least, most = max(min_count or 0, count or 0), sys.maxsize if count is None else count
        listed: _Vocabulary = self._read(listing.vocabulary, top, least, most)
        return listed

    def vocab(
        self, top: int | None = None, *, min_count: int | None = None, count: int | None = None
    ) -> list[WordCount]:
        """Words by count, and then in order of their text. The markers are left out."""
        words, counts = self._stored_vocabulary(top, min_count, count)
        return list(map(WordCount, map(self._tokenizer.readable, words), counts, strict=True))

    def ngrams(self, order: int | None = None, k: int = 20, *, context: Line = "") -> list[NgramCount]:
        """The k most frequent n-grams of an order that start with `context`. By default they are one word longer."""
        check_whole(1, k=k)
        check_whole(1, optional=True, order=order)
        line = self._tokenizer.fragment(context)

        def frequent(view: View) -> list[tuple[str, int]]:
            scorer = scorer_for(view, DEFAULT_SMOOTHING)
            found = scorer.score(line, EXACT)
            given, length = len(found.tokens), order or len(found.tokens) + 1
            if not given < length <= self.order:
                raise UsageError(f"no {length}-gram goes on from {given} words at order {self.order}; ask for fewer")
            start = "".join(f"{word} " for word in found.words())
            known = found.tokens["known"].all()
            best = listing.frequent(view, scorer.plan, line, length, k) if known else []
            return [(start + rest, seen) for rest, seen in best]

        try:
            return [NgramCount(self._tokenizer.join(ngram.split(" ")), seen) for ngram, seen in self._read(frequent)]
        except EmptyModelError:
            return []

    def tune(self, lines: Lines) -> list[Tuned]:
        """Fit the estimators that have parameters to held-out text, and list all by its perplexity, the best first.

        Stupid back-off is left out: its scores are not probabilities, so it has no perplexity to compare.
        """
        with self._one_commit() as frozen:
            frozen._read(check_not_empty)
            held_out: list[Line] = []
            tokens = 0
            for block in blocks_of(lines):
                held_out += block
                tokens += len(frozen._score_block(BOTH_ENDS, DEFAULT_SMOOTHING, None, block).tokens)
                if tokens > MAX_TUNING_TOKENS:
                    raise InputError(f"tuning takes at most {MAX_TUNING_TOKENS:,} tokens; give it a sample")

            def row(smoothing: str) -> Tuned:
                result = frozen.evaluate(held_out, smoothing=smoothing)
                return Tuned(smoothing, result.perplexity, result.perplexity_known, result.oov_rate)

            def probabilities(smoothing: str) -> Array:
                def of_block(block: Any) -> Any:
                    found = frozen._score_block(BOTH_ENDS | SKIP_BLANK, smoothing, None, block)
                    return found.scored["probability"][found.tokens["id"] != BOS]

                return np.concatenate(list(in_parallel(of_block, blocks_of(held_out))))

            rows = list(map(row, ("kneser-ney", "witten-bell", "katz", "laplace", "mle")))
            rows += map(row, (tuning.fit_weights(self.order, probabilities), tuning.fit_k(probabilities)))
        return sorted(rows, key=lambda tuned: tuned.perplexity)

    def export(
        self,
        file: Source,
        format: str | None = None,
        *,
        smoothing: str = DEFAULT_SMOOTHING,
        progress: Progress | None = None,
    ) -> None:
        """Write ARPA, or `counts` if `format` or the name says so. The name also chooses any compression."""
        check_kind(str | os.PathLike, "give a file's name, or - for standard output", file=file)
        if is_part_of_a_model(Path(file).resolve()):
            raise UsageError(f"{file} is one of a model's own files; export under another name")
        format = format or ("counts" if format_of(os.fspath(file)) == "counts" else "arpa")
        if format not in ("arpa", "counts"):
            raise UsageError(f"there is no format {format!r} to export; use arpa or counts")
        with self._one_commit() as frozen:
            view, plan = frozen._read(lambda view: (view, plan_for(view, smoothing)))
            if format == "arpa":
                export.check_arpa_form(plan)
            done, total = 0, sum(view.manifest.ngrams)
            blocks = export.arpa_blocks(view, plan) if format == "arpa" else export.count_blocks(view)
            # Closing the blocks waits for their threads, which must not outlive the snapshot.
            with writing(file) as write, contextlib.closing(blocks):
                for text, ngrams in blocks:
                    write(text)
                    done += ngrams
                    if progress:
                        progress("n-grams", done, total)
