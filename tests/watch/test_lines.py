import json
import os
import pty
import random
import signal
import subprocess

import pytest

import streamlm
from reference import Reference
from streamlm.watch.lines import WARM_UP_LINES
from support import COMMAND, assert_same, failure, prose, rows, run

ODD = "2025-03-01 10:00:00 INFO user 7 logged in from moon"


def log_lines(count, seed=0):
    chance = random.Random(seed)
    messages = "user {} logged in from 10.0.0.{}", "GET /items/{} took {}ms", "cache holds {} of {} entries"
    return [
        f"2025-03-01 10:{number // 60 % 60:02}:{number % 60:02} INFO "
        + chance.choice(messages).format(chance.randrange(9999), chance.randrange(255))
        for number in range(count)
    ]


@pytest.fixture
def model(path):
    with streamlm.open(path, write=True, tokenizer="log") as model:
        yield model


def test_an_alert_names_the_word_and_what_was_expected(model, log):
    (alert,) = model.watch(log([*log_lines(500), ODD, *log_lines(50)]))
    assert (alert.text, alert.source, alert.line, alert.anomaly) == (ODD, str(log()), 501, True)
    assert (alert.word, ODD[slice(*alert.span)], alert.expected) == ("moon", "moon", ("<ip>",))
    assert alert.surprise >= alert.threshold


@pytest.mark.parametrize(
    ("line", "word", "marked"),
    [
        ("2025-03-01 10:00:00 INFO user 7 logged 10.1.1.1", "<ip>", "10.1.1.1"),
        ("2025-03-01 10:00:00 INFO user 7 logged", "</s>", ""),
        ("<s> 2025-03-01 10:00:00 INFO cache holds(x) 1 of 2 entries", "(", "("),
    ],
)
def test_the_marked_span_is_in_the_original_line(model, line, word, marked):
    (alert,) = model.watch([*log_lines(500), line])
    assert (alert.word, line[slice(*alert.span)]) == (word, marked)


def test_warm_up_raises_no_alerts_and_all_gives_every_line(model):
    lines = [*log_lines(WARM_UP_LINES - 10), ODD, "", *log_lines(50)]
    verdicts = list(model.watch(lines, all=True))
    assert [verdict.text for verdict in verdicts] == lines
    assert not any(verdict.anomaly for verdict in verdicts)
    assert verdicts[WARM_UP_LINES - 1].threshold is None
    assert verdicts[-1].threshold > verdicts[-1].surprise > 0


def test_it_learns_what_ingest_would_and_only_once(path, log):
    lines = prose(1500)
    with streamlm.open(path, write=True, order=3) as model:
        assert len(list(model.watch(log(lines[:1000]), all=True))) == 1000
        assert [verdict.line for verdict in model.watch(log(lines[1000:]), all=True)] == list(range(1001, 1501))
        assert model.ingest(log()).lines == 0
        assert_same(model, Reference(lines, 3), sample=200)


def test_a_line_is_scored_as_if_those_before_it_were_committed(tmp_path):
    lines = prose(14)
    with (
        streamlm.open(tmp_path / "a.lm", write=True) as at_once,
        streamlm.open(tmp_path / "b.lm", write=True) as one_by_one,
    ):
        expected = [verdict.surprise for line in lines for verdict in one_by_one.watch([line], all=True)]
        assert [verdict.surprise for verdict in at_once.watch(lines, all=True)] == pytest.approx(expected)


def test_few_lines_of_a_noisy_stream_are_flagged(path):
    with streamlm.open(path, write=True) as model:
        alerts = [alert.text for alert in model.watch([*prose(3000), "zebra quartz jumps nimbly"])]
    assert len(alerts) < 60
    assert alerts[-1] == "zebra quartz jumps nimbly"


def test_the_threshold_survives_a_restart(tmp_path):
    lines, thresholds = prose(600), []
    for name, reopen in (("a.lm", False), ("b.lm", True)):
        model = streamlm.open(tmp_path / name, write=True)
        list(model.watch(lines))
        if reopen:
            model.close()
            model = streamlm.open(tmp_path / name, write=True)
        with model:
            thresholds.append(next(model.watch(["w1"], all=True)).threshold)
    with streamlm.open(tmp_path / "c.lm", write=True) as unwatched:
        unwatched.add(lines)
        assert thresholds[0] == thresholds[1] > next(unwatched.watch(["w1"], all=True)).threshold


