import csv
import gzip
import io
import json
import lzma
import signal
import threading
import zipfile

import pytest

import streamlm
from cluster.dask_cluster import web_server
from running import append
from support import prose, python, scratch_model

LINES = prose(3000)
TEXT = "".join(f"{line}\n" for line in LINES)


def counts_of(model):
    model.check()
    stats, listing = model.stats(), model.path.with_name("all.counts")
    model.export(listing)
    return stats.lines, stats.tokens, stats.ngrams, stats.discounts, sorted(listing.read_text().splitlines())


def local_counts(*sources, vocab=None, **reading):
    with scratch_model(order=3, vocab=vocab) as model:
        model.ingest(*sources, **reading)
        return counts_of(model)


def table(lines, separator=","):
    text = io.StringIO()
    rows = ((number, line.replace(" ", "\n", number % 3)) for number, line in enumerate(lines))
    csv.writer(text, delimiter=separator).writerows([("A title",), ("id", "text"), *rows])
    return text.getvalue()


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.txt").write_text(TEXT)
    return tmp_path / "a.txt"


def after_reports(count, act):
    reports = iter(range(1, 1 << 30))
    return lambda stage, *_: act() if stage == "reading" and next(reports) == count else None


@pytest.mark.parametrize("vocab", [None, [f"w{number}" for number in range(40)] + ["never"]])
def test_a_worker_killed_part_way_changes_no_count(dask, path, file, vocab):
    with streamlm.open(path, write=True, order=3, vocab=vocab) as model:
        kill = after_reports(2, lambda: dask.kill(dask.workers[0]))
        learnt = model.ingest(file, scheduler=dask.address, progress=kill)
        assert dask.workers[0].returncode == -signal.SIGKILL
        assert counts_of(model) == local_counts(file, vocab=vocab)
        assert (learnt.lines, learnt.tokens) == (3000, model.stats().tokens)


def test_a_compressed_file_goes_on_when_the_worker_that_has_it_open_is_killed(dask, model, tmp_path):
    def has_it_open():
        import os

        import psutil

        return os.getpid() * any(file.path.endswith("a.gz") for file in psutil.Process().open_files())

    def kill():
        holders = dask.client.run(has_it_open).values()
        (worker,) = (worker for worker in dask.workers if worker.pid in holders)
        dask.kill(worker)

    (file := tmp_path / "a.gz").write_bytes(gzip.compress(TEXT.encode() * 8, 1))
    model.ingest(file, scheduler=dask.address, progress=after_reports(1, kill))
    assert counts_of(model) == local_counts(file)


