import queue
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from running import wait_until
from server.serving import TOKEN, WITHOUT_TOKEN, Server
from streamlm.server import serve
from support import failure, python


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--write"], "needs a token"),
        (["--private"], "needs a token"),
        (["--allow-host", "lm.test"], "needs a token"),
        (["--allow-host", "*"], "not a host name"),
        (["--token-file", "-"], "16 to"),
        (["--port", 65536], "65535"),
        (["--workers", 0], "1 or more"),
        ([], "no model"),
    ],
)
def test_options_that_cannot_work_are_refused_before_anything_is_bound(path, options, named):
    assert named in failure("serve", path, *options, text="short", env=WITHOUT_TOKEN)


def test_a_port_that_is_taken(reader):
    assert "in use" in failure("serve", reader.path, "--port", reader.address[1])


def test_a_missing_extra_is_one_line(path):
    code = "import sys; sys.modules['litestar'] = None; from streamlm.cli import main; main()"
    with python(code, "serve", path, stderr=subprocess.PIPE) as process:
        (message,) = process.stderr
    assert process.returncode == 1
    assert "pip install '.[server]'" in message


def test_the_command_line_loads_without_the_framework():
    code = "import sys, streamlm.cli; sys.exit(bool({'litestar', 'uvicorn', 'numba'} & sys.modules.keys()))"
    assert python(code).wait() == 0


def test_python_can_serve_from_a_thread(chat):
    urls, stop = queue.SimpleQueue(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(
            serve, chat.path, port=0, token=TOKEN, write=True, private=True, stop=stop, ready=urls.put
        )
        try:
            wait_until(lambda: running.done() or not urls.empty())
            with httpx.Client(base_url=urls.get_nowait(), timeout=240, trust_env=False) as client:
                assert client.get("/v1/stats").status_code == 401
                assert client.get("/v1/stats", headers={"Authorization": f"Bearer {TOKEN}"}).json()["lines"] == 3
        finally:
            stop.set()
            running.result()
    assert chat.count("want to") == 3


def test_the_workers_of_a_killed_server_give_up_its_port(chat):
    def is_free():
        with socket.socket() as probe:
            return probe.connect_ex(server.address) != 0

    with Server(chat.path, "--workers", 2) as server:
        server.process.kill()
        server.process.wait()
        wait_until(is_free)
