import contextlib
import functools
import json
import os
import selectors
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

import streamlm
from running import append, following
from server.serving import AUTHORISED, Server, cause
from streamlm.server.limits import MAX_UNDER_WAY
from streamlm.store.turns import turn
from support import prose, rows, run

LINES = ["I want to go", "", "you want naïve <s> tea", *prose(3, seed=1)]
MANY = prose(5000, seed=2)


@pytest.mark.parametrize(
    ("route", "body", "arguments"),
    [
        ("score", {"lines": LINES}, []),
        ("score", {"lines": MANY, "smoothing": "katz"}, ["--smoothing", "katz"]),
        (
            "score",
            {"lines": LINES, "explain": True, "bos": False, "smoothing": "mle"},
            ["--explain", "--no-bos", "--smoothing", "mle"],
        ),
        ("perplexity", {"lines": LINES, "eos": False, "vocabulary_size": 9999}, ["--no-eos", "--vocabulary-size=9999"]),
        ("count", {"ngram": "want to"}, ["want to"]),
        ("prob", {"word": "go", "context": "want to"}, ["go", "--context", "want to"]),
        ("rank", {"lines": LINES}, LINES),
        ("predict", {"text": "I want", "k": 3, "prefix": "w1"}, ["I want", "-k", 3, "--prefix", "w1"]),
        ("generate", {"prompt": "I", "n": 3, "seed": 1, "max_tokens": 7}, ["I", "-n", 3, "--seed=1", "--max-tokens=7"]),
        ("vocab", {"top": 5}, ["--top", 5]),
        ("ngrams", {"context": "want to", "k": 2}, ["--context", "want to", "-k", 2]),
    ],
)
def test_the_answers_are_the_command_lines(reader, route, body, arguments):
    expected = rows(route, reader.path, *arguments, text="\n".join(body.get("lines", ())))
    assert expected
    assert reader.ask(route, **body) == expected


def test_stats_and_filter_are_the_command_lines(reader):
    assert [reader.http.get("/v1/stats").json()] == rows("stats", reader.path)
    kept = run("filter", reader.path, "--max-perplexity", 50, text="\n".join(LINES)).stdout.splitlines()
    assert 0 < len(kept) < len(LINES)
    assert reader.ask("filter", lines=LINES, max_perplexity=50) == [{"text": line} for line in kept]


def test_lines_can_stand_for_a_questions_own_text(reader):
    assert reader.ask("count", lines=["want to", ["<s>", "I"], "tea"]) == [{"count": 3}, {"count": 2}, {"count": 0}]
    assert reader.ask("predict", lines=["I want"]) == reader.ask("predict", text="I want")
    assert reader.ask("generate", lines=["you"], seed=1) == reader.ask("generate", prompt="you", seed=1)
    assert reader.ask("score", lines=[]) == []


def test_an_empty_model_is_refused_until_a_follower_commits(path, tmp_path):
    (log := tmp_path / "chat.log").touch()
    with following(path, log) as follower, Server(path) as server:
        for route, body in {"score": {"lines": ["tea"]}, "predict": {}, "generate": {}, "prob": {"word": "a"}}.items():
            assert "empty" in cause(server.http.post(f"/v1/{route}", json=body), 409)
        assert server.ask("vocab") == []
        for times in (1, 2):
            append(log, "green tea\n")
            follower.learns("green tea", times)
            assert server.ask("count", ngram="green tea") == [{"count": times}]
            assert server.ask("predict", text="green", k=1)[0]["word"] == "tea"
            assert server.http.get("/v1/stats").json()["lines"] == times


def test_a_retried_add_is_counted_once_whichever_worker_gets_it(writer):
    add = functools.partial(writer.ask, "add", AUTHORISED | {"Connection": "close"}, lines=["one more order"])
    assert writer.ask("checkpoint", AUTHORISED, name="orders") == [{"position": None}]
    with ThreadPoolExecutor(8) as pool:
        learnt = [row for (row,) in pool.map(lambda _: add(checkpoint=["orders", 7]), range(16))]
    assert (learnt.count({"lines": 1, "tokens": 4}), learnt.count({"lines": 0, "tokens": 0})) == (1, 15)
    assert writer.ask("checkpoint", AUTHORISED, name="orders") == [{"position": 7}]
    add(checkpoint=["orders", 8])
    add()
    assert writer.ask("count", ngram="more order") == [{"count": 3}]


def test_stuck_requests_hold_up_no_others_and_their_queue_is_bounded(writer):
    sent = 2 * MAX_UNDER_WAY + 1  # more than both workers take
    headers, body = AUTHORISED | {"Content-Type": "application/json"}, json.dumps({"lines": []})
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(contextlib.closing(HTTPConnection(*writer.address))) for _ in range(sent)]
        waiting = stack.enter_context(selectors.DefaultSelector())
        with turn(writer.path):  # no add can end meanwhile
            for connection in connections:
                connection.request("POST", "/v1/add", body, headers)
                waiting.register(connection.sock, selectors.EVENT_READ)
            assert waiting.select(240)
            assert len(writer.ask("score", lines=MANY)) == len(MANY)
            assert writer.ask("predict", text="I want", k=1)[0]["word"] == "to"
        responses = [connection.getresponse() for connection in connections]
        assert {response.status for response in responses} == {200, 429}
        refusal = next(response for response in responses if response.status == 429)
        assert b"retry" in refusal.read()
        assert refusal.headers["Retry-After"] == "1"


def _metrics(server):
    families = text_string_to_metric_families(server.http.get("/metrics", headers={"Connection": "close"}).text)
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value for each in families for sample in each.samples
    }


@pytest.mark.parametrize("name", ["reader", "writer"])
def test_metrics_count_the_requests_of_all_workers(request, name):
    server = request.getfixturevalue(name)
    key = "streamlm_request_duration_seconds_count", "/v1/rank", "200"
    before = _metrics(server).get(key, 0)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: server.ask("rank", {"Connection": "close"}, lines=["a"]), range(100)))
    assert {_metrics(server)[key] - before for _ in range(10)} == {100}

    server.http.get("/no/such/route")
    written = (data := server.path / "data.mdb").stat().st_mtime
    os.utime(data, (written - 3600, written - 3600))
    metrics = _metrics(server)
    assert metrics["streamlm_last_commit_age_seconds",] >= 3600
    assert metrics["streamlm_request_duration_seconds_count", "404", "other"] >= 1
    with streamlm.open(server.path) as model:
        stats = model.stats()
    assert (metrics["streamlm_lines",], metrics["streamlm_bytes",]) == (stats.lines, stats.bytes)
    assert metrics["streamlm_ngrams", "3"] == stats.ngrams[2]


def test_a_commit_resets_its_age(writer):
    os.utime(writer.path / "data.mdb", (0, 0))
    writer.ask("add", AUTHORISED, lines=["fresh"])
    assert _metrics(writer)["streamlm_last_commit_age_seconds",] < 3600


def test_head_is_answered_as_get_is(reader):
    for route in "/healthz", "/":
        head, whole = reader.http.head(route), reader.http.get(route)
        assert (head.status_code, head.content, int(head.headers["content-length"])) == (200, b"", len(whole.content))
