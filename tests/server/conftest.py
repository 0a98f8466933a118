import pytest

import streamlm
from server.serving import TOKEN, Server
from support import prose

CHAT = ["I want to go", "I want to stay", "you want to go home", "<img/src=x/onerror=alert(1)> <b>bold</b> &amp;"]


def _model(factory, lines):
    path = factory.mktemp("served") / "test.lm"
    with streamlm.open(path, write=True, order=3) as model:
        model.add(lines)
    return path


@pytest.fixture(scope="session")
def reader(tmp_path_factory):
    """A server with the default options, whose model stays as it is."""
    with Server(_model(tmp_path_factory, [*CHAT, *prose(300)])) as server:
        yield server


@pytest.fixture(scope="session")
def writer(tmp_path_factory):
    with Server(_model(tmp_path_factory, CHAT), "--write", "--workers", 2, token=TOKEN) as server:
        yield server


@pytest.fixture(scope="session")
def private(tmp_path_factory):
    path = _model(tmp_path_factory, CHAT)
    (token_file := path.with_name("token")).write_text(f"{TOKEN}\n")
    with Server(path, "--token-file", token_file, "--allow-host", "lm.test") as server:
        yield server
