"""Batches are read and counted ahead of their commits, on threads that must not outlast the call."""

import threading

import pytest

from running import append, numbered
from streamlm.ingest import counting, staging


@pytest.fixture
def file(tmp_path, monkeypatch):
    """Text of many batches."""
    monkeypatch.setattr(counting, "_BATCH_NGRAMS", 1)
    append(tmp_path / "a.txt", numbered("line", 200_000))
    return tmp_path / "a.txt"


def test_a_stop_leaves_what_was_only_read_ahead_to_the_next_run(model, file, monkeypatch):
    stop, reads, counted, count_batch = threading.Event(), [], [], counting.count_batch

    def stop_at_the_second_read(*report):
        reads.append(report)
        if len(reads) == 2:
            stop.set()

    def count_once_stopped(*arguments):
        assert stop.wait(30)
        counted.append(count_batch(*arguments))
        return counted[-1]

    monkeypatch.setattr(counting, "count_batch", count_once_stopped)
    first = model.ingest(file, stop=stop, progress=stop_at_the_second_read)
    assert [batch.lines for batch in counted] == [first.lines]
    assert model.ingest(file).lines == 200_000 - first.lines
    assert (model.count("line"), model.stats().vocabulary) == (200_000, 200_003)


def assert_threads_end(job):
    """Even while the error is kept, as a prompt or a log handler keeps it."""
    before = set(threading.enumerate())
    with pytest.raises(MemoryError) as kept:
        job()
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive(), kept


def test_a_failure_to_count_ends_the_reading(model, file, monkeypatch):
    def fail(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(counting, "count_batch", fail)
        assert_threads_end(lambda: model.ingest(file))
    assert model.ingest(file).lines == model.count("line") == 200_000


def test_a_failure_to_stage_closes_the_batches(model, monkeypatch):
    closed = threading.Event()

    def batches():
        try:
            while True:
                yield model._writer().count(b"a b\n")
        finally:
            closed.set()

    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(staging, "as_run", fail)
    with staging.staged(model._store) as stage:
        endless = batches()
        assert_threads_end(lambda: stage.add(endless))
    assert closed.is_set()
