import multiprocessing
import pickle
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamlm
from running import Ingest, append, counts, wait_until
from streamlm.store.turns import turn
from support import COMMAND, failure, prose, python, run
from tools.faults import run_faults

QUESTIONS = prose(200, seed=1)
CHURN = """
import itertools, sys, streamlm
model = streamlm.open(sys.argv[1], write=True)
for number in itertools.count():
    model.add(f"{side} {number} {i}" for side in ("left", "right") for i in range(200))
"""


def test_kills_while_logs_rotate(tmp_path):
    outcome = run_faults(tmp_path, kills=12, seed=1)
    assert outcome.faults == []
    assert min(outcome.lines, outcome.rotations, outcome.checks) > 0


@pytest.mark.parametrize("commit", [3, 6, 9, 14])
def test_a_kill_in_a_long_merge(path, tmp_path, commit):
    text = prose(50_000, vocabulary=50_000)
    append(tmp_path / "a.txt", "\n".join(text))
    dying = f"""
import itertools, os, streamlm.cli
from streamlm.ingest import counting, writer
from streamlm.store import store
counting._BATCH_NGRAMS, writer._UNHURRIED_STEP_BYTES = 800_000, 1 << 20
commits, encode = itertools.count(1), store.encode_manifest  # which is called inside the transaction
store.encode_manifest = lambda manifest: os.kill(os.getpid(), 9) if next(commits) == {commit} else encode(manifest)
streamlm.cli.main()
"""
    assert python(dying, "ingest", path, tmp_path / "a.txt").wait() == -signal.SIGKILL
    with streamlm.open(path, write=True) as model, streamlm.open(tmp_path / "whole.lm", write=True) as whole:
        model.ingest(tmp_path / "a.txt")
        whole.add(text)
        assert model.stats().ngrams == whole.stats().ngrams
        assert model.score_many(QUESTIONS).tolist() == whole.score_many(QUESTIONS).tolist()
        assert not model._store.manifest().drafts


def test_a_second_writer_says_whom_it_waits_for(chat, path):
    with Ingest(path) as ingest:
        with turn(path):
            ingest.process.stdin.write(b"patience\n")
            ingest.says(f"waiting for process {multiprocessing.current_process().pid}")
        ingest.process.stdin.close()
        assert ingest.process.wait() == 0
    assert chat.count("patience") == 1


def test_a_handle_gives_equal_answers_everywhere(chat, path):
    chat.add(prose(2000))
    expected = [chat.score(line) for line in QUESTIONS]
    with streamlm.open(path) as second, pickle.loads(pickle.dumps(chat)) as copy, ThreadPoolExecutor(4) as threads:
        assert list(threads.map(second.score, QUESTIONS)) == list(map(copy.score, QUESTIONS)) == expected
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(chat.score, QUESTIONS) == expected


def test_threads_share_a_writer(chat):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: chat.add(f"thread {number}", checkpoint=(str(number // 2), 1)), range(200)))
    assert chat.count("thread") == 100


def _ask_and_close(model):
    for _ in range(50):
        with model.snapshot() as frozen:
            assert frozen.count("left") == frozen.count("right")
    model.add("child")
    model.close()


@pytest.mark.filterwarnings("ignore:.*is multi-threaded")  # which is the case under test
def test_forked_children_leave_their_parents_snapshot_alone(chat, path):
    with python(CHURN, path) as writer:
        try:
            wait_until(lambda: chat.count("left") > 2000)
            with chat.snapshot() as frozen:
                expected = frozen.score_many(["left 3 7", "right 9 1"]).tolist()
                for _ in range(4):
                    child = multiprocessing.get_context("fork").Process(target=_ask_and_close, args=(chat,))
                    child.start()
                    goal = chat.count("left") + 4000
                    while child.is_alive() or chat.count("left") < goal:
                        assert frozen.score_many(["left 3 7", "right 9 1"]).tolist() == expected
                    assert child.exitcode == 0
        finally:
            writer.kill()
    assert chat.count("child") == 4


def test_idle_and_killed_readers_do_not_swell_the_file(chat, path):
    start = "import sys, streamlm\nmodel = streamlm.open(sys.argv[1])\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    idle = python(start + "for _ in 'ab': print(model.stats().lines, flush=True); sys.stdin.readline()", path, **pipes)
    doomed = python(start + "frozen = model.snapshot(); print(flush=True); input()", path, **pipes)
    assert (idle.stdout.readline(), doomed.stdout.readline()) == ("3\n", "\n")
    doomed.kill()
    doomed.communicate()
    for _ in range(300):
        chat.add(QUESTIONS)
    stats = chat.stats()
    assert stats.bytes < 20 * stats.live_bytes  # each commit rewrites nearly all of it
    assert idle.communicate("\n")[0] == f"{stats.lines}\n"


def test_a_full_disk(chat, path, tmp_path):
    append(tmp_path / "a.txt", "\n".join(prose(20_000)))
    # A limit on file size fails a write as a full disk does, and needs no privileges.
    message = failure(
        "ingest", path, tmp_path / "a.txt", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2)
    )
    assert "check free space" in message
    assert chat.stats().lines == 3
    chat._store.verify_values()
    assert run("ingest", path, tmp_path / "a.txt").returncode == 0
    assert counts(path, "</s>") == [20_003]


def test_a_backup_beside_a_writer_is_one_commit(chat, path, tmp_path):
    with python(CHURN, path) as writer:
        try:
            wait_until(lambda: chat.count("left") > 2000)
            chat.backup(tmp_path / "copy.lm")
        finally:
            writer.kill()
    with streamlm.open(tmp_path / "copy.lm") as copy:
        copy._store.verify_values()
        assert copy.count("left") == copy.count("right") == (copy.stats().lines - 3) / 2


def test_output_piped_into_head(chat, path, tmp_path):
    append(tmp_path / "a.txt", "I want\n" * 200_000)
    assert run("score", path, tmp_path / "a.txt").returncode == 0  # a first run says that it is compiling
    command = [*COMMAND, "score", path, tmp_path / "a.txt"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as score:
        assert score.stdout.readline()
        score.stdout.close()
        assert score.stderr.read() == b""


@pytest.mark.parametrize("suffix", ["arpa", "gz", "bz2", "xz", "zst"])
def test_an_export_to_a_full_disk_fails_in_one_line(chat, path, tmp_path, suffix):
    (file := tmp_path / f"full.{suffix}").symlink_to("/dev/full")
    assert "No space left" in failure("export", path, file)


HALF_ANNOUNCED = """
import os, sys, streamlm
model = streamlm.open(sys.argv[1], write=True)
for number in range(70):
    model.add("before", checkpoint=("queue", number))
txn = model._store._environment.begin(write=True)
with open(sys.argv[1] + "/lock.mdb", "r+b", 0) as lock:
    lock.seek(lock.read(128).index((txn.id() - 1).to_bytes(8, "little")))
    lock.write((txn.id() - 2).to_bytes(8, "little"))
    os.kill(os.getpid(), 9)
"""


def test_a_kill_between_storing_a_commit_and_announcing_it_to_readers(chat, path):
    """The moment is too short to hit, so the dying writer puts LMDB's lock file as it would then be."""
    assert python(HALF_ANNOUNCED, path).wait() == -signal.SIGKILL
    assert chat.count("before") == 69
    chat.add("after")
    assert (chat.count("before"), chat.count("after"), chat.checkpoint("queue")) == (70, 1, 69)
