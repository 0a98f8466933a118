"""Find the examples on a page of the manual, and run them in a folder as a reader would."""

import contextlib
import itertools
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import streamlm
from running import wait_until
from support import COMMAND

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_DEFAULT_URL = "http://127.0.0.1:8000"
_PATIENCE_SECONDS = 300
_NUMBER = r"\d[\d.,]*"


def blocks(page):
    return re.findall(r"^```(sh|console|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(language, text):
    """Each command of a shell block without its comment, and the lines of output that are shown for it."""
    found = []
    for line in re.sub(r"\\\n|(?<=\|)\n", " ", text).splitlines():
        if language == "console" and not line.startswith("$ "):
            found[-1][1].append(line)
        elif command := re.sub(r"(^|\s+)# .*", "", line.removeprefix("$ ")):
            found.append((command, []))
    return found


def _without_figures(text):
    return " ".join(re.sub(_NUMBER, "0", text).split())


class Shell:
    """Bash in a folder. A server or a follower is left running, and must stop cleanly with its block."""

    def __init__(self, folder, programs):
        (folder / "bin").mkdir()
        scripts = {"streamlm": f'exec {shlex.join(COMMAND)} "$@"', "python3": f'exec "{sys.executable}" "$@"'}
        for name, script in (scripts | programs).items():
            (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / "bin" / name).chmod(0o755)
        paths = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "PYTHONPATH": str(ROOT), "no_proxy": "*"}
        self._folder, self._variables, self._url = folder, os.environ | paths, None
        self._variables.pop("STREAMLM_TOKEN", None)
        self._numbers = itertools.count()

    def _local(self, command):
        """The command with our own folders, cluster and server in place of the reader's."""
        command = re.sub(r"(?<![\w/])/(var|shared)/", rf"{self._folder}/\1/", command)
        command = re.sub(r"--scheduler \S+", "--scheduler local", command).replace("s3://", f"file://{self._folder}/")
        command = command.replace(".venv/bin/", "").removesuffix(" &")
        assert set(re.findall(r"(?!file)\b\w+://[^/\s]*", command)) <= {_DEFAULT_URL}, "an example names another host"
        if _DEFAULT_URL in command:
            assert self._url, "the example has started no server"
            return command.replace(_DEFAULT_URL, self._url).replace("curl ", "curl --fail-with-body ")
        return f"{command} --port 0" if command.startswith("streamlm serve") else command

    def _start(self, command, stack):
        output = self._folder / f".output-{next(self._numbers)}"
        with output.open("w") as file:
            process = subprocess.Popen(
                ["bash", "-e", "-o", "pipefail", "-c", command],
                cwd=self._folder,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process, lambda: output.read_text().replace(str(self._folder), "")

    def _has_learnt(self, command):
        with contextlib.suppress(streamlm.Error), streamlm.open(self._folder / shlex.split(command)[2]) as model:
            return model.stats().lines
        return 0

    def _run(self, command, shown, stack):
        if command.startswith("export "):
            process, output = self._start(f"{command}; printenv {(name := re.split('[ =]', command)[1])}", stack)
            assert process.wait(_PATIENCE_SECONDS) == 0, output()
            self._variables[name] = output().strip()
            return
        serves, follows = command.startswith("streamlm serve"), "--follow" in command
        before = self._has_learnt(command) if follows else 0
        process, output = self._start(f"exec {command}" if serves or follows else command, stack)
        if serves:
            wait_until(lambda: "http://" in output() or process.poll() is not None)
            assert process.poll() is None, output()
            self._url = re.search(r"http://\S+", output())[0]
            stack.callback(self._stop, process, output)
        elif follows:
            wait_until(lambda: self._has_learnt(command) > before or process.poll() is not None)
            wait_until(lambda: not shown or "!" in output() or process.poll() is not None)
            self._stop(process, output)
        else:
            assert process.wait(_PATIENCE_SECONDS) == 0, f"{command}\n{output()}"
        assert _without_figures(" ".join(shown)) in _without_figures(output()), f"{command}\n{output()}"

    def _stop(self, process, output):
        self._url = None
        process.send_signal(signal.SIGTERM)
        assert process.wait(_PATIENCE_SECONDS) == 0, output()

    def run(self, examples):
        """Each command must succeed and print what is shown, figures aside."""
        with contextlib.ExitStack() as stack:
            for command, shown in examples:
                self._run(self._local(command), shown, stack)
