"""The files, models and programs that the manual's examples take for granted."""

import json

from xopen import xopen

import streamlm
from support import prose

_TEXT = ["I want to go", "I want to stay", "the market fell", "the market rose", *prose(60)]
_CHAT = [
    *["Thanks for the help."] * 90,
    *["Thanks for your time"] * 60,
    *["Thanks for all that"] * 30,
    *["I am learning Java"] * 20,
    *["I am learning JavaScript"] * 10,
    *(f"cheap {rest}" for rest in [".", ".", ".", "and good", "and good", "but slow"] * 20),
]
_SSH = "Jan 31 09:32:20 gate sshd[24680]: pam_unix(sshd:{}): {}"
_STEPS = "queued", "built in 4 s", "tested in 9 s", "packed", "sent", "checked", "done"
_LOG = [f"2025-01-31 09:00:{number % 60:02} served request {number}" for number in range(120)]


def _records(texts):
    return [json.dumps({"text": text, "message": {"text": text}}) for text in texts]


def _job(number, steps=_STEPS):
    return [f"09:00:00 job-{number} {step}" for step in steps]


_FILES = {
    **dict.fromkeys(["train.txt", "test.txt", "today.txt", "2025.txt.gz", "2026.txt"], _TEXT),
    **dict.fromkeys(["articles/one.txt", "shared/crawl/one.txt"], _TEXT[1:]),
    "archive/2024/one.xz": _TEXT[2:],
    **dict.fromkeys(["export.jsonl", "export.jsonl.xz", "crawl.jsonl", "corpus/2025/one.jsonl.gz"], _records(_CHAT)),
    "var/log/chat.jsonl": _records(["CHEAP pillz v1agra kaufen sofort klicken"]),
    **dict.fromkeys(["var/log/app/app.log", "last-week/app.log", "access.log"], _LOG),
    **dict.fromkeys(["app.log", "incident.log"], ("2025-02-01 10:00:00 served nothing",)),
    "var/log/auth.log": [_SSH.format("auth", "check pass")] * 200
    + [_SSH.format("session", "session opened for user bo by (uid=0)")],
    "good-days.log": [line for number in range(80) for line in _job(number)],
    "jobs.log": _job(4711, _STEPS[:2] + _STEPS[3:]),
}
# The models that a page asks about without having made them.
_MODELS = {
    "questions.md": ["chat.lm", "news.lm", "wiki.lm"],
    "server.md": ["chat.lm"],
    "cluster.md": ["shared/wiki.lm"],
}
PROGRAMS = {"kcat": "cat export.jsonl"}
NAMES = {
    "streamlm": streamlm,
    "messages": ["Thanks for the help."],
    "read_queue": lambda after: [(1, ["one order"]), (2, ["another order"])],
}


def provide(folder, page):
    (folder / "var/lib/streamlm").mkdir(parents=True)
    for name, lines in _FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with xopen(folder / name, "w", threads=0) as file:
            file.writelines(f"{line}\n" for line in lines)
    for name in _MODELS.get(page.name, []):
        with streamlm.open(folder / name, write=True) as model:
            model.add(_TEXT)
