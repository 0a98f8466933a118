import os
import subprocess

import pytest

import streamlm
from support import prose, python

PAGE = os.sysconf("SC_PAGE_SIZE")
VERIFY = """
import os, sys, streamlm
content = open(sys.argv[1] + "/data.mdb", "rb").read()
for start in range(0, len(content), page := int(sys.argv[2])):
    with open(sys.argv[1] + "/data.mdb", "wb") as file:
        file.write(content[:start] + bytes(page) + content[start + page :])
    try:
        with streamlm.open(sys.argv[1]) as model:
            model._store.verify_values()
    except streamlm.StoreError as error:
        print("refused")
    else:
        print("passed" if any(content[start : start + page]) else "refused")
"""


def test_any_zeroed_page_gives_a_message(path, tmp_path):
    with streamlm.open(path, write=True) as model:
        model.add(prose(3000))
        model._store.commit(model._store.manifest(), [(b"spare %d" % n, bytes(200)) for n in range(100)])
        (tmp_path / "copy.lm").mkdir()
        model._store._environment.copy(str(tmp_path / "copy.lm"), compact=True)  # in which no page is free
    verifier = python(VERIFY, tmp_path / "copy.lm", PAGE, stdout=subprocess.PIPE)
    assert set(verifier.communicate()[0].split()) == {"refused"}
    assert verifier.returncode == 0


def test_a_changed_byte_fails_its_checksum(path):
    with streamlm.open(path, write=True) as model:
        model.add([*prose(3000), "needle"])
        model._store.commit(model._store.manifest(), [(b"spare", b"haystack")])
    (path / "data.mdb").write_bytes((path / "data.mdb").read_bytes().replace(b"haystack", b"hayStack"))
    with streamlm.open(path) as model, pytest.raises(streamlm.DamagedError, match="checksum"):
        model._store.verify_values()


def test_a_busy_writer_causes_no_false_alarm(chat, path):
    code = "import sys, streamlm\nm = streamlm.open(sys.argv[1], write=True)\n"
    writer = python(code + "for n in range(150): m.add(f'{n} {i}' for i in range(500))", path)
    while writer.poll() is None:
        chat._store.verify_values()
    assert chat.stats().lines == 3 + 150 * 500
