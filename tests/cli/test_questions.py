import os
import pty
import subprocess

import lmdb
import pytest

import streamlm
from support import COMMAND, failure, prose, rows, run


def test_choosing_and_listing(chat, path):
    assert rows("predict", path, "I want to", "--prefix", "s") == [
        {"word": "stay", "prob": chat.prob("stay", "want to")}
    ]
    assert rows("generate", path, "I", "-n", 2, "--seed", 1) == [
        {"text": text} for text in chat.generate("I", 2, seed=1)
    ]
    assert [row["text"] for row in rows("rank", path, "to I want", "I want to")] == ["I want to", "to I want"]
    assert rows("vocab", path, "--count", 2) == [{"word": "I", "count": 2}, {"word": "go", "count": 2}]
    assert rows("ngrams", path, "--context", "want to", "-k", 1) == [{"ngram": "want to go", "count": 2}]
    best = rows("tune", path, text="I want to go home\nyou stay\n")[0]
    (again,) = rows("perplexity", path, "--smoothing", best["smoothing"], text="I want to go home\nyou stay\n")
    assert again["perplexity"] == best["perplexity"]


def test_from_one_model_to_another(chat, path, tmp_path):
    (tmp_path / "words").write_text(run("vocab", path, "--top", 2).stdout)
    assert run("restrict", path, tmp_path / "a.lm", "--top", 2).returncode == 0
    counts = run("export", path, "-", "--format", "counts").stdout
    rows("ingest", tmp_path / "b.lm", "--format", "counts", "--order", 3, "--vocab", tmp_path / "words", text=counts)
    assert run("export", tmp_path / "a.lm", "-").stdout == run("export", tmp_path / "b.lm", "-").stdout != ""
    assert rows("merge", tmp_path / "a.lm", tmp_path / "b.lm") == [{"lines": 3, "tokens": 16}]
    assert rows("forget", path, text="I want to stay\n") == [{"lines": 1, "tokens": 5}]
    assert rows("prune", path, "--min-count", 2) == [{"dropped": 14}]


def test_filter_passes_records_on_unchanged(chat, path, tmp_path):
    (tmp_path / "1.csv").write_bytes(b'id;text\r\n1;"I want\r\nto go"\r\n2;go go I I\r\n3;I want to stay')
    (tmp_path / "2.csv").write_bytes(b"id;text\r\n4;I  want to go\r\n")
    kept = subprocess.check_output([*COMMAND, "filter", path, tmp_path / "*.csv", "--max-perplexity", "4"])
    assert kept == b'id;text\r\n1;"I want\r\nto go"\r\n3;I want to stay\n4;I  want to go\r\n'


def test_explain_gives_each_token_and_colours_a_terminal(chat, path):
    (row,) = rows("score", path, "--explain", text="I zebra\n")
    assert [(token["token"], -token["surprise"], token["matched"], token["unknown"]) for token in row["explain"]] == [
        (word, *scores) for word, scores in zip(["I", "zebra", "</s>"], chat.full_scores("I zebra"), strict=True)
    ]
    chat.add(["I want to go"] * 1000)
    ours, theirs = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    subprocess.run([*COMMAND, "score", path, "--explain"], input=b"I want stay\n", stdout=theirs, env=environment)
    shown = os.read(ours, 4096)
    assert shown.startswith(b"\x1b[22m\x1b[24mI") and b"\x1b[31m\x1b[22m\x1b[24mstay" in shown


@pytest.mark.parametrize("smoothing", ["nonsense", "interpolate:0.5,0.2,0.2", "add-k:-1"])
def test_a_wrong_estimator_is_one_line_with_the_valid_forms(chat, path, smoothing):
    assert "add-k:K" in failure("score", path, "--smoothing", smoothing, text="I\n")


def test_check_finds_a_changed_byte(path):
    with streamlm.open(path, write=True) as model:
        model.add(prose(5000))
    assert run("check", path).returncode == 0
    with lmdb.open(str(path), readonly=True) as environment, environment.begin() as txn:
        piece = [value for _, value in txn.cursor() if len(value) > 200_000][1]
    content = bytearray((path / "data.mdb").read_bytes())
    content[content.index(piece) + 1000] ^= 1
    (path / "data.mdb").write_bytes(content)
    assert "fails its checksum" in failure("check", path)


@pytest.mark.parametrize(("name", "message"), [("m.counts", "--order 3"), ("m.arpa", "is an ARPA model")])
def test_a_first_ingest_that_fails_leaves_no_model(chat, tmp_path, name, message):
    chat.export(tmp_path / name)
    assert message in failure("ingest", tmp_path / "new.lm", tmp_path / name)
    assert not (tmp_path / "new.lm").exists()
