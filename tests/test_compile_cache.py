"""A copy of the package, with one small kernel added, stands for an installation."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamlm
from streamlm.compile_cache import MOST_ENTRIES
from support import python

KERNEL = """
from streamlm.native import kernel
from streamlm.middle import STEP

@kernel
def advance(number):
    return number + STEP
"""
PROGRAM = """
import logging
logging.basicConfig(level="INFO")
from streamlm.probe import advance
print(advance(1))
"""
HELPERS = """
from streamlm.native import inline, kernel, routine

@inline
def double(number):
    return 2 * min(number, 100)

@routine
def quadruple(number):
    return double(double(number))

@kernel
def mix(number):
    return quadruple(number) + double(1)
"""
OWN_NUMBA = """
import numba, numpy
from numba.core import event
from streamlm.probe import mix

with event.install_recorder("numba:run_pass") as passes:
    answer = mix(5)
started = [each.data for _, each in passes.buffer if each.is_start]
times = sum(each["qualname"] == "double" and "native_lowering" in each["name"] for each in started)
own = numba.njit(lambda values: [min(value, 3) for value in values + 1])
print(answer, times, own(numpy.arange(1, 4)))
"""


class Installation:
    def __init__(self, root):
        self.root, self.package = root, root / "streamlm"
        shutil.copytree(Path(streamlm.__file__).parent, self.package, ignore=shutil.ignore_patterns("__pycache__"))
        (self.package / "probe.py").write_text(KERNEL)
        (self.package / "middle.py").write_text("from streamlm import (\n    bottom,\n)\nSTEP = bottom.STEP\n")
        (self.package / "bottom.py").write_text("STEP = 1\n")
        (root / "tmp").mkdir()

    def block(self, name):
        """A file in a folder's place stops even the superuser."""
        (self.root / name).touch()

    def run(self, **variables):
        """The kernel's answer, and whether it was compiled."""
        variables = {"HOME": self.root / "home", "TMPDIR": self.root / "tmp", **variables}
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM], cwd=self.root, env=variables, capture_output=True, text=True, check=True
        )
        self.messages = done.stderr
        return int(done.stdout), "compiling" in done.stderr

    def entries(self):
        return list(self.root.rglob("*.kernel"))


@pytest.fixture
def installed(tmp_path):
    return Installation(tmp_path)


def test_code_is_compiled_once_and_again_after_a_change_to_what_it_imports(installed):
    assert [installed.run(), installed.run()] == [(2, True), (2, False)]
    (installed.package / "bottom.py").write_text("STEP = 10\n")
    assert installed.run() == (11, True)


def test_a_damaged_entry_is_replaced_and_the_oldest_go(installed):
    installed.run()
    (entry,) = installed.entries()
    entry.write_bytes(entry.read_bytes()[:-100])
    for number in range(MOST_ENTRIES + 5):
        (stale := entry.with_name(f"{number}.kernel")).touch()
        os.utime(stale, (number, number))
    assert [installed.run(), installed.run()] == [(2, True), (2, False)]
    assert {file.stem for file in installed.entries()} == {entry.stem, *map(str, range(6, MOST_ENTRIES + 5))}


@pytest.mark.parametrize(
    ("blocked", "used"),
    [
        (["streamlm/__pycache__"], "home/.cache/streamlm"),
        (["streamlm/__pycache__", "home"], f"tmp/streamlm-cache-{os.getuid()}"),
    ],
)
def test_a_read_only_installation_keeps_its_code_elsewhere(installed, blocked, used):
    for name in blocked:
        installed.block(name)
    assert [installed.run(), installed.run()] == [(2, True), (2, False)]
    assert [file.parent for file in installed.entries()] == [installed.root / used]


def test_a_temporary_folder_that_others_can_write_to_is_not_used(installed):
    installed.block("streamlm/__pycache__")
    installed.block("home")
    (shared := installed.root / f"tmp/streamlm-cache-{os.getuid()}").mkdir()
    shared.chmod(0o777)
    assert installed.run() == (2, True)
    assert "set NUMBA_CACHE_DIR" in installed.messages
    assert not installed.entries()


def test_the_folder_can_be_chosen(installed):
    installed.run(NUMBA_CACHE_DIR=installed.root / "chosen")
    assert [file.parent for file in installed.entries()] == [installed.root / "chosen/streamlm"]


def test_a_helper_is_compiled_once_for_all_its_callers_and_a_programs_own_numba_is_unchanged(installed):
    (installed.package / "probe.py").write_text(HELPERS)
    done = subprocess.run([sys.executable, "-c", OWN_NUMBA], cwd=installed.root, env={}, capture_output=True, text=True)
    assert done.stdout == "22 1 [2, 3, 3]\n", done.stderr


def test_a_warm_question_loads_one_kernel_and_not_the_rest_of_the_compiler(chat, path):
    chat.prob("go")
    code = """
import gc, sys, numba, streamlm
streamlm.open(sys.argv[1]).prob("go")
loaded = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher and each.signatures]
print(len(loaded), "numba.np.arraymath" in sys.modules)
"""
    assert python(code, path, stdout=subprocess.PIPE).communicate()[0] == "1 False\n"


def test_predicting_does_not_load_the_scorer(chat, path):
    code = "import sys, streamlm; streamlm.open(sys.argv[1]).predict(); print('streamlm.query.entry' in sys.modules)"
    assert python(code, path, stdout=subprocess.PIPE).communicate()[0] == "False\n"
