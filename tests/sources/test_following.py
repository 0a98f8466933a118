import bz2
import gzip
import lzma
import os
import pty
import resource
import shutil
import signal
import threading
from compression import zstd

import pytest

import streamlm
from running import Ingest, append, compress, counts, following, numbered, wait_until
from streamlm.limits import MAX_LINE_BYTES
from support import failure


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs" / "app.log"


def generation(log, number):
    return log.with_name(f"{log.name}.{number}")


by_name_and_by_glob = pytest.mark.parametrize("pattern", ["", "*"])


def test_half_a_character_and_a_restart(path, log):
    append(log, b"first\ncaf\xc3")
    with following(path, log) as follower:
        follower.learns("first")
        assert follower.stop(signal.SIGKILL) == -signal.SIGKILL
    append(log, b"\xa9 au")
    with following(path, log) as follower:
        follower.says("already learnt")
        append(log, " lait\n")
        follower.learns("lait")
    assert counts(path, "<s> café au lait </s>", "</s>") == [1, 2]


@by_name_and_by_glob
def test_rotation_by_rename_with_late_lines_and_compression(path, log, pattern):
    append(log, numbered("old", 50))
    with following(path, f"{log}{pattern}") as follower:
        follower.learns("old", 50)
        log.rename(generation(log, 1))
        append(log, numbered("new", 20))
        follower.learns("new", 20)
        append(generation(log, 1), numbered("late", 5) + "unended")
        compress(generation(log, 1))
        follower.learns("unended")
        assert "gap" not in follower.messages
    assert counts(path, "old", "new", "late", "</s>") == [50, 20, 5, 76]


@by_name_and_by_glob
def test_two_rotations_while_stopped(path, log, pattern):
    append(log, numbered("old", 50))
    with following(path, f"{log}{pattern}") as follower:
        follower.learns("old", 50)
    append(log, numbered("late", 5))
    compress(log.rename(generation(log, 2)))
    append(generation(log, 1), numbered("unseen", 7))
    append(log, numbered("new", 20))
    with following(path, f"{log}{pattern}") as follower:
        follower.learns("</s>", 82)
        assert "gap" not in follower.messages
    assert counts(path, "old", "late", "unseen", "new", "</s>") == [50, 5, 7, 20, 82]


def test_lines_out_of_reach_are_reported_and_older_logs_left_alone(path, log):
    append(generation(log, 1), "ancient\n")
    append(log, numbered("old", 50))
    with following(path, log) as follower:
        follower.learns("old", 50)
    append(log, "lost\n")
    log.unlink()
    append(log, "new\n")
    with following(path, log) as follower:
        follower.says("after line 50")
        follower.learns("new")
    assert counts(path, "ancient", "</s>") == [0, 51]


@by_name_and_by_glob
def test_copy_and_truncate(path, log, pattern):
    append(log, numbered("old", 50))
    with following(path, f"{log}{pattern}") as follower:
        follower.learns("old", 50)
        # Unseen, and the file outgrows its old offset.
        follower.process.send_signal(signal.SIGSTOP)
        append(log, numbered("late", 5))
        shutil.copy(log, generation(log, 1))
        log.write_text(numbered("new", 200))
        follower.process.send_signal(signal.SIGCONT)
        follower.learns("</s>", 255)
        # Seen at each step, with a line that the copy lacks, and a writer that keeps its offset.
        generation(log, 1).rename(generation(log, 2))
        shutil.copy(log, generation(log, 1))
        append(log, "between\n")
        follower.learns("between")
        with open(log, "r+b") as file:
            file.truncate(0)
            file.seek(2 * MAX_LINE_BYTES)
            file.write(b"after the hole\n")
        follower.learns("hole")
        assert "gap" not in follower.messages
    assert counts(path, "old", "late", "new", "<s> after the hole", "</s>") == [50, 5, 200, 1, 257]


def test_new_files_that_begin_alike_or_are_no_text(path, log):
    banner = numbered("banner", 1000)
    with following(path, log.parent) as follower:
        follower.says("waiting")
        append(log.with_name("a.log"), banner + "one\n")
        follower.learns("one")
        append(log.with_name("b.bin"), bytes(range(256)) * 8)
        append(log.with_name("c.log"), banner + "two\n")
        follower.learns("two")
        follower.says("b.bin, line 1, is binary")
        log.with_name("a.log").write_text(banner + "three\n")  # the same inode
        follower.learns("three")
    assert counts(path, "banner", "</s>") == [3000, 3003]


