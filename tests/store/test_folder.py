import os
import resource

import lmdb
import pytest

import streamlm
from streamlm.store.values import FORMAT_KEY, seal
from support import prose, python


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != "lock.mdb"}


@pytest.fixture
def stored(path):
    with streamlm.open(path, write=True) as model:
        model.add(prose(5000))
    return path


def assert_refused(path, message):
    before = contents(path)
    for write in (False, True):
        with pytest.raises(streamlm.StoreError, match=message):
            streamlm.open(path, write=write)
    assert contents(path) == before


@pytest.mark.parametrize(("size", "message"), [(0, "is empty"), (100, "damaged"), (500_000, "cut short")])
def test_a_truncated_file(stored, size, message):
    with open(stored / "data.mdb", "r+b") as file:
        file.truncate(size)
    assert_refused(stored, message)


@pytest.mark.parametrize(("number", "remedy"), [(99, "upgrade streamlm"), (1, "a new folder")])
def test_another_format(stored, number, remedy):
    with lmdb.open(str(stored)) as environment, environment.begin(write=True) as txn:
        txn.put(FORMAT_KEY, seal(FORMAT_KEY, b"streamlm %d" % number))
    assert_refused(stored, remedy)


def test_another_programs_database(path):
    lmdb.open(str(path)).close()
    assert_refused(path, "another program")


def test_a_folder_of_other_things(path):
    path.mkdir()
    (path / "notes.txt").write_text("mine")
    assert_refused(path, "not a streamlm model")


def test_a_merge_never_gives_damage_a_fresh_checksum(stored):
    with streamlm.open(stored, write=True) as model:
        model.add("one more")
    with lmdb.open(str(stored)) as environment, environment.begin(write=True) as txn:
        key, value = [(key, value) for key, value in txn.cursor() if len(value) > 200_000][1]
        txn.put(key, bytes([value[0] ^ 1]) + value[1:])
    with streamlm.open(stored, write=True) as model, pytest.raises(streamlm.DamagedError, match="checksum"):
        model.compact()


def test_a_backup_is_a_whole_model_and_overwrites_nothing(stored, tmp_path):
    with streamlm.open(stored) as model:
        model.backup(tmp_path / "copy.lm")
        with streamlm.open(tmp_path / "copy.lm") as copy:
            assert copy.score_many(prose(50, seed=1)).tolist() == model.score_many(prose(50, seed=1)).tolist()
        with pytest.raises(streamlm.StoreError, match="already exists"):
            model.backup(tmp_path / "copy.lm")


def test_a_closed_model_says_so(chat):
    frozen = chat.snapshot()
    chat.close()
    assert frozen.count("want") == 3
    frozen.close()
    for call in (lambda: chat.count("want"), lambda: chat.add("x"), lambda: frozen.count("want")):
        with pytest.raises(streamlm.UsageError, match="closed"):
            call()


def test_a_backup_that_was_killed_can_be_taken_again(stored, tmp_path):
    dying = "import os, sys, streamlm.store.folder; streamlm.store.folder.sync = lambda _: os._exit(9); "
    assert python(dying + "streamlm.open(sys.argv[1]).backup(sys.argv[2])", stored, tmp_path / "copy.lm").wait() == 9
    with pytest.raises(streamlm.StoreError, match="no model"):
        streamlm.open(tmp_path / "copy.lm")
    with streamlm.open(stored) as model:
        model.backup(tmp_path / "copy.lm")
    assert sorted(contents(tmp_path / "copy.lm")) == ["data.mdb", "writer.lock"]


def test_one_question_reads_little_of_a_large_model(path):
    def read_from_disk(job):
        with open(path / "data.mdb", "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        with streamlm.open(path) as model:
            job(model)
        return 512 * (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before)

    words = [f"{number}{'x' * 100_000}" for number in range(1000)]
    with streamlm.open(path, write=True, order=1) as model:
        model.add(words)
        assert [model.count(word) for word in words] == [1] * len(words)
        size = model.stats().bytes
    if read_from_disk(streamlm.Model.check) < size / 2:
        pytest.skip("this file system does not count what it reads")
    assert read_from_disk(lambda model: model.count(words[0])) < size / 2
