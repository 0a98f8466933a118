"""Run a feed past a judge. Verdicts are handed on before their commit, so a crash can repeat one but never drop it."""

import contextlib
import logging
import math
import threading
from collections.abc import Generator, Iterator
from typing import Any

import msgspec

from streamlm.blocks import Lines, blocks_of
from streamlm.exploring import Exploring
from streamlm.ingest.bulk import tokenized
from streamlm.ingest.counting import Counter
from streamlm.ingest.feed import Delivery, Feed
from streamlm.sources import Block
from streamlm.sources.opening import READ_BYTES
from streamlm.store.store import Store
from streamlm.store.values import state_key
from streamlm.text.tokenizers import Line
from streamlm.trie.count import Batch
from streamlm.watch.evidence import as_text
from streamlm.watch.lines import LineJudge, LineState
from streamlm.watch.open_traces import OpenTraces, State, Trace, sole_keeper
from streamlm.watch.rehearsal import review
from streamlm.watch.results import LineVerdict, Reporting, TraceVerdict
from streamlm.watch.traces import TraceJudge, TraceState

_TRACE_BYTES_PER_COMMIT = 8 << 20
_log = logging.getLogger("streamlm")


def _recall[Remembered: (LineState, TraceState)](store: Store, name: str, kind: type[Remembered]) -> Remembered:
    stored = store.get(state_key(name))
    return kind() if stored is None else msgspec.msgpack.decode(stored, type=kind)


def _sequences(text: bytes) -> list[bytes]:
    return text.split(b"\n")[:-1]


def _deliveries(model: Exploring, feed: Feed, count: Counter | None) -> contextlib.closing[Any]:
    """Each holds its blocks with their tokenized text, and with `count` the batch of all of it."""

    def prepare(block: Block) -> tuple[tuple[Block, bytes], float]:
        return (block, tokenized(block, model._tokenizer)), len(block.data) / READ_BYTES

    def combine(parts: list[tuple[Block, bytes]]) -> tuple[list[tuple[Block, bytes]], Batch | None]:
        return parts, count(b"".join(text for _, text in parts)) if count and parts else None

    return contextlib.closing(feed.deliveries(prepare, combine))


def watch_lines(
    model: Exploring, feed: Feed, count: Counter | None, reporting: Reporting
) -> Generator[list[LineVerdict]]:
    judge = LineJudge(_recall(model._store, "lines", LineState), reporting)
    with _deliveries(model, feed, count) as deliveries:
        for delivery in deliveries:
            parts, batch = delivery.content
            texts = [text for block, _ in parts for text in block.texts]
            verdicts = review(model, count, judge, texts, _sequences(b"".join(text for _, text in parts)))
            if verdicts:
                yield list(_placed(verdicts, (block for block, _ in parts)))
            feed.commit(delivery, batch, {"lines": msgspec.msgpack.encode(judge.state)} if texts else {})


def _placed(verdicts: dict[int, LineVerdict], blocks: Iterator[Block]) -> Iterator[LineVerdict]:
    block, start = next(blocks), 0
    for index, verdict in verdicts.items():
        while index >= start + len(block.texts):
            block, start = next(blocks), start + len(block.texts)
        # A file's name need not be valid text, which JSON must be.
        verdict.source = block.source if block.source.isascii() else block.source.encode(errors="replace").decode()
        verdict.line = block.line_numbers[index - start]
        yield verdict


def _keys_and_sequences(traces: list[Trace]) -> tuple[list[str], list[bytes]]:
    return [trace.key for trace in traces], [b" ".join(trace.events) for trace in traces]


class _TraceLearner:
    def __init__(self, model: Exploring, count: Counter | None, reporting: Reporting) -> None:
        self._model, self._count, self._reporting = model, count, reporting
        self._judge: TraceJudge | None = None
        self._stored: bytes | None = None

    def judge(self, keys: list[str], sequences: list[bytes]) -> tuple[list[TraceVerdict], Batch | None, State]:
        """The verdicts on traces, and what a commit must store to learn them."""
        if not sequences:
            return [], None, {}
        store = self._model._store
        # `add` may have taught the model more shapes meanwhile.
        if self._judge is None or (self._count and store.get(state_key("traces")) != self._stored):
            self._judge = TraceJudge(_recall(store, "traces", TraceState), self._reporting)
        verdicts = list(review(self._model, self._count, self._judge, keys, sequences).values())
        if not self._count:
            return verdicts, None, {}
        self._stored = msgspec.msgpack.encode(self._judge.state)
        return verdicts, self._count(as_text(sequences)), {"traces": self._stored}


def watch_traces(
    model: Exploring, feed: Feed, count: Counter | None, reporting: Reporting, idle: float, stop: threading.Event
) -> Generator[list[TraceVerdict]]:
    learner = _TraceLearner(model, count, reporting)

    def settle(delivery: Delivery[Any]) -> Iterator[list[TraceVerdict]]:
        """Learn the traces that have ended. Those that the first commit has no room for wait in the journal."""
        while True:
            ended = traces.take(min(_TRACE_BYTES_PER_COMMIT, feed.most_bytes))
            verdicts, batch, state = learner.judge(*_keys_and_sequences(ended))
            if verdicts:
                yield verdicts
            feed.commit(delivery, batch, state | traces.changes())
            if not ended or stop.is_set():
                return
            delivery = Delivery(None)

    with sole_keeper(model._store.folder) if count else contextlib.nullcontext():
        traces = OpenTraces(model._settings.trace or "", feed.state if count else lambda name: None)
        with _deliveries(model, feed, None) as deliveries:
            for delivery in deliveries:
                for block, text in delivery.content[0]:
                    traces.add(block.texts, _sequences(text))
                traces.end_idle(idle)
                yield from settle(delivery)
        if not stop.is_set():
            traces.end_idle(0)
            yield from settle(Delivery(None))
    _say_keyless(traces)


def _say_keyless(traces: OpenTraces) -> None:
    if traces.keyless_lines:
        _log.warning("lines with no match of --trace were left out: %s", f"{traces.keyless_lines:,}")


def _whole_traces(model: Exploring, lines: list[Line]) -> tuple[list[str], list[bytes]]:
    """The keys and sequences of traces that end with these lines. A list of events is a trace by itself."""
    traces, texts = OpenTraces(model._settings.trace or ""), [line for line in lines if isinstance(line, str)]
    traces.add(texts, _sequences(model._tokenizer.lines(texts)))
    traces.end_idle(0)
    _say_keyless(traces)
    keys, sequences = _keys_and_sequences(traces.take(math.inf))
    for place, line in enumerate(lines):
        if line and not isinstance(line, str):
            keys.append(str(place))
            sequences.append(model._tokenizer.line(line)[:-1])
    return keys, sequences


def at_once(
    model: Exploring, given: Lines, count: Counter | None, reporting: Reporting
) -> tuple[list[Any], Batch | None, State]:
    """The verdicts on lines that are all at hand, and what a commit must store to learn them."""
    lines: list[Line] = [*block for block in blocks_of(given)]
    if model._settings.trace:
        return _TraceLearner(model, count, reporting).judge(*_whole_traces(model, lines))
    text, judge = model._tokenizer.lines(lines), LineJudge(_recall(model._store, "lines", LineState), reporting)
    texts = [line if isinstance(line, str) else " ".join(line) for line in lines]
    verdicts = list(review(model, count, judge, texts, _sequences(text)).values())
    return verdicts, count(text) if count else None, {"lines": msgspec.msgpack.encode(judge.state)}