def test_a_burst_with_variations_is_reported_a_few_times(model):
    chance = random.Random(0)
    burst = [f"2025-03-01 10:00:00 ERROR no disk for {''.join(chance.choices('ghijklmn', k=6))}" for _ in range(1000)]
    alerts = list(model.watch([*log_lines(5000), *burst]))
    assert alerts[0].text == burst[0]
    assert len(alerts) <= len(burst) / 100


def test_without_learning_repeats_are_muted_and_nothing_changes(model, path, log):
    model.add(log_lines(500))
    stored = (path / "data.mdb").read_bytes()
    with streamlm.open(path) as reader:
        assert [alert.repeats for alert in reader.watch(log([ODD] * 1000), learn=False)] == [0, 99]
        verdicts = list(reader.watch(log(), learn=False, all=True))
    assert sum(verdict.anomaly for verdict in verdicts) == 1000
    assert sum(verdict.muted for verdict in verdicts) == 998
    assert (path / "data.mdb").read_bytes() == stored


def test_a_given_threshold_replaces_its_own(model):
    verdicts = list(model.watch(log_lines(60), all=True, threshold=2.0))[1:]
    assert [verdict.anomaly for verdict in verdicts] == [verdict.surprise >= 2 for verdict in verdicts]
    assert {verdict.anomaly for verdict in verdicts} == {True, False}


def test_an_alert_that_was_not_taken_in_full_comes_again(model, log):
    log([*log_lines(500), ODD])
    alerts = model.watch(log())
    assert next(alerts).text == ODD
    alerts.close()
    assert [alert.text for alert in model.watch(log())] == [ODD]
    assert (list(model.watch(log())), model.stats().lines) == ([], 501)


def test_a_killed_follower_drops_no_alert_and_learns_each_line_once(path, log):
    command = [*COMMAND, "watch", path, log(), "--tokenizer", "log", "--follow", "--json"]
    odd, seen = [f"{word} {word}s {word}ing" for word in ("alpha", "beta", "gamma")], set()
    for number, (line, how) in enumerate(zip(odd, (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM), strict=True)):
        log([*log_lines(400, number), line])
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            while line not in seen:
                seen.add(json.loads(process.stdout.readline())["text"])
            process.send_signal(how)
    assert (process.returncode, seen) == (0, set(odd))
    with streamlm.open(path) as model:
        assert (model.stats().lines, [model.count(line) for line in odd]) == (1203, [1, 1, 1])


def test_control_characters_reach_neither_a_terminal_nor_json(model, path, log):
    model.add(log_lines(500))
    hostile = "\x1b]0;title\x07 \x9b2J \x1b[2Jgone\x7f\x08"
    arguments = "watch", path, log([hostile]), "--no-learn"
    reading, terminal = pty.openpty()
    subprocess.run([*COMMAND, *arguments], stdout=terminal, check=True, env={**os.environ, "NO_COLOR": ""})
    shown, as_json = os.read(reading, 4096).decode(), run(*arguments, "--json").stdout
    os.close(reading)
    os.close(terminal)
    assert "\x1b[7m" in shown
    assert "\\x1b[2Jgone" in shown
    assert not any(sequence in shown + as_json for sequence in ("\x1b]", "\x07", "\x9b", "\x1b[2J", "\x7f", "\x08"))
    assert json.loads(as_json)["text"] == hostile


def test_the_command_marks_the_word_and_reads_a_pipe(path):
    text = "\n".join([*log_lines(300), ODD])
    first, second = run("watch", path, "--tokenizer", "log", text=text).stdout.splitlines()
    assert first.endswith("logged in from »moon«")
    assert second.strip() == 'standard input:301: expected "<ip>"'
    (row,) = rows("watch", path, "--all", text=log_lines(1)[0])
    assert (row["text"], row["anomaly"]) == (log_lines(1)[0], False)


def test_what_cannot_work_is_refused(model, path):
    assert "no model" in failure("watch", path.with_name("absent.lm"), "--no-learn")
    with pytest.raises(streamlm.Error, match="empty"):
        list(model.watch(["a line"], learn=False))
    with pytest.raises(streamlm.Error, match="threshold cannot be nan"):
        model.watch(["a line"], threshold=float("nan"))
    with streamlm.open(path) as reader, pytest.raises(streamlm.Error, match="write=True"):
        reader.watch(["a line"])
