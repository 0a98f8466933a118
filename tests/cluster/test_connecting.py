import socket
import subprocess
import sys
import threading

import psutil
import pytest

import streamlm
from cluster.dask_cluster import Dask
from running import wait_until
from streamlm.cluster import leases
from support import failure, rows


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.txt").write_text("I want to go\nI want to stay\n")
    return tmp_path / "a.txt"


def test_the_commands_take_a_scheduler(dask, path, file):
    assert rows("ingest", path, file, "--scheduler", "local") == [{"lines": 2, "tokens": 10}]
    assert rows("perplexity", path, file, "--scheduler", dask.address) == rows("perplexity", path, file)
    assert "cannot read standard input" in failure("filter", path, "--max-perplexity", 9, "--scheduler", "local")


def test_local_runs_once_from_a_plain_script_on_loopback_and_dies_with_it(path, file, tmp_path):
    (script := tmp_path / "script.py").write_text(f"""
import sys
sys.path[:0] = {sys.path!r}
import streamlm
print("started", flush=True)
model = streamlm.open({str(path)!r}, write=True)
model.add("I want to go")
for kept in model.filter(streamlm.Reader({str(file)!r}), max_perplexity=1e9, scheduler="local"):
    print(kept, flush=True)
    input()
""")
    with psutil.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
        assert [client.stdout.readline() for _ in range(2)] == ["started\n", f"{file.read_bytes()}\n"]
        workers = client.children()
        for process in (client, *workers):
            assert [each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"] == ["127.0.0.1"]
        client.kill()
    assert workers
    wait_until(lambda: all(map(has_ended, workers)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_an_unreachable_scheduler_is_one_line_and_leaves_no_model(path, file):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot reach a Dask scheduler at {address}" in failure("ingest", path, file, "--scheduler", address)
    assert not path.exists()


def test_a_port_that_says_nothing_is_given_up_on(chat, file, monkeypatch):
    monkeypatch.setattr("streamlm.cluster.connection._CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(streamlm.ClusterError, match="cannot reach"):
        chat.ingest(file, scheduler=f"127.0.0.1:{silent.getsockname()[1]}")


def test_workers_with_another_release_are_refused(dask, chat, file, monkeypatch):
    monkeypatch.setattr("streamlm.cluster.connection._release", lambda: 0)
    with pytest.raises(streamlm.ClusterError, match="another release of streamlm; install"):
        chat.ingest(file, scheduler=dask.client)
    assert chat.stats().lines == 3


def test_a_scheduler_that_goes_is_an_error(chat, file, tmp_path):
    def kill():
        wait_until(lambda: dask.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
        dask.kill(dask.scheduler)

    with Dask(tmp_path) as dask, pytest.raises(streamlm.ClusterError, match="scheduler has gone"):
        threading.Thread(target=kill).start()
        chat.ingest(file, scheduler=dask.address)


def test_what_workers_cannot_do_is_refused(chat, file, tmp_path, monkeypatch):
    (counts := tmp_path / "a.counts").write_text("a\t1\n")
    traces = streamlm.open(tmp_path / "traces.lm", write=True, trace="id=.")
    for call, message in (
        (lambda: chat.ingest(file, follow=True, scheduler="local"), "cannot follow"),
        (lambda: chat.ingest(counts, scheduler="local"), "count file"),
        (lambda: chat.ingest(file, max_size="1G", scheduler="local"), "--max-size"),
        (lambda: traces.ingest(file, scheduler="local"), "traces"),
        (lambda: chat.perplexity(["a line"], scheduler="local"), "give a streamlm.Reader"),
        (lambda: chat.ingest(file, scheduler=8786), "cannot be 8786"),
        (lambda: chat.ingest(file, scheduler="Local"), "no scheduler's address"),
        (lambda: chat.ingest(file, scheduler=""), "no scheduler's address"),
        (lambda: chat.ingest("memory://a.txt"), "is a URL"),
        (lambda: chat.perplexity(streamlm.Reader("memory://a.txt")), "is a URL"),
    ):
        with pytest.raises(streamlm.UsageError, match=message):
            call()
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(streamlm.UsageError, match=r"pip install '\.\[cluster\]'"):
        chat.ingest(file, scheduler="local")


def test_what_a_worker_holds_for_a_silent_client_is_closed(monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 0.01)
    thing = threading.Event()
    thing.close = thing.set
    leases.keep("lease", "name", thing)
    wait_until(thing.is_set)
    assert leases.find("lease", "name") is None
