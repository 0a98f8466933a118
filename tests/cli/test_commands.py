import os
import subprocess

import pytest

import streamlm
from support import COMMAND, failure, python, rows, run


def test_the_main_job(path, tmp_path):
    (tmp_path / "a.txt").write_text("I want to go\n\nI want to stay")
    assert rows("ingest", path, tmp_path / "a.txt", "--order", 3) == [{"lines": 2, "tokens": 10}]
    assert rows("ingest", path, text="you want to go home\n") == [{"lines": 1, "tokens": 6}]
    assert run("compact", path).returncode == run("backup", path, tmp_path / "copy.lm").returncode == 0
    (stats,) = rows("stats", tmp_path / "copy.lm")
    expected = {"order": 3, "tokenizer": "space", "lines": 3, "tokens": 16, "vocabulary": 9, "ngrams": [9, 11, 10]}
    assert stats.items() >= expected.items()
    assert stats["bytes"] == (tmp_path / "copy.lm" / "data.mdb").stat().st_size
    assert "(fallback)" in run("stats", path).stdout
    assert rows("count", path, "want to") == [{"count": 3}]
    with streamlm.open(path) as model:
        assert rows("prob", path, "go", "--context", "want to")[0]["prob"] == model.prob("go", "want to")
        scored = rows("score", path, "--no-eos", text="I want zebras\n\n")
        assert [row["log10"] for row in scored] == [model.score("I want zebras", eos=False), 0]
        assert [(row["tokens"], row["oov"]) for row in scored] == [(3, 1), (0, 0)]
        assert scored[1]["perplexity"] is None
        (pooled,) = rows("perplexity", path, text="I want zebras\n\n")
        assert (pooled["perplexity"], pooled["tokens"], pooled["oov"]) == (model.perplexity("I want zebras"), 4, 1)


def test_a_missing_file_creates_nothing(path):
    assert "nowhere.txt" in failure("ingest", path, "nowhere.txt")
    assert "no model" in failure("compact", path)
    assert not path.exists()


def test_a_conflicting_order_changes_nothing(chat, path):
    assert "order 3, not 4" in failure("ingest", path, "--order", 4, text="more\n")
    assert chat.stats().lines == 3


def test_a_folder_that_is_no_model(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not a streamlm model" in failure("ingest", tmp_path, text="words\n")
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_an_empty_model(path):
    assert rows("ingest", path, text="\n \n") == [{"lines": 0, "tokens": 0}]
    assert "the model is empty" in failure("perplexity", path, text="words\n")


@pytest.mark.parametrize("arguments", [["ingest"], ["ingest", "m", "--order", "x"], ["ingest", "m", "--order", 0]])
def test_a_wrong_option_is_one_line(arguments, tmp_path):
    assert failure(*arguments, cwd=tmp_path).startswith("streamlm: error:")
    assert not any(tmp_path.iterdir())


def test_score_answers_a_pipe_line_by_line_from_the_newest_commit(chat, path):
    with subprocess.Popen([*COMMAND, "score", path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as score:
        for unknown in "10":
            print("zebra", file=score.stdin, flush=True)
            assert score.stdout.readline().split()[2] == unknown
            chat.add("zebra")


@pytest.mark.parametrize("command", ["--help", "stats"])
def test_help_and_stats_do_not_load_the_compiler(chat, path, command):
    code = (
        "import atexit, sys, streamlm.cli; atexit.register(lambda: print('numba' in sys.modules)); streamlm.cli.main()"
    )
    assert python(code, command, path, stdout=subprocess.PIPE).communicate()[0].endswith("False\n")


def test_only_a_commands_first_collection_of_garbage_is_put_off(chat, path):
    code = """
import atexit, gc, streamlm.__main__

@atexit.register
def report():
    first = gc.get_threshold()[0]
    gc.collect()
    print(gc.get_threshold()[0] < first, gc.isenabled(), gc.callbacks)

streamlm.__main__.main()
"""
    assert python(code, "stats", path, stdout=subprocess.PIPE).communicate()[0].endswith("True True []\n")


def test_names_that_are_not_utf_8(tmp_path):
    model, copy, log = (tmp_path / os.fsdecode(b"caf\xe9." + end) for end in (b"lm", b"copy", b"log"))
    log.write_text("one line\n")
    assert rows("watch", model, log, "--all")[0]["source"].endswith("caf?.log")
    for command in ("compact", model), ("backup", model, copy), ("check", copy):
        assert rows(*command)
    assert streamlm.open(copy).count("one line") == 1
    assert "UTF-8" in failure("count", copy, os.fsdecode(b"caf\xe9"))


def test_upkeep_answers_a_script_in_json(chat, path, tmp_path):
    copy, small = str(tmp_path / "copy.lm"), str(tmp_path / "small.lm")
    before = chat.stats().bytes
    assert rows("compact", path) == [{"bytes_before": before, "bytes": chat.stats().bytes}]
    assert rows("backup", path, copy) == [{"model": copy}]
    assert rows("check", copy) == [{"sound": True}]
    assert rows("restrict", copy, small, "--top", 2) == [{"model": small, "vocabulary": 4}]


def test_ctrl_c_during_the_first_imports_ends_a_command_as_it_does_later(chat, path):
    code = """
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, about: event == "import" and about[0] == "numpy" and signal.raise_signal(signal.SIGINT))
runpy.run_module("streamlm", run_name="__main__")
"""
    command = python(code, "stats", path, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert command.communicate() == ("", "streamlm: error: interrupted; the model stands as of its last commit\n")
    assert command.returncode == 130
