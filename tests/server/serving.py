"""A server as a real process, on loopback."""

import contextlib
import os
import re
import resource
import signal
import subprocess
import tempfile
from pathlib import Path

import httpx

from running import wait_until
from support import COMMAND

TOKEN = "a-token-for-the-tests"
AUTHORISED = {"Authorization": f"Bearer {TOKEN}"}
WITHOUT_TOKEN = {name: value for name, value in os.environ.items() if name != "STREAMLM_TOKEN"}

# One test holds some 500 connections, and macOS starts with room for 256.
_soft, _hard = resource.getrlimit(resource.RLIMIT_NOFILE)
if 0 < _soft < 1024:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, _hard))


class Server:
    def __init__(self, path, *options, token=None):
        self.path = path
        self._messages = tempfile.NamedTemporaryFile()  # noqa: SIM115
        # A killed server leaves its metrics behind, so they go beside the model.
        environment = WITHOUT_TOKEN | {"TMPDIR": str(path.parent)} | ({"STREAMLM_TOKEN": token} if token else {})
        command = [*COMMAND, "serve", path, "--port", "0", *map(str, options)]
        self.process = subprocess.Popen(command, stderr=self._messages, env=environment)

    @property
    def messages(self):
        return Path(self._messages.name).read_text()

    def client(self, **options):
        return httpx.Client(base_url=self.url, timeout=240, trust_env=False, **options)

    def ask(self, route, headers=None, **body):
        response = self.http.post(f"/v1/{route}", json=body, headers=headers)
        assert response.status_code == 200, response.text
        return response.json()["results"]

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.process.kill)
            wait_until(lambda: "http://" in self.messages or self.process.poll() is not None)
            assert self.process.poll() is None, self.messages
            self.url = re.search(r"http://\S+", self.messages)[0]
            self.address = httpx.URL(self.url).host, httpx.URL(self.url).port
            self.http = self.client()
            assert self.http.get("/healthz").json() == {"status": "ok"}
            on_failure.pop_all()
        return self

    def __exit__(self, failure, *_):
        self.http.close()
        try:
            if not failure and self.process.poll() is None:
                self.process.send_signal(signal.SIGTERM)
                assert self.process.wait(240) == 0, self.messages
                assert "Traceback" not in self.messages
        finally:
            self.process.kill()
            self.process.wait()


def cause(response, status):
    """The one line with which a request is refused."""
    assert response.status_code == status, response.text
    (message,) = response.json()["error"].splitlines()
    return message
