import contextlib

import pytest

import streamlm
from running import append, following
from streamlm.ingest import reshaping, writer
from streamlm.sizes import as_bytes
from streamlm.store.store import Store
from support import failure, prose, rows, run

TEXT = prose(20_000, vocabulary=500)
MB = 1_000_000


@pytest.fixture
def text(tmp_path):
    append(tmp_path / "a.txt", "\n".join([*TEXT, ""]))
    return tmp_path / "a.txt"


@pytest.fixture
def sizes(monkeypatch):
    """The file's length after each commit."""
    seen, commit = [], Store.commit

    def noting(store, *arguments, **options):
        commit(store, *arguments, **options)
        seen.append(store.file_bytes())

    monkeypatch.setattr(Store, "commit", noting)
    return seen


@pytest.mark.parametrize(("size", "lines"), [(300_000, 1000), (MB, 8000), (4 * MB, 20_000)])
@pytest.mark.parametrize("pinned", [False, True])
def test_the_file_is_under_its_size_at_every_commit(path, tmp_path, sizes, size, lines, pinned, monkeypatch):
    append(text := tmp_path / "a.txt", "\n".join(TEXT[:lines]))
    monkeypatch.setattr(writer, "STEP_BYTES", 50_000)  # so that merges take commits of their own, as in a large model
    with streamlm.open(path, write=True) as model, contextlib.ExitStack() as stack:
        pin = (lambda *_: stack.enter_context(model.snapshot())) if pinned else None
        assert model.ingest(text, max_size=size, progress=pin).lines == lines
        model.check()
        assert model.stats().pruned
        assert model.count("w1") == sum(line.split().count("w1") for line in TEXT[:lines])
    assert size / 2 < max(sizes) <= size


def test_pruning_is_no_harder_and_no_more_frequent_than_needed(path, text, monkeypatch, caplog):
    calls, prune = [], reshaping.prune
    monkeypatch.setattr(reshaping, "prune", lambda *arguments: calls.append(arguments[1]) or prune(*arguments))
    with streamlm.open(path, write=True) as model:
        model.ingest(text, max_size="4M")
        assert calls in ([2], [2, 2], [2, 2, 2])
        assert "n-grams seen fewer than 2 times, to stay under 4 MB" in caplog.text
        calls.clear()
        model.add(prose(20_000, seed=1))
        model.compact()
        assert model.stats().bytes > 4 * MB
        assert not calls


def test_nothing_is_pruned_if_merging_is_enough(path, tmp_path, sizes):
    append(tmp_path / "a.txt", "\n".join(TEXT[:1200] * 15))
    with streamlm.open(path, write=True) as model:
        model.ingest(tmp_path / "a.txt", max_size=MB)
        assert (model.stats().pruned, model.stats().lines) == (0, 18_000)
        assert model.stats().live_bytes > MB / 4
    assert max(sizes) <= MB


def test_a_model_that_is_over_its_size_is_brought_under_it_first(path, text):
    with streamlm.open(path, write=True) as model:
        model.ingest(text)
        assert model.stats().bytes > 3 * MB
        assert model.ingest(text, max_size="1M").lines == 0
        assert model.stats().bytes <= MB
        least = model.stats().pruned
        model.check()
    with streamlm.open(path.with_name("milder.lm"), write=True) as milder:
        milder.add(TEXT)
        milder.prune(least - 1)
        assert milder.stats().live_bytes > MB / 5


def test_the_positions_of_many_files_take_their_share(path, tmp_path, sizes):
    (tmp_path / "many").mkdir()
    for start in range(0, 6000, 10):
        append(tmp_path / "many" / f"{start}.txt", "\n".join([f"file {start}", *TEXT[start : start + 9]]))
    with streamlm.open(path, write=True) as model:
        assert model.ingest(tmp_path / "many", max_size="3M").lines == 6000
        assert model.stats().pruned
    assert max(sizes) <= 3 * MB


