"""Threads may race to make what is made at first use, so each case has a new process."""

import subprocess
import sys

import pytest

import streamlm

PROGRAM = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import streamlm

path, line = sys.argv[1:]
line = line.encode().decode("unicode_escape")
sys.setswitchinterval(1e-5)
with streamlm.open(path) as model, ThreadPoolExecutor(8) as pool:
    model.full_scores("a")
    handles, together = [model.snapshot() for _ in range(8)], threading.Barrier(8)

    def ask(handle):
        together.wait()
        return handle.score(line), handle.score_many([line])[0]

    for _ in range(2):
        print(*(score for scores in pool.map(ask, handles) for score in scores))
"""


@pytest.mark.parametrize("line", ["a b", "a e\u0301 \u4e2d"])
def test_threads_ask_their_first_question_together(tmp_path, line):
    with streamlm.open(tmp_path / "model", write=True, order=3) as model:
        model.add(["a b", "a \u00e9 \u4e2d"])
        expected = model.score(line)
    command = [sys.executable, "-c", PROGRAM, tmp_path / "model", line.encode("unicode_escape").decode()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert list(map(float, done.stdout.split())) == pytest.approx([expected] * 32)