def test_more_files_than_can_be_open(path, log):
    files = [log.with_name(f"{number}.log") for number in range(150)]
    for file in files:
        append(file, f"first {file.name}\n")
    with following(
        path, log.parent, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    ) as follower:
        follower.learns("first", 150)
        for file in files:
            append(file, "second\n")
        follower.learns("second", 150)
    assert counts(path, "</s>") == [300]


@pytest.mark.parametrize("from_pipe", [False, True])
def test_a_live_stream_goes_on_past_bad_records(path, log, from_pipe):
    content = b'{"text": "caf\xe9"}\n{"text": \n' + b"[" * 100_000 + b"\n" + b"x" * (MAX_LINE_BYTES + 1_000_000)
    content += b'\n{"other": 1}\n{"text": "last"}\n'
    append(log, content)
    with following(path, "-" if from_pipe else log, "--format", "jsonl") as follower:
        if from_pipe:
            follower.process.stdin.write(content)
        follower.learns("last")
        for report in (
            "1, is not utf-8",
            "2, is not one whole JSON",
            "3, is nested",
            "4, is longer",
            "5, has no field",
        ):
            assert f"line {report}" in follower.messages
    assert counts(path, "caf\ufffd", "</s>") == [1, 2]


def test_a_table_is_followed_past_an_open_quote_and_a_restart(path, log):
    table = log.with_name("chat.csv")
    append(table, 'Export\nid;text\n1;first\n2;"open\n3;third\n')
    with following(path, table) as follower:
        follower.learns("third")
        assert "line 4, is not CSV" in follower.messages
        append(table, '4;"two\n')
    append(table, 'lines"\n')
    with following(path, table) as follower:
        follower.learns("lines")
    assert counts(path, "<s> two lines </s>", "</s>") == [1, 3]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_quiet_pipe_is_committed_and_a_signal_ends_it(path, number):
    with Ingest(path) as ingest:
        ingest.process.stdin.write(b"one line\n")
        ingest.learns("one line")
        assert ingest.stop(number) == 128 + number
        assert "Traceback" not in ingest.messages


def test_a_named_pipe_outlasts_its_writers(path, log):
    os.mkfifo(log)
    with following(path, log) as follower:
        for count in (1, 2):
            log.write_text("hello\n")
            follower.learns("hello", count)


def test_two_followers_of_one_file_count_each_line_once(path, log):
    append(log, "first\n")
    with following(path, log) as one, following(path, log) as other:
        for count in range(1, 31):
            append(log, numbered("line", 10))
            one.learns("line", 10 * count)
        wait_until(lambda: "already learnt" in one.messages + other.messages or append(log, "\n"))
    assert counts(path, "</s>") == [301]


def test_rate_and_lag_in_a_terminal(path, log):
    append(log, "first\n")
    screen, terminal = pty.openpty()
    with following(path, log, stderr=terminal):
        shown = b""
        while b"behind" not in shown:
            shown += os.read(screen, 1000)
    assert b"lines/s, lag" in shown
    os.close(screen), os.close(terminal)


def test_a_wrong_field_stops_a_follower_at_its_start(path, log):
    append(log, "id,note\n1,hello\n")
    assert "its fields are 'id', 'note'" in failure("ingest", path, log, "--follow", "--format", "csv", "--field", "z")


def test_a_pipe_cannot_be_followed_beside_files(log):
    with pytest.raises(streamlm.UsageError, match="process of its own"):
        streamlm.Reader(["-", log], follow=True)


@pytest.mark.parametrize("codec", [gzip, bz2, lzma, zstd])
def test_a_compressed_pipe_is_read_as_it_comes_and_a_stop_loses_no_whole_line(codec):
    source, sink = os.pipe()
    stop, second = threading.Event(), codec.compress(b"two\nthree\nhalf a li")
    with open(source), open(sink, "wb", buffering=0) as pipe:
        blocks = filter(None, streamlm.Reader([f"/dev/fd/{source}"]).pipe_blocks(f"/dev/fd/{source}", stop))
        pipe.write(codec.compress(b"one\n") + second + second[:1])
        giving_up = threading.Timer(30, stop.set)
        giving_up.start()
        first = next(blocks)
        giving_up.cancel()
        assert not stop.is_set()
        stop.set()
        assert [*block.texts for block in (first, *blocks)] == ["one", "two", "three"]