def test_a_follower(path, tmp_path):
    log = tmp_path / "a.log"
    log.touch()
    with following(path, log, "--max-size", "500k") as follower:
        for start in range(0, 6000, 300):
            append(log, "\n".join([*TEXT[start : start + 300], ""]))
            follower.learns("</s>", start + 300)
            assert (path / "data.mdb").stat().st_size <= 500_000
        follower.says("to stay under 500 kB")
    assert "have been dropped" in run("stats", path).stdout


def test_watching(path, text):
    assert run("watch", path, text, "--max-size", "4M").returncode == 0
    (stats,) = rows("stats", path)
    assert (stats["lines"], stats["pruned"] > 1, stats["bytes"] <= 4 * MB) == (len(TEXT), True, True)


def test_traces_that_end_together_are_learnt_a_few_at_a_time(path, tmp_path, sizes):
    append(tmp_path / "a.txt", "".join(f"k{at // 8} {line.split()[-1]}\n" for at, line in enumerate(TEXT[:2400])))
    with streamlm.open(path, write=True, order=12, trace=r"k\d+") as model:
        assert model.ingest(tmp_path / "a.txt", max_size="500k").lines == 300
    assert max(sizes) <= 500_000


def test_when_the_words_outgrow_it_a_larger_size_goes_on_from_there(path, tmp_path, sizes):
    append(tmp_path / "a.txt", "".join(f"word{number} again\n" for number in range(20_000)))
    with streamlm.open(path, write=True) as model:
        with pytest.raises(streamlm.StoreError, match=r"500 kB .* words.* larger"):
            model.ingest(tmp_path / "a.txt", max_size="500k")
        assert 0 < model.stats().lines < 20_000
        assert max(sizes) <= 500_000
        model.ingest(tmp_path / "a.txt", max_size="50M")
        assert model.count("again") == 20_000


def test_nothing_is_pruned_if_that_cannot_be_enough(path, text):
    with streamlm.open(path, write=True) as model:
        model.add(prose(5000, vocabulary=1_000_000))
        before = model.stats()
        with pytest.raises(streamlm.StoreError, match="words"):
            model.ingest(text, max_size="300k")
        assert model.stats() == before


def test_refusals(path, text):
    assert "as in 500M" in failure("ingest", path, text, "--max-size", "10k")
    assert not path.exists()
    with streamlm.open(path, write=True) as model, pytest.raises(streamlm.UsageError, match="count file"):
        model.ingest(text, format="counts", max_size="1G")


def test_sizes():
    given = [1234, 2e9, "1234", "500M", "2g", "2 GB", "1.5GiB", "64Ki", "7b"]
    expected = [1234, 2 * 10**9, 1234, 500 * MB, 2 * 10**9, 2 * 10**9, 3 << 29, 1 << 16, 7]
    assert [as_bytes("size", each, 1) for each in given] == expected
    for wrong in ("", "big", "-1M", "1X", "1iB", "1,5G", "9" * 400, 0, True, float("nan"), [1]):
        with pytest.raises(streamlm.UsageError, match="size cannot be"):
            as_bytes("size", wrong, 1)


@pytest.mark.parametrize("command", ["ingest", "watch"])
def test_all_that_was_read_from_a_pipe_is_learnt_before_the_room_runs_out(path, tmp_path, command):
    append(text := tmp_path / "a.txt", "".join(f"word{number} again\n" for number in range(20_000)))
    with open(text, "rb", buffering=0) as source:
        done = run(command, path, "--max-size", "500k", text=None, stdin=source)
        read = text.read_bytes()[: source.tell()].count(b"\n")
    (stats,) = rows("stats", path)
    assert (done.returncode > 0, stats["lines"], stats["bytes"] <= 500_000) == (True, read, True)
    assert f"{read:,} lines" in done.stderr
    assert "larger" in done.stderr.splitlines()[-1]
