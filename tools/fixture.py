"""Write models in today's format for `tests/store/test_released.py`. Run it once for each new format version."""

import json
import os
import random
import tarfile
import tempfile
from pathlib import Path

import streamlm
from streamlm.store.manifest import FORMAT_VERSION

TARGET = Path(__file__).resolve().parent.parent / f"tests/store/released/format-{FORMAT_VERSION}.tar.xz"
TWINS = "x28162", "x234197"  # the same hash


def write(name: str, lines: list[str]) -> str:
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return name


def make() -> None:
    """Between them the models have every kind of node and key."""
    chance = random.Random(0)
    text = [" ".join(f"w{int(900 ** chance.random())}" for _ in range(chance.randint(1, 12))) for _ in range(1500)]
    text += [f"{TWINS[1]} é {'long' * 70_000}"]
    with streamlm.open("text.lm", write=True, order=3) as model:
        model.add(TWINS[0])
        model.ingest(write("text.txt", text))
        model.forget(TWINS[0])
        model.compact()
        model.add("one more w1", checkpoint=("queue", 7))
    with streamlm.open("pruned.lm", write=True, order=3, tokenizer="words", vocab=["w1", "w2", "w3", "no"]) as model:
        model.ingest("text.txt")
        model.prune(3)
    events = [f"job-{job} {event} in {job % 7} ms" for job in range(300) for event in ("started", "ran", "ended")]
    for name, options in (("lines.lm", {"mask": ["job=job-\\d+"]}), ("traces.lm", {"trace": "job-\\d+"})):
        with streamlm.open(name, write=True, order=3, tokenizer="log", **options) as model:
            list(model.watch(write("jobs.log", events)))
    questions, answers = [*text[:20], *events[:3]], {}
    for path in sorted(Path().glob("*.lm")):
        with streamlm.open(path) as model:
            answers[path.name] = {"ngrams": model.stats().ngrams, "scores": model.score_many(questions).tolist()}
    Path("answers.json").write_text(json.dumps({"questions": questions, "models": answers}))


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    is_lock = member.name.endswith(("lock.mdb", ".lock"))
    return None if is_lock else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    TARGET.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(TARGET, "x:xz") as archive:
        os.chdir(folder)
        make()
        for name in sorted(os.listdir()):
            archive.add(name, filter=anonymous)
