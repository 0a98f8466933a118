"""Models written by released versions keep opening. `tools/fixture.py` made each archive; never change one."""

import json
import tarfile
from pathlib import Path

import pytest

import streamlm
from reference import Reference
from streamlm.store.manifest import FORMAT_VERSION
from support import assert_same

ARCHIVES = sorted(Path(__file__).with_name("released").iterdir())


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def folder(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_todays_format_is_among_them():
    assert f"format-{FORMAT_VERSION}.tar.xz" in [archive.name for archive in ARCHIVES]


def test_each_model_answers_as_it_did(folder):
    recorded = json.loads((folder / "answers.json").read_text())
    assert len(recorded["models"]) >= 4
    for name, answers in recorded["models"].items():
        with streamlm.open(folder / name) as model:
            model.check()
            assert model.stats().ngrams == answers["ngrams"]
            assert model.score_many(recorded["questions"]) == pytest.approx(answers["scores"], rel=1e-12)


def test_a_model_holds_all_its_text_and_goes_on_learning(folder):
    text = [*(folder / "text.txt").read_text(encoding="utf-8").splitlines(), "one more w1"]
    with streamlm.open(folder / "text.lm", write=True) as model:
        assert_same(model, Reference(text, 3))
        assert (model.checkpoint("queue"), model.ingest(folder / "text.txt").lines) == (7, 0)
        model.add("x28162 w1")
        model.compact()
        assert_same(model, Reference([*text, "x28162 w1"], 3), sample=200)


@pytest.mark.parametrize("name", ["lines.lm", "traces.lm"])
def test_watching_goes_on_without_a_new_warm_up(folder, name):
    with (folder / "jobs.log").open("a") as log:
        log.write("job-900 started in 1 ms\njob-900 exploded with a bang\n")
    with streamlm.open(folder / name, write=True) as model:
        assert [verdict.anomaly for verdict in model.watch(folder / "jobs.log")] == [True]
