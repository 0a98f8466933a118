"""A real scheduler with two worker processes, and a web server, all on loopback."""

import contextlib
import functools
import http.server
import io
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

from distributed import Client

import streamlm
from running import wait_until

_ON_LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


class Dask(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self.workers, file = folder, [], folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = self.enter_context(Client(self.address, set_as_default=False))

    def _start(self, program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *_ON_LOOPBACK, *arguments]
        environment = os.environ | {"PYTHONPATH": str(Path(streamlm.__file__).parent.parent)}
        process = self.enter_context(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
        self.callback(process.kill)
        return process

    def have_two_workers(self):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        options = "--no-nanny", "--nthreads", "1", "--local-directory", self._folder
        self.workers += [self._start("worker", self.address, *options) for _ in range(2 - len(self.workers))]
        wanted = {worker.pid for worker in self.workers}
        wait_until(lambda: set(self.client.run(os.getpid, on_error="ignore").values()) == wanted)

    def kill(self, worker):
        worker.kill()
        worker.wait()


class _Files(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if not (asked and self.server.gives_ranges):
            return super().send_head()
        content = Path(self.translate_path(self.path)).read_bytes()[int(asked[1]) : int(asked[2]) + 1]
        self.server.starts.add(int(asked[1]))
        self.send_response(206)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return io.BytesIO(content)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def web_server(folder, *, gives_ranges):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Files, directory=folder)) as server:
        server.gives_ranges, server.starts, server.url = gives_ranges, set(), f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # a client may hang up part-way
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
