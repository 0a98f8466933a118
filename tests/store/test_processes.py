import subprocess
import sys

import streamlm
from support import python

PAIRS = """
import sys, streamlm
with streamlm.open(sys.argv[1], write=True) as model:
    for number in range(300):
        model.add([f"left {sys.argv[2]}{number}", f"right {sys.argv[2]}{number}"])
"""


def test_a_reader_sees_each_commit_of_other_processes_whole(path):
    with streamlm.open(path, write=True) as model:
        writers = [python(PAIRS, path, name) for name in "ab"]
        seen = set()
        while any(writer.poll() is None for writer in writers):
            with model.snapshot() as frozen:
                left = frozen.count("<s> left")
                assert (frozen.count("<s> right"), frozen.stats().lines) == (left, 2 * left)
            seen.add(left)
        assert [writer.returncode for writer in writers] == [0, 0]
        assert len(seen) > 2
        assert model.count("left") == 600


def test_a_snapshot_keeps_its_commit(chat):
    with chat.snapshot() as frozen:
        before = frozen.score("I want to go")
        for _ in range(20):
            chat.add("I want to sleep")
        chat.compact()
        assert (frozen.count("want to"), frozen.score("I want to go")) == (3, before)
    assert chat.count("want to") == 23


def test_the_map_grows_under_writer_and_reader(path):
    small_map = "import sys, streamlm.store.folder; streamlm.store.folder._HEADROOM = 1 << 17\n"
    streamlm.open(path, write=True).add("seed")
    reader = python(
        small_map + "model = streamlm.open(sys.argv[1])\nfor word in sys.stdin: print(model.count(word), flush=True)",
        path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    print("seed", file=reader.stdin, flush=True)
    assert reader.stdout.readline() == "1\n"
    grow = "m = streamlm.open(sys.argv[1], write=True)\nfor n in range(5): m.add(f'w {n} {i}' for i in range(30000))"
    assert python(small_map + grow, path).wait() == 0
    assert reader.communicate("w\n")[0] == "150000\n"


COLLECTING = """
import os, sys, threading, streamlm
model, done = streamlm.open(sys.argv[1]), threading.Event()

def litter():
    while not done.is_set():
        cycle = [model.snapshot()]
        cycle.append(cycle)
        model._read(lambda view: [[] for _ in range(300)])

thread = threading.Thread(target=litter)
thread.start()
for _ in range(150):
    os.waitpid(os.fork() or os._exit(0), 0)
done.set()
thread.join()
"""


def test_a_fork_does_not_wait_for_a_snapshot_that_is_being_collected(chat, path):
    subprocess.run([sys.executable, "-c", COLLECTING, path], timeout=120, check=True)


MERGING = """
import os, sys, threading, streamlm
from streamlm.ingest import summing
summing.PART_BYTES = 20_000
one, other = (streamlm.open(f"{sys.argv[1]}/{name}", write=True) for name in "ab")
for model in (one, other):
    model.add(f"{number} {number % 7}" for number in range(3000))
one.merge(other)

thread = threading.Thread(target=lambda: [(one.merge(other), other.merge(one)) for _ in range(3)])
thread.start()
while thread.is_alive():
    os.waitpid(os.fork() or os._exit(0), 0)
assert other.stats().lines == 29 * 3000
"""


def test_a_fork_during_a_merge_of_two_models(tmp_path):
    subprocess.run([sys.executable, "-c", MERGING, tmp_path], timeout=120, check=True)
