import gzip
import json
import re
import resource
import shutil
import signal
import subprocess
import threading

import pytest

import streamlm
from running import Ingest, append, compress, counts, numbered
from streamlm.ingest.feed import Feed
from support import COMMAND, failure, prose, rows, run


@pytest.fixture
def file(tmp_path):
    (tmp_path / "texts").mkdir()
    return tmp_path / "texts" / "a.txt"


def test_run_again_it_learns_only_new_lines_and_says_so(path, file):
    append(file, "one\ntwo")
    assert rows("ingest", path, file) == [{"lines": 2, "tokens": 4}]
    append(file, "\nthree\n")
    done = run("ingest", path, file, "--json")
    assert (json.loads(done.stdout)["lines"], "2 lines of 1 file already learnt" in done.stderr) == (1, True)
    assert rows("ingest", path, file, "--again")[0]["lines"] == 3
    assert rows("ingest", path, file)[0]["lines"] == 0


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffcafé au lait\r\nthe end\r\n",
        "cafe\u0301\tau\u00a0lait\rthe\u3000end",
        "café\0au\vlait\n\nthe\f\u2028end\n",
    ],
)
def test_text_as_it_is_saved_gives_the_same_counts(model, file, content):
    append(file, content)
    assert model.ingest(file) == streamlm.Learnt(2, 7)
    assert [model.count(ngram) for ngram in ("<s> café au", "au lait </s>", "the end </s>")] == [1, 1, 1]


def test_markers_and_long_words_in_a_file(model, file):
    append(file, f"price <s> 9 </s> now <UNK>\n{'x' * 599}a {'x' * 599}b\n")
    assert model.ingest(file).lines == 2
    assert [model.count(ngram) for ngram in ("<s>", "<unk>", "x" * 599 + "a")] == [2, 3, 1]


def test_after_bad_bytes_the_right_encoding_counts_each_line_once(path, file, monkeypatch):
    append(file, numbered("plain", 60_000).encode() + b"caf\xe9\nlast\n")
    monkeypatch.setattr("streamlm.ingest.counting._BATCH_NGRAMS", 1)
    with streamlm.open(path, write=True) as model:
        with pytest.raises(streamlm.InputError):
            model.ingest(file)
        assert 0 < model.count("plain") < 60_000
    assert re.search("a.txt, line 60001, .* --encoding", failure("ingest", path, file))
    assert run("ingest", path, file, "--encoding", "cp1252").returncode == 0
    assert counts(path, "plain", "café", "</s>") == [60_000, 1, 60_002]


def test_a_file_is_known_when_it_is_moved_compressed_or_saved_anew(model, file, tmp_path):
    append(file, numbered("first", 100))
    model.ingest(file)
    saved = shutil.copy(file, file.with_name("saving"))
    append(saved, "second\n")
    saved.rename(file)
    assert model.ingest(file).lines == 1
    compress(file)
    assert model.ingest(file.parent).lines == 0
    shutil.copytree(file.parent, tmp_path / "moved")
    shutil.rmtree(file.parent)
    assert model.ingest(tmp_path / "moved").lines == 0


def test_equal_files_are_both_learnt_but_not_a_compressed_twin(model, file):
    for each in (file, file.with_name("b.txt")):
        append(each, numbered("same", 10))
    file.with_name("a.txt.gz").write_bytes(gzip.compress(file.read_bytes()))
    assert model.ingest(file.parent, file).lines == 20
    assert model.ingest(shutil.copy(file, file.with_name("c.txt"))).lines == 10
    assert model.ingest(file.parent).lines == 0


def test_a_change_anywhere_makes_it_another_file(model, file, caplog):
    for middle in ("one", "two"):
        file.write_text(numbered("same", 2000) + middle + "\n" + numbered("same", 2000))
        assert model.ingest(file).lines == 4001
    assert "taken as new" in caplog.text


def test_rotation_between_runs_of_lines_that_are_all_alike(model, file):
    append(file, "tick\n" * 10)
    model.ingest(file)
    append(file, "tick\n" * 2)
    file.rename(file.with_name("a.txt.1"))
    append(file, "tick\n" * 11)
    append(file.with_name("a-20260101.txt"), "a neighbour\n")
    assert model.ingest(file).lines == 13
    assert model.ingest(file).lines == 0


def test_each_field_has_its_own_position(model, file):
    append(table := file.with_name("a.csv"), "title,text\na,b c\n")
    learnt = [model.ingest(table, field=field).tokens for field in (None, "title", "TEXT", "title")]
    assert learnt == [3, 2, 0, 0]


def test_many_small_files_with_one_header(model, file):
    for number in range(600):
        append(file.with_name(f"{number}.csv"), f"a long header that they all share,text\n1,file {number}\n")
    assert [model.ingest(file.parent).lines for _ in range(2)] == [600, 0]


def test_racing_processes_count_a_file_once(path, file):
    append(file, "\n".join(prose(60_000)))
    small = "import streamlm.cli, streamlm.ingest.counting as counting; counting._BATCH_NGRAMS = 1; streamlm.cli.main()"
    command = [COMMAND[0], "-c", small, "ingest", path, file, "--json"]
    racers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert sum(json.loads(racer.communicate()[0])["lines"] for racer in racers) == 60_000
    assert counts(path, "</s>") == [60_000]


def test_a_stop_commits_what_was_read_and_the_next_run_does_the_rest(model, file):
    append(file, numbered("line", 100_000))
    stop = threading.Event()
    first = model.ingest(file, stop=stop, progress=lambda stage, done, total: stop.set())
    assert 0 < first.lines == model.count("line") < 100_000
    assert model.ingest(file).lines == 100_000 - first.lines


def test_a_signal_commits_what_was_read_from_a_busy_pipe(path):
    with Ingest(path) as ingest:
        ingest.process.stdin.write(b"word\n" * 200_000)  # returns once all but a pipeful is read
        assert ingest.stop(signal.SIGINT) == 130
    assert counts(path, "word")[0] >= 200_000 - 65_536 // 5 - 1


def test_an_endless_line_is_refused_under_a_memory_cap(path, file):
    file.write_bytes(gzip.compress(b"x" * (16 << 20)) * 400)
    message = failure("ingest", path, file, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2))
    assert "line 1, is longer than" in message


def test_a_replayed_batch_is_not_counted_twice(model, path):
    assert model.checkpoint("orders") is None
    sent = [("a", 0), ("b", 7), ("b", 7), ("a", 0), ("", 2**70)]
    assert [model.add(line, checkpoint=("orders", at)).lines for line, at in sent] == [1, 1, 0, 0, 0]
    assert model.add("c", checkpoint=("other" * 200, 1)).lines == 1
    with pytest.raises(streamlm.Error):
        model.add([None], checkpoint=("orders", 2**71))
    with pytest.raises(streamlm.UsageError, match="whole number"):
        model.add("d", checkpoint=("orders", "9-0"))
    with streamlm.open(path) as reader:
        assert (reader.checkpoint("orders"), reader.stats().lines) == (2**70, 3)


def test_a_feed_stores_state_with_its_positions_or_not_at_all(model, file):
    append(file, "one\ntwo\n")
    feed = Feed(streamlm.Reader([file]), model._store, model._writer())
    deliveries = feed.deliveries(lambda block: (block, 1), list, 4)
    assert feed.commit(next(deliveries), None, {"seen": b"1"})
    assert model.ingest(file).lines == 1
    assert not feed.commit(next(deliveries), None, {"seen": b"2"})
    assert (feed.state("seen"), [block for each in deliveries for block in each.content]) == (b"1", [])
