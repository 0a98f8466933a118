import contextlib
import socket
import subprocess
import sys

import pytest

from server.serving import AUTHORISED, TOKEN, cause
from streamlm.server import limits
from streamlm.server.access import Access, RefusedError

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"", "`lines`"),
        (b'{"lines": [', "truncated"),
        (b"lines=a", "malformed"),
        (b"null", "object"),
        (b'{"lines": "a"}', "$.lines"),
        (b'{"lines": [1]}', "$.lines[0]"),
        (b'{"lines": [[""]]}', "token"),
        (b'{"lines": ["\xff"]}', "UTF-8"),
        (b'{"lines": ["\\ud800 a"]}', "surrogate"),
        (b'{"lines": [], "smothing": "mle"}', "smothing"),
        (b'{"lines": ["a"], "smoothing": "best"}', "kneser-ney"),
        pytest.param(b'{"lines": ' + b"[" * 100_000, "$.lines[0][0]", id="nested"),
    ],
)
def test_a_malformed_body(reader, content, named):
    assert named in cause(reader.http.post("/v1/score", content=content, headers=JSON), 400)


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("score", {"lines": [""] * (limits.MAX_LINES + 1)}, str(limits.MAX_LINES)),
        ("score", {"lines": ["a" * (limits.MAX_EXPLAINED_CHARACTERS + 1)], "explain": True}, "250,000"),
        ("predict", {"k": limits.MAX_K + 1}, str(limits.MAX_K)),
        ("predict", {"k": 0}, "$.k"),
        ("predict", {"text": "a" * (limits.MAX_TEXT_CHARACTERS + 1)}, "$.text"),
        ("predict", {"text": "a", "lines": ["b"]}, "together"),
        ("generate", {"max_tokens": limits.MAX_GENERATED_TOKENS + 1}, "max_tokens"),
        ("generate", {"n": 100, "max_tokens": 1000}, "10,000"),
        ("generate", {"temperature": -1}, "temperature"),
        ("count", {"ngram": "a b c d"}, "1 to 3"),
        ("perplexity", {"lines": [" "]}, "blank"),
        ("prob", {"word": "a " * 5000}, "ask about one"),
    ],
)
def test_a_question_past_a_limit(reader, route, body, named):
    message = cause(reader.http.post(f"/v1/{route}", json=body), 400)
    assert named in message
    assert len(message) < 1000


def test_a_body_is_limited_whether_or_not_it_tells_its_size(reader):
    largest = b'{"lines": ["a"]}'.ljust(limits.MAX_BODY_BYTES)
    assert reader.http.post("/v1/score", content=largest, headers=JSON).status_code == 200
    for content in (largest + b" ", iter([largest, b" "])):
        assert "8 MiB" in cause(reader.http.post("/v1/score", content=content, headers=JSON), 413)


def test_a_head_is_limited_whether_or_not_it_ends(reader):
    assert "64 KiB" in cause(reader.http.get("/healthz", headers={"Padding": "a" * limits.MAX_HEAD_BYTES}), 431)
    with socket.create_connection(reader.address, timeout=240) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(b"GET /healthz HTTP/1.1\r\nPadding: " + b"a" * (2 << 20))
        assert connection.recv(4096).startswith(b"HTTP/1.1 400")


def test_a_client_that_leaves_midway_is_no_failure(reader):
    with socket.create_connection(reader.address) as connection:
        head = "POST /v1/score HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 99"
        connection.sendall(f"{head}\r\n\r\n{{".encode())
    assert reader.ask("count", ngram="want") == [{"count": 3}]
    assert 'status="500"' not in reader.http.get("/metrics").text


def test_a_wrong_route_method_or_media_type(reader):
    assert "route" in cause(reader.http.get("/v1/nothing"), 404)
    assert "method" in cause(reader.http.get("/v1/score"), 405)
    assert "Content-Type" in cause(reader.http.post("/v1/score", data={"lines": "a"}), 415)


@pytest.mark.parametrize("route", ["/", "/v1/stats", "/metrics"])
def test_other_sites_are_shut_out(reader, route):
    for host in ("other.test", "localhost.other.test", "other.test@localhost", "192.0.2.1", ""):
        assert "Host" in cause(reader.http.get(route, headers={"Host": host}), 403)
    for origin in ("http://other.test", "null", "http://127.0.0.1:1"):
        assert "Origin" in cause(reader.http.get(route, headers={"Origin": origin}), 403)
    for headers in ({"Origin": reader.url}, {"Host": "LocalHost:9000"}, {"Host": "[::1]:9000"}):
        response = reader.http.get(route, headers=headers)
        assert response.status_code == 200
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    linked = reader.http.get(route, headers={"Sec-Fetch-Site": "cross-site"})
    assert linked.status_code == (200 if route == "/" else 403)


def test_writes_must_be_switched_on_and_need_the_token(reader, writer, private):
    body = {"lines": ["unwanted"]}
    for server in (reader, private):
        assert "--write" in cause(server.http.post("/v1/add", json=body, headers=AUTHORISED), 403)
    for route in ("/v1/add", "/v1/add/", "/v1/checkpoint"):
        assert "Bearer" in cause(writer.http.post(route, json=body), 401)
    for wrong in (TOKEN[:-1], f"{TOKEN}x"):
        assert "wrong" in cause(
            writer.http.post("/v1/add", json=body, headers={"Authorization": f"Bearer {wrong}"}), 401
        )
    foreign = AUTHORISED | {"Origin": "http://other.test"}
    assert "Origin" in cause(writer.http.post("/v1/add", json=body, headers=foreign), 403)
    for server in (reader, writer, private):
        assert server.ask("count", AUTHORISED, ngram="unwanted") == [{"count": 0}]
        assert TOKEN not in server.messages


def test_a_private_server_tells_nothing_without_the_token(private):
    for route, methods in private.http.get("/openapi.json").json()["paths"].items():
        if route != "/healthz":
            assert "token" in cause(private.http.request(*methods, route, json={}), 401)
    assert private.ask("count", AUTHORISED | {"Host": "lm.test", "Origin": "https://lm.test"}, ngram="go")[0]["count"]


def test_beyond_loopback_reads_need_the_token_and_any_address_is_a_name():
    access = Access("0.0.0.0", "0.0.0.0", token=TOKEN, write=True, private=False, allow_hosts=())
    assert access.private
    access.check_site({b"host": b"192.0.2.1:8000"}, is_page=False)
    with pytest.raises(RefusedError, match="Host"):
        access.check_site({b"host": b"other.test:8000"}, is_page=False)


def test_schemathesis_finds_no_server_error_and_no_answer_that_is_not_described(writer, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{writer.url}/openapi.json", f"--checks={checks}"]
    options = ["--max-examples=25", "--seed=0", "--phases=fuzzing", f"--header=Authorization: Bearer {TOKEN}"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Tested: 15" in done.stdout
    assert 'status="5' not in writer.http.get("/metrics").text
