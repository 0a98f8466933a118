import contextlib
import multiprocessing
import os
import random
import resource
import signal
import subprocess
import threading
from pathlib import Path

import pytest

import streamlm
from running import append, following, numbered, wait_until
from server.serving import Server
from streamlm.ingest.writer import Writer
from streamlm.store.folder import remove_if_unused
from support import add_as_runs, failure, prose, python

FILES = ["data.mdb", "lock.mdb", "writer.lock"]
QUESTIONS = prose(100, seed=1)
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@pytest.fixture
def swollen(path):
    """A model in one run, in a file that is mostly free space."""
    with streamlm.open(path, write=True) as model:
        model.add(prose(4000))
        model.add(prose(4000, seed=2), checkpoint=("queue", 7))
        model.forget(prose(4000, seed=2))
        assert model.stats().bytes > 2 * model.stats().live_bytes
        yield model


def is_small(model):
    return model.stats().bytes < 1.02 * model.stats().live_bytes + 60_000


def deleted_files(folder, descriptors="/dev/fd"):
    """Those that a process holds open, and so keeps on the disk."""
    names = []
    for link in Path(descriptors).iterdir():
        with contextlib.suppress(OSError):
            names.append(os.readlink(link))
    return [name for name in names if name.startswith(str(folder)) and name.endswith("(deleted)")]


def test_the_file_shrinks_and_keeps_all_else(swollen, path):
    expected = swollen.score_many(QUESTIONS).tolist()
    owner = (4321, 8765) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for name, mode in (("data.mdb", 0o640), ("lock.mdb", 0o666)):
        os.chown(path / name, *owner)
        os.chmod(path / name, mode)
    swollen.compact()
    assert is_small(swollen)
    assert (sorted(os.listdir(path)), deleted_files(path)) == (FILES, [])
    statuses = [(path / name).stat() for name in FILES[:2]]
    assert [(each.st_uid, each.st_gid, each.st_mode & 0o777) for each in statuses] == [(*owner, 0o640), (*owner, 0o666)]
    assert (swollen.score_many(QUESTIONS).tolist(), swollen.checkpoint("queue")) == (expected, 7)
    swollen.check()
    swollen.close()
    remove_if_unused(path, keep_folder=False)
    assert path.exists()


def test_a_tight_file_is_left_alone(swollen, path):
    def inode_after_compacting():
        swollen.compact()
        return (path / "data.mdb").stat().st_ino

    first = inode_after_compacting()
    assert inode_after_compacting() == first
    swollen.add([], checkpoint=("queue", 8))
    assert inode_after_compacting() != first


@pytest.mark.parametrize("lines", [3, 10, 12, 400])
def test_no_byte_of_a_forgotten_word_is_left(path, tmp_path, lines):
    """A value of just under a page is the hard case: LMDB leaves an earlier page's bytes behind it."""
    secrets = [f"hushhush{number}" for number in range(12)]
    with streamlm.open(path, write=True, order=2) as model:
        for secret in secrets:
            model.add([secret], checkpoint=(secret[8:], 1))
        model.add(prose(lines))
        model.forget(secrets)
        model.backup(tmp_path / "copy.lm")
        model.compact()
    for file in tmp_path.glob("*/*"):
        assert b"hush" not in file.read_bytes()


def test_other_handles_carry_on_and_snapshots_keep_the_old_file(swollen, path):
    with streamlm.open(path) as reader, streamlm.open(path, write=True) as writer:
        with reader.snapshot() as frozen:
            expected = frozen.score_many(QUESTIONS).tolist()
            for round in range(1, 4):
                swollen.compact()
                writer.add(["new", *QUESTIONS])
                assert reader.count("new") == round
            assert (frozen.count("new"), frozen.score_many(QUESTIONS).tolist()) == (0, expected)
        assert deleted_files(path) == []


COMPACT = (
    "import sys, streamlm; m = streamlm.open(sys.argv[1], write=True); m.compact(); m.add('new', checkpoint=('a', 1))"
)


@pytest.mark.parametrize(
    "first",
    [
        lambda model: model.count("new") == 1,
        lambda model: model._store.get(streamlm.store.values.checkpoint_key("a")) == b"1",
        lambda model: model.add("new", checkpoint=("a", 1)).lines == 0,
        lambda model: model.snapshot().count("new") == 1,
        lambda model: streamlm.open(model.path)._store is model._store,
    ],
)
def test_whatever_an_idle_handle_does_first_it_does_in_the_new_file(chat, path, first):
    assert python(COMPACT, path).wait() == 0
    assert first(chat)
    assert (chat.count("new"), deleted_files(path)) == (1, [])


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs Linux's list of a process's files")
def test_an_idle_server_and_follower_let_go_of_the_old_file(swollen, path, tmp_path):
    append(log := tmp_path / "a.log", "logged\n")
    with Server(path) as server, following(path, log) as follower:
        follower.learns("logged", 1)
        swollen.compact()
        wait_until(lambda: not any(deleted_files(path, f"/proc/{each.process.pid}/fd") for each in (server, follower)))


