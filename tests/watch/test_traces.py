import json
import random
import signal
import subprocess
import threading
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamlm
from running import wait_until
from streamlm.store.values import state_key
from streamlm.watch import open_traces, shapes
from streamlm.watch.open_traces import OpenTraces
from streamlm.watch.shapes import Shapes, StoredShapes, shape_of
from support import COMMAND, rows, run

KEY = r"job-\d+"
USUAL = ["queued", "fetched", "built", "tested", "shipped"]


def steps(chance):
    """A job retries its fetch a few times, and packs and signs in either order."""
    retries = ["retried"] * chance.choice([0, 0, 1, 2, 3])
    return ["queued", *retries, "fetched", "built", *chance.sample(["packed", "signed"], 2), "tested", "shipped"]


def log_of(jobs, first=0):
    """The jobs' lines, interleaved."""
    chance = random.Random(first)
    timed = [
        (number + place * 3 + chance.random(), f"12:00:{place:02} job-{number} {step} in {chance.randrange(999)}ms")
        for number, job in enumerate(jobs, first)
        for place, step in enumerate(job)
    ]
    return [line for _, line in sorted(timed)]


def normal_jobs(count, seed=0):
    chance = random.Random(seed)
    return [steps(chance) for _ in range(count)]


def event(step):
    return f"<time> <num> {step} in <num>"


@pytest.fixture
def model(path):
    with streamlm.open(path, write=True, tokenizer="log", trace=KEY) as model:
        yield model


@pytest.mark.parametrize(
    ("job", "missing", "extra", "out_of_order"),
    [
        ("queued fetched built packed signed shipped", ["tested"], [], None),
        ("queued fetched built packed signed tested", ["shipped"], [], None),
        ("queued fetched built packed signed tested tested shipped", [], ["tested"], None),
        ("queued fetched built crashed packed signed tested shipped", [], ["crashed"], None),
        ("queued fetched built packed signed shipped tested", [], [], {"shipped", "tested", "</s>"}),
        ("queued built fetched packed signed tested shipped", [], [], {"built", "fetched"}),
    ],
)
def test_a_faulty_trace_is_flagged_with_its_fault(model, log, job, missing, extra, out_of_order):
    model.ingest(log(log_of(normal_jobs(300))))
    (alert,) = model.watch(log_of([*normal_jobs(50, 1), job.split()]), learn=False)
    assert (alert.key, alert.events) == ("job-50", len(job.split()))
    assert (alert.missing, alert.extra) == (Counter(map(event, missing)), Counter(map(event, extra)))
    assert alert.out_of_order in (map(event, out_of_order) if out_of_order else [None])


def test_a_trace_is_the_sequence_and_an_event_the_token(model):
    learnt = model.add([*log_of([USUAL, USUAL[:2]]), "no key here", "12:00:00 job-0 joined job-1"])
    assert (learnt.lines, learnt.tokens) == (2, 11)
    assert model.count([event("queued"), event("fetched")]) == model.count("09:09:09 job-9 queued in 1ms") == 2
    model.add([[event("queued"), event("built")]])
    assert model.count(["<s>", event("queued"), event("built"), "</s>"]) == 1


def test_a_named_group_is_the_key(path):
    with streamlm.open(path, write=True, trace=r"(id|to)=(?P<key>\w+)") as model:
        verdicts = model.watch(["ask id=ann", "ask id=bo", "reply to=ann"], all=True)
        assert {verdict.key: verdict.events for verdict in verdicts} == {"ann": 2, "bo": 1}
        assert model.count(["ask <key>", "reply <key>"]) == 1


def test_a_burst_of_one_fault_is_muted(model):
    model.add(log_of(normal_jobs(300)))
    assert len(list(model.watch(log_of([USUAL[:2]] * 1000), learn=False))) == 21


def test_the_commands_learn_and_watch_traces(path, log):
    (learnt,) = rows("ingest", path, log(log_of(normal_jobs(200))), "--tokenizer", "log", "--trace", KEY)
    assert learnt["lines"] == 200
    done = run("watch", path, text="\n".join(["stray", *log_of([normal_jobs(1)[0][:-1]], 7)]))
    assert [line.strip() for line in done.stdout.splitlines()][1:] == [f"missing: {event('shipped')}"]
    assert "job-7 (" in done.stdout
    assert "no match of --trace were left out: 1" in done.stderr


