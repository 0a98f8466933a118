"""A live `ingest` as a real process, and the logs that it follows."""

import contextlib
import gzip
import signal
import subprocess
import tempfile
import time

import streamlm
from support import COMMAND

# Only so that a broken test ends. The first process may have to compile.
_PATIENCE_SECONDS = 240


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def append(file, content):
    with open(file, "ab") as opened:
        opened.write(content.encode() if isinstance(content, str) else content)


def numbered(word, count):
    return "".join(f"{word} {number}\n" for number in range(count))


def compress(file):
    file.with_name(file.name + ".gz").write_bytes(gzip.compress(file.read_bytes()))
    file.unlink()


def counts(path, *ngrams):
    with streamlm.open(path) as model:
        return [model.count(ngram) for ngram in ngrams]


class Ingest:
    def __init__(self, path, *arguments, **options):
        streamlm.open(path, write=True).close()
        self._model = streamlm.open(path)
        self._messages = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [*COMMAND, "ingest", path, *map(str, arguments)]
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": self._messages, **options}
        self.process = subprocess.Popen(command, bufsize=0, **options)

    @property
    def messages(self):
        with open(self._messages.name) as file:
            return file.read()

    def _wait(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.messages

    def learns(self, ngram, count=1):
        self._wait(lambda: self._model.count(ngram) >= count)

    def says(self, text):
        self._wait(lambda: text in self.messages)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(_PATIENCE_SECONDS)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        with contextlib.closing(self._model), self.process:
            try:
                if not failure and self.process.poll() is None:
                    assert self.stop() == 0, self.messages
            finally:
                self.process.kill()


def following(path, *arguments, **options):
    return Ingest(path, *arguments, "--follow", **options)