def test_a_handle_does_not_move_to_another_model(chat, path):
    assert python(COMPACT, path).wait() == 0
    for file in path.iterdir():
        file.unlink()
    with streamlm.open(path, write=True, order=2) as other:
        other.add("other")
        with pytest.raises(streamlm.StoreError, match="was replaced"):
            chat.count("other")
        assert other.count("other") == 1


def test_a_merge_that_was_under_way_is_given_up(path):
    with streamlm.open(path, write=True) as model:
        add_as_runs(model, [prose(30_000, seed=seed) for seed in range(2)])
        expected, other = model.score_many(QUESTIONS).tolist(), Writer(model._store)
        assert other.step()
        assert model._store.manifest().drafts
        streamlm.store.copying.shrink(model._store)
        other.settle()
        assert (model.stats().runs, model.score_many(QUESTIONS).tolist()) == (1, expected)


def _add_when_told(model, told):
    told.wait()
    model.add("child")


@pytest.mark.filterwarnings("ignore:.*is multi-threaded")  # which is the case under test
def test_a_child_that_is_forked_during_the_copy(swollen):
    context = multiprocessing.get_context("fork")
    child = context.Process(target=_add_when_told, args=(swollen, told := context.Event()))
    with swollen.snapshot():
        swollen.compact(progress=lambda *_: child.start())
        told.set()
        child.join()
    assert (child.exitcode, swollen.count("child")) == (0, 1)


DYING = """
import itertools, os, sys, streamlm
model, steps = streamlm.open(sys.argv[1], write=True), itertools.count(1)

def die(event, arguments):
    changes = event in ("os.rename", "os.truncate", "os.chown") or (event == "open" and arguments[0] == sys.argv[1])
    if changes and next(steps) == int(sys.argv[2]):
        os.kill(os.getpid(), 9)

sys.addaudithook(die)
streamlm.store.copying.shrink(model._store)
"""
COUNTING = (
    "import sys, streamlm\nm = streamlm.open(sys.argv[1])\nfor _ in sys.stdin: print(m.stats().lines, flush=True)"
)


def lines_seen_by(reader):
    print(file=reader.stdin, flush=True)
    return int(reader.stdout.readline())


def test_a_kill_at_each_step_of_the_swap(swollen, path):
    left = set()
    for step in range(1, 100):
        lines, frozen = swollen.stats().lines, swollen.snapshot()
        expected = frozen.score_many(QUESTIONS).tolist()
        if (status := python(DYING, path, step).wait()) == 0:
            break
        assert status == -signal.SIGKILL
        left.add(" ".join(sorted(set(os.listdir(path)) - set(FILES))))
        with python(COUNTING, path, **PIPES) as newcomer:
            assert lines_seen_by(newcomer) == swollen.stats().lines == lines
            swollen.add(QUESTIONS)
            assert lines_seen_by(newcomer) == lines + len(QUESTIONS)
        assert sorted(os.listdir(path)) == FILES
        assert frozen.score_many(QUESTIONS).tolist() == expected
    swollen.check()
    assert left == {"", "data.mdb.new lock.mdb.new", "data.mdb.next lock.mdb.new", "data.mdb.next"}


def test_a_full_disk(swollen, path):
    before = swollen.stats()
    message = failure("compact", path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000,) * 2))
    assert "cannot compact" in message
    assert "check free space" in message
    assert (sorted(os.listdir(path)), swollen.stats()) == (FILES, before)
    swollen.compact()
    assert is_small(swollen)


SHRINKING = """
import sys, streamlm
model = streamlm.open(sys.argv[1], write=True)
print(flush=True)
while True:
    streamlm.store.copying.shrink(model._store)
"""
REOPENING = """
import select, sys, streamlm
seen = 0
while not select.select([sys.stdin], [], [], 0)[0]:
    with streamlm.open(sys.argv[1]) as model:
        assert seen <= (seen := model.stats().lines)
"""


def test_everyone_carries_on_while_compactors_are_killed(chat, path, tmp_path):
    chance, log, done, faults = random.Random(0), tmp_path / "a.log", threading.Event(), []

    def ask():
        try:
            while not done.is_set():
                with chat.snapshot() as frozen:
                    assert frozen.count("left") == frozen.count("right")
                chat._store.verify_values()
        except Exception as error:
            faults.append(error)

    log.touch()
    asker, added, moves = threading.Thread(target=ask), 0, 0
    with following(path, log) as follower, python(REOPENING, path, **PIPES) as opener:
        asker.start()
        try:
            for _ in range(5):
                with python(SHRINKING, path, **PIPES) as compactor:
                    compactor.stdout.readline()
                    goal = moves + chance.randint(3, 8)
                    while moves < goal:
                        before = chat._store._identity
                        append(log, numbered("logged", 10))
                        chat.add([f"left {added}", f"right {added}"])
                        added, moves = added + 1, moves + (chat._store._identity != before)
                    compactor.kill()
            follower.learns("logged", 10 * added)
        finally:
            done.set()
            asker.join()
    assert (faults, opener.returncode) == ([], 0)
    assert (chat.count("left"), chat.count("logged")) == (added, 10 * added)
    chat.check()