def test_open_traces_survive_a_kill_and_end_when_idle(model, path, log):
    command = [*COMMAND, "watch", path, log(), "--follow", "--all", "--json"]
    lines = log_of([USUAL] * 3)
    log(lines[:7])
    with subprocess.Popen(command) as process:
        wait_until(lambda: model._store.get(state_key("open traces")))
        with pytest.raises(streamlm.Error, match="another process is learning traces"):
            model.ingest(log())
        process.kill()
    log(lines[7:])
    with subprocess.Popen([*command, "--idle", "1"], stdout=subprocess.PIPE) as process:
        verdicts = [json.loads(process.stdout.readline()) for _ in range(3)]
        process.send_signal(signal.SIGTERM)
    assert {verdict["key"]: verdict["events"] for verdict in verdicts} == {"job-0": 5, "job-1": 5, "job-2": 5}
    model.ingest(log())
    assert (model.stats().lines, model.count(list(map(event, USUAL)))) == (3, 3)


def test_a_stop_leaves_traces_open(model, log):
    lines, stop = log_of([USUAL] * 3), threading.Event()
    model.ingest(log(lines[:7]), follow=True, stop=stop, pace=lambda _: stop.set())
    assert model.stats().lines == 0
    assert model.ingest(log(lines[7:])).tokens == 18


def test_past_the_bound_the_longest_idle_trace_ends(monkeypatch):
    monkeypatch.setattr(open_traces, "MAX_OPEN_TRACES", 2)
    traces = OpenTraces(r"\w")
    traces.add("abac", [b"1", b"2", b"3", b"4"])
    assert [(trace.key, trace.events) for trace in traces.take(1000)] == [("b", [b"2"])]


@given(st.lists(st.tuples(st.text("abcd", max_size=4), st.booleans(), st.integers(0, 200), st.booleans())))
def test_the_journal_loses_and_repeats_no_event(commits):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(open_traces, "_MOST_PAGES", 3)
        stored, taken, expected = {}, [], []
        traces = OpenTraces(r"\w", stored.get)
        for keys, end, room, restart in commits:
            events = [b"%s%03d" % (key.encode(), len(expected) + place) for place, key in enumerate(keys)]
            traces.add(keys, events)
            expected += events
            if end:
                traces.end_idle(0)
            taken += traces.take(room)
            stored.update(traces.changes())
            traces = OpenTraces(r"\w", stored.get) if restart else traces
        traces.end_idle(0)
        taken += traces.take(float("inf"))
        stored.update(traces.changes())
    assert sorted(event for trace in taken for event in trace.events) == sorted(expected)
    assert all(trace.events == sorted(trace.events) for trace in taken)
    assert [value for value in stored.values() if value] in ([], [b"0"])


def test_a_count_that_varies_costs_less_to_change_than_one_that_never_did():
    known = Shapes(StoredShapes())
    for job in normal_jobs(300):
        known.learn(shape_of(step.encode() for step in job))
    usual = [step.encode() for step in (*USUAL, "packed", "signed")]
    surprises = [known.explain(shape_of(usual + more))[0] for more in ([], [b"retried"] * 4, [b"built"], [b"new"])]
    assert surprises == sorted(set(surprises))
    assert Shapes(known.stored()).explain(shape_of([*usual, b"built"])) == (surprises[2], shape_of(usual))


def test_shapes_are_bounded_and_the_common_ones_stay(monkeypatch):
    monkeypatch.setattr(shapes, "_MOST_ENTRIES", 40)
    known, common = Shapes(StoredShapes()), shape_of([b"a", b"b"])
    for number in range(300):
        known.learn(common)
        known.learn(shape_of([b"a", b"%d" % number]))
    assert len(known.stored().events) <= 22
    assert known.explain(common) == (pytest.approx(0, abs=0.05), common)
