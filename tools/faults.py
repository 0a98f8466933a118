"""Kill a follower over and over, while its logs rotate and readers watch: `python -m tools.faults --help`.

Each line is `left N <words> right N`, so within one commit the markers and the statistics must agree. At the end the
model must be the one that learning all the lines at once gives.
"""

import gzip
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

import click
import numpy as np

import streamlm
import streamlm.cli

READERS = 4
WORDS_A_LINE = 8
TOKENS_A_LINE = WORDS_A_LINE + 5
BANNER = "left banner each generation of each log begins like this right banner\n"
PATIENCE_SECONDS = 240


@dataclass
class Outcome:
    lines: int = 0
    rotations: int = 0
    checks: int = 0
    kills_in_merges: int = 0
    faults: list[str] = field(default_factory=list)


class Log:
    """A program's log and its rotation. Each call of `act` does one small thing, so a kill can fall between any two."""

    def __init__(self, path: Path, copies: bool, chance: random.Random, numbers: Iterator[int]) -> None:
        self.path, self._copies, self._chance, self._numbers = path, copies, chance, numbers
        self.lines: list[str] = []
        self.rotations = 0
        self._write(path, [BANNER])
        self._acts = self._life()

    def act(self) -> bool:
        """Returns whether the log could be left like this."""
        return next(self._acts)

    def _new_lines(self) -> list[str]:
        lines = []
        for number in itertools.islice(self._numbers, self._chance.randint(1, 40)):
            words = (f"é{int(5000 ** self._chance.random())}" for _ in range(WORDS_A_LINE))
            lines.append(f"left {number} {' '.join(words)} right {number}\n")
        return lines

    def _write(self, path: Path, lines: list[str]) -> None:
        self.lines += lines
        _append(path, "".join(lines).encode())

    def _life(self) -> Iterator[bool]:
        while True:
            for _ in range(self._chance.randint(1, 60)):
                self.lines += (lines := self._new_lines())
                data = "".join(lines).encode()
                cut = self._chance.randrange(len(data))  # inside a line, and at times inside a character
                _append(self.path, data[:cut])
                yield False
                _append(self.path, data[cut:])
                yield True
            yield from self._rotate()

    def _rotate(self) -> Iterator[bool]:
        self.rotations += 1
        # The last few generations move up, as with logrotate. Older ones keep a number, so that none is out of reach.
        for number, later in ((3, self.rotations + 3), (2, 3), (1, 2)):
            for suffix in ("", ".gz"):
                if (older := Path(f"{self.path}.{number}{suffix}")).exists():
                    older.rename(f"{self.path}.{later}{suffix}")
        rotated = Path(f"{self.path}.1")
        yield False
        if self._copies:
            shutil.copyfile(self.path, rotated)
            self.path.write_bytes(b"")
        else:
            self.path.rename(rotated)
            yield False
            self._write(rotated, self._new_lines())
        self._write(self.path, [BANNER, *self._new_lines()])
        yield False
        if self._chance.random() < 0.5:
            packed = gzip.compress(rotated.read_bytes(), 1)
            for part in (packed[: len(packed) // 2], packed[len(packed) // 2 :]):
                _append(Path(f"{rotated}.gz"), part)
                yield False
            rotated.unlink()


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)


def _write_logs(logs: list[Log], chance: random.Random, done: threading.Event) -> None:
    while not done.wait(0.01):
        chance.choice(logs).act()
    for log in logs:
        while not log.act():
            pass


def _check_commits(model: streamlm.Model, parent: Connection) -> None:
    checks, before, fault = 0, 0, None
    try:
        while not (fault or parent.poll(0.01)):
            with model.snapshot() as frozen:
                stats = frozen.stats()
                seen = [frozen.count(ngram) for ngram in ("<s> left", "right", "</s>")]
            if seen != [stats.lines] * 3 or stats.tokens != stats.lines * TOKENS_A_LINE or stats.lines < before:
                fault = f"a reader saw {seen} in {stats.lines} lines of {stats.tokens} tokens, after {before} lines"
            checks, before = checks + 1, stats.lines
    except streamlm.Error as error:
        fault = f"a reader failed: {error}"
    parent.send((checks, fault))


def _follow(command: list[str], messages: Path) -> None:
    os.dup2(os.open(messages, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    sys.argv = command
    streamlm.cli.main()


def _wait_for_lines(model: streamlm.Model, lines: int, follower: BaseProcess) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while model.stats().lines < lines and follower.is_alive() and time.monotonic() < deadline:
        time.sleep(0.005)


def _differences(model: streamlm.Model, lines: list[str], folder: Path) -> Iterator[str]:
    with streamlm.open(folder / "unbroken.lm", write=True, order=model.order) as unbroken:
        unbroken.add(lines)
        ours, theirs = model.stats(), unbroken.stats()
        for name in ("lines", "tokens", "vocabulary", "ngrams", "discounts"):
            if getattr(ours, name) != getattr(theirs, name):
                yield f"{name}: {getattr(ours, name)}, and in an unbroken run {getattr(theirs, name)}"
        if not np.array_equal(model.score_many(lines), unbroken.score_many(lines)):
            yield "the lines' scores differ from an unbroken run's"


def run_faults(folder: Path, kills: int, seed: int) -> Outcome:
    """The seed fixes the text and the delays. Where in its work a kill finds the follower is up to the machine."""
    outcome, chance, numbers = Outcome(), random.Random(seed), itertools.count()
    (folder / "logs").mkdir()
    # A log that is followed by its name alone has its generations found beside it. A glob matches them all.
    kinds = {"renamed.log": "", "copied.log": "", "renamed-glob.log": "*", "copied-glob.log": "*"}
    logs = [Log(folder / "logs" / name, "copied" in name, random.Random(chance.random()), numbers) for name in kinds]
    command = ["streamlm", "ingest", str(folder / "model.lm"), "--follow"]
    command += [f"{log.path}{kinds[log.path.name]}" for log in logs]
    done = threading.Event()
    writing = threading.Thread(target=_write_logs, args=(logs, random.Random(chance.random()), done), daemon=True)
    with streamlm.open(folder / "model.lm", write=True) as model:
        # Or else most of the time would go on importing the compiler.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["streamlm.cli", "streamlm.ingest.bulk", "xopen"])
        pipes = [context.Pipe() for _ in range(READERS)]
        for _, child in pipes:
            context.Process(target=_check_commits, args=(model, child), daemon=True).start()
        for kill in range(kills + 1):
            follower = context.Process(target=_follow, args=(command, folder / "messages"), daemon=True)
            follower.start()
            if kill == 0:
                _wait_for_lines(model, len(logs), follower)
                writing.start()
            if kill == kills:
                done.set()
                writing.join()
                _wait_for_lines(model, sum(len(log.lines) for log in logs), follower)
                time.sleep(3)  # time to count something twice
            else:
                # Most kills wait until it is at work. The rest can find it starting, or finding its place.
                if chance.random() < 0.7:
                    _wait_for_lines(model, model.stats().lines + 1, follower)
                time.sleep(chance.uniform(0, 0.5))
            follower.kill()
            follower.join()
            if follower.exitcode != -signal.SIGKILL:
                outcome.faults.append(f"the follower ended by itself, with status {follower.exitcode}")
            outcome.kills_in_merges += any(draft.owner == follower.pid for draft in model._store.manifest().drafts)
        for parent, _ in pipes:
            parent.send("stop")
            checks, fault = parent.recv() if parent.poll(PATIENCE_SECONDS) else (0, "a reader died")
            outcome.checks += checks
            outcome.faults += filter(None, [fault])
        lines = [line for log in logs for line in log.lines]
        model._store.verify_values()
        outcome.faults += _differences(model, lines, folder)
    outcome.faults += [line for line in (folder / "messages").read_text().splitlines() if "gap in" in line]
    outcome.lines, outcome.rotations = len(lines), sum(log.rotations for log in logs)
    return outcome


@click.command()
@click.option("--kills", default=500, show_default=True)
@click.option("--seed", default=0, show_default=True)
def faults(kills: int, seed: int) -> None:
    """Kill a follower at random moments while logs rotate and four readers check each commit that they see."""
    folder = Path(tempfile.mkdtemp(prefix="streamlm-faults-"))
    outcome = run_faults(folder, kills, seed)
    print(f"{kills} kills ({outcome.kills_in_merges} in long merges), {outcome.rotations} rotations,", end=" ")
    print(f"{outcome.lines:,} lines, {outcome.checks:,} checks by readers")
    if outcome.faults:
        raise click.ClickException("\n".join([*outcome.faults, f"the logs and the model are kept in {folder}"]))
    print("The counts equal an unbroken run's.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    faults()
