"""What new users try first."""

import os
import pty
import subprocess
import tarfile

import pytest

import streamlm
from support import COMMAND, failure, rows, run


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["score", "k.arpa"], "ARPA and KenLM files cannot be opened"),
        (["stats", "test.lm/data.mdb"], "name its folder"),
        (["ingest", "new.lm", "test.lm"], "is a model, not text"),
        (["score", "test.lm", "I want to go"], "pipe it in"),
        (["predict", "test.lm", "I", "want"], "Put quotes around"),
        (["score", "test.lm", "--encoding", "idna"], "use a name such as utf-8"),
        (["train", "new.lm"], "streamlm ingest"),
    ],
)
def test_a_slip_gets_its_remedy(chat, tmp_path, arguments, remedy):
    (tmp_path / "k.arpa").write_text("\\data\\\n")
    assert remedy in failure(*arguments, cwd=tmp_path)


def test_an_export_never_replaces_a_model(chat, path, tmp_path):
    (tmp_path / "link").symlink_to(path / "data.mdb")
    for target in path / "data.mdb", path / "lock.mdb", tmp_path / "link":
        with pytest.raises(streamlm.UsageError, match="model's own files"):
            chat.export(target)
    chat.export(path / "beside.arpa")
    assert rows("stats", path)[0]["lines"] == 3


@pytest.mark.parametrize("arguments", [["filter", "logs", "--max-perplexity", "1"], ["watch", "logs/*.log"]])
def test_a_command_never_reads_its_own_output(chat, path, tmp_path, arguments):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/app.log").write_text("I want to go\n")

    def run_into(name):
        with open(tmp_path / name, "w") as output:
            command = [*COMMAND, arguments[0], path, *arguments[1:]]
            return subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True, cwd=tmp_path)

    assert run_into("out.log").returncode == 0
    refused = run_into("logs/out.log")
    assert refused.returncode == 1
    assert "logs/out.log is both a source and the output" in refused.stderr


@pytest.mark.parametrize("layout", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_archive_is_not_learnt_as_text(path, tmp_path, layout):
    (tmp_path / "a.txt").write_text("I want to go\n" * 1000)
    with tarfile.open(tmp_path / "corpus.tar.gz", "w:gz", format=layout) as archive:
        archive.add(tmp_path / "a.txt", "a.txt")
    assert "is a tar archive; unpack it" in failure("ingest", path, tmp_path / "corpus.tar.gz")
    assert not path.exists()


def test_merge_creates_a_model_like_the_others(tmp_path):
    for name, order in ("a.lm", 2), ("b.lm", 2), ("c.lm", 3):
        with streamlm.open(tmp_path / name, write=True, order=order, tokenizer="log", mask={"who": "bo"}) as day:
            day.add("bo left")
    assert "c.lm has order 3" in failure("merge", "week.lm", "a.lm", "c.lm", cwd=tmp_path)
    assert not (tmp_path / "week.lm").exists()
    assert run("merge", "week.lm", "a.lm", "b.lm", cwd=tmp_path).stdout == "merged 2 lines, 6 tokens\n"
    with streamlm.open(tmp_path / "week.lm") as week:
        assert week.settings == {"order": 2, "tokenizer": "log", "mask": ("who=bo",), "trace": None}
        assert week.count("bo left") == 2


def test_a_first_watch_that_fails_leaves_no_model(path, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"said": "hello"}\n')
    assert "--field" in failure("watch", path, tmp_path / "a.jsonl", "--tokenizer", "words")
    assert not path.exists()


def test_a_command_says_that_it_waits_for_typing(path):
    ours, theirs = pty.openpty()
    os.write(ours, b"hello there\n\x04")
    done = subprocess.run([*COMMAND, "ingest", path, "-o", "2"], stdin=theirs, capture_output=True, text=True)
    assert "Ctrl-D" in done.stderr
    assert done.stdout == "learnt 1 line, 3 tokens\n"
    assert rows("stats", path)[0]["order"] == 2


def test_tune_says_when_unknown_words_decide(chat, path):
    chat.add([f"word{number} to go" for number in range(50)])
    assert "leads only by" in run("tune", path, text="I want to go\nzebra yak gnu emu\n").stderr
    assert "leads only by" not in run("tune", path, text="I want to go\n").stderr


def test_a_record_or_a_path_is_not_taken_for_lines(chat, path):
    with pytest.raises(streamlm.UsageError, match="dict is not text"):
        chat.add({"text": "hello"})
    with pytest.raises(streamlm.UsageError, match="Reader"):
        chat.perplexity(path)


def test_a_command_runs_with_its_output_closed(path):
    done = subprocess.run(["sh", "-c", 'exec "$@" >&-', "sh", *COMMAND, "ingest", path], input=b"I want to go\n")
    assert done.returncode == 0
    assert rows("stats", path)[0]["tokens"] == 5