@pytest.mark.parametrize(
    ("name", "content", "reading"),
    [
        ("crlf.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig"), {}),
        ("cr.txt", TEXT.replace("\n", "\r")[:-1].encode(), {}),
        ("long.txt", (TEXT[:60_000].replace("\n", " ") + TEXT[:9000] + TEXT[:50_000].replace("\n", " ")).encode(), {}),
        ("wide.txt", ("\ufeff" + TEXT.replace("w1", "\u0100\u0a0d")).encode("utf-16-be"), {"encoding": "utf-16"}),
        ("a.jsonl", "".join(json.dumps({"a": {"b": line}}) + "\n" for line in LINES).encode(), {"field": "a.b"}),
        ("late.jsonl", ('{"id": 1}\n' * 30_000 + '{"body": "at last"}\n' * 3000).encode(), {}),
        ("a.csv", table(LINES).encode(), {}),
        ("a.tsv.xz", lzma.compress(table(LINES * 3, "\t").encode(), preset=0), {}),
        ("blank.txt", b"\n" * 50_000, {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_file_gives_the_local_counts_once(dask, model, tmp_path, name, content, reading):
    (file := tmp_path / name).write_bytes(content)
    model.add("a line before")
    model.ingest(file, scheduler=dask.client, **reading)
    assert model.ingest(file, **reading).lines == 0
    with scratch_model(order=3) as local:
        local.add("a line before")
        local.ingest(file, **reading)
        assert counts_of(model) == counts_of(local)
        assert local.ingest(file, scheduler=dask.client, **reading).lines == 0


def test_many_small_files_and_copies(dask, model, tmp_path):
    (folder := tmp_path / "many").mkdir()
    for number in range(60):
        content = "\n".join(LINES[number * 50 : number * 51 + 1]).encode() * (number != 7)
        (folder / f"{number}.txt.gz").write_bytes(gzip.compress(content))
        if number % 10 < 2:
            (folder / f"{number}.txt{'.xz' * (number % 10)}").write_bytes(
                lzma.compress(content) if number % 10 else content
            )
    model.ingest(folder, scheduler=dask.client)
    assert counts_of(model) == local_counts(folder)


def test_a_task_whose_sum_is_full_leaves_the_rest_to_another(dask, model, file, monkeypatch):
    monkeypatch.setattr("streamlm.cluster.counting._TASK_BYTES_BY_ORDER", 3 * 20_000_000)
    monkeypatch.setattr("streamlm.cluster.inputs.LEAST_TASK_BYTES", 20_000_000)
    monkeypatch.setattr("streamlm.cluster.counting._PART_BYTES", 1)
    file.write_text("a b c d e f g h i j k l m n o p q r s t u v w x y z\n" * 150_000)
    reports = []
    model.ingest(file, scheduler=dask.client, progress=lambda *report: reports.append(report))
    assert [stage for stage, *_ in reports].count("reading") == 2
    assert (model.stats().lines, model.count("x y z")) == (150_000, 150_000)


def test_cluster_and_local_runs_take_turns_on_a_growing_file(dask, model, file):
    for scheduler in (dask.client, None, dask.client):
        assert model.ingest(file, scheduler=scheduler).lines == 3000
        assert model.ingest(f"file://{file}", scheduler=dask.client).lines == 0
        append(file, TEXT)
    assert model.ingest(file, scheduler=dask.client, again=True).lines == 12_000
    assert model.stats().lines == 21_000


def test_a_stop_keeps_what_was_committed(dask, model, file):
    stop = threading.Event()
    assert 0 < model.ingest(file, scheduler=dask.client, stop=stop, progress=after_reports(2, stop.set)).lines < 3000
    model.ingest(file)
    assert counts_of(model) == local_counts(file)


def test_another_writer_may_learn_the_file_meanwhile(dask, model, file):
    with streamlm.open(model.path, write=True) as other:
        assert model.ingest(file, scheduler=dask.client, progress=after_reports(2, lambda: other.ingest(file))).lines
    assert counts_of(model) == local_counts(file)


def test_a_killed_client_is_run_again(dask, model, file):
    code = """
import os, sys, streamlm, streamlm.cluster.counting as counting
counting._TASK_BYTES_BY_ORDER = 60_000
model = streamlm.open(sys.argv[1], write=True)
model.ingest(sys.argv[2], scheduler=sys.argv[3], progress=lambda *_: model.stats().lines and os.kill(os.getpid(), 9))
"""
    assert python(code, model.path, file, dask.address).wait() == -signal.SIGKILL
    assert 0 < model.ingest(file, scheduler=dask.address).lines < 3000
    assert counts_of(model) == local_counts(file)


def test_bad_input_is_named_by_its_true_line(dask, model, file, caplog):
    file.write_bytes(TEXT.encode() + b"caf\xe9\n" * 12 + TEXT.encode())
    with pytest.raises(streamlm.InputError, match=r"a\.txt, line 3001, is not utf-8"):
        model.ingest(file, scheduler=dask.client)
    model.ingest(file, scheduler=dask.client, errors="replace")
    assert "line 3001," in caplog.text and "line 3010," in caplog.text and "with 2 more lines" in caplog.text
    assert counts_of(model) == local_counts(file, errors="replace")


@pytest.mark.parametrize("gives_ranges", [True, False])
def test_a_url_is_learnt_once_and_so_is_the_file_behind_it(dask, model, file, gives_ranges):
    (packed := file.with_name("b.csv.gz")).write_bytes(gzip.compress(table(LINES).encode()))
    with web_server(file.parent, gives_ranges=gives_ranges) as server:
        urls = f"{server.url}/a.txt?key=secret", f"{server.url}/b.csv.gz"
        assert model.ingest(*urls, scheduler=dask.client).lines == 6000
        assert model.ingest(*urls, f"{server.url}/a.txt?key=other", scheduler=dask.client).lines == 0
        assert model.ingest(file, packed).lines == 0
        append(file, "one more\n")
        assert model.ingest(*urls, scheduler=dask.client).lines == 1
        append(file, "and another\n")
        assert model.ingest(file).lines == 1
        assert model.ingest(*urls, scheduler=dask.client).lines == 0
        with pytest.raises(streamlm.InputError, match=r"none\.txt: .*404"):
            model.ingest(f"{server.url}/none.txt", scheduler=dask.client)
    assert counts_of(model) == local_counts(file, packed)
    assert b"secret" not in (model.path / "data.mdb").read_bytes()


def test_a_server_that_gives_ranges_is_read_from_the_middle(dask, model, file, monkeypatch):
    monkeypatch.setattr("streamlm.cluster.counting._TASK_BYTES_BY_ORDER", 3 * 2_000_000)
    file.write_text(f"{'long' * 24}ago\n" * 30_000)
    with web_server(file.parent, gives_ranges=True) as server:
        assert model.ingest(f"{server.url}/a.txt", scheduler=dask.client).tokens == 60_000
        assert 1_500_100 in server.starts  # the first line past the middle


def test_a_glob_in_a_chained_url(dask, model, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name in ("in/a.txt", "in/b.txt", "in/.hidden", "c.txt"):
            archive.writestr(name, name + "\n" + TEXT[:30_000])
        archive.writestr("in/d.jsonl", '{"text": "parsed"}')
    model.ingest(f"zip://i*::file://{tmp_path}/all.zip", scheduler=dask.client)
    assert [model.count(name) for name in ("in/a.txt", "in/b.txt", "in/.hidden", "c.txt", "parsed")] == [1, 1, 0, 0, 1]
