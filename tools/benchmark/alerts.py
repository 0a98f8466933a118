"""What `watch` flags in real logs: how much, whether it finds a foreign line, and whether it finds known faults."""

import random
from pathlib import Path

import click

import streamlm
from streamlm.settings import Settings
from streamlm.text.tokenizers import Tokenizer
from streamlm.watch.results import LineVerdict
from tools.benchmark.measuring import FILE, header, read_lines, row, scratch

NEAR_THE_END = 200


def watched(lines: list[str], tokenizer: str) -> list[LineVerdict]:
    with scratch() as folder, streamlm.open(folder / "model.lm", write=True, tokenizer=tokenizer) as model:
        return list(model.watch(lines, all=True))


def first_appearances(lines: list[str], labels: Path) -> list[int]:
    """Labelled lines are of one kind if the `log` tokenizer leaves the same of them."""
    tokenizer, first = Tokenizer(Settings(tokenizer="log")), {}
    for index, (line, label) in enumerate(zip(lines, read_lines(labels), strict=True)):
        if label == "1":
            first.setdefault(tokenizer.line(line), index)
    return list(first.values())


@click.command()
@click.argument("logs", type=FILE, nargs=-1, required=True)
@click.option("--tokenizer", default="log")
@click.option("--plants", default=20, help="How many times a line of another log is planted in each.")
def alerts(logs: tuple[Path, ...], tokenizer: str, plants: int) -> None:
    """Watch each of two or more LOGS from an empty model. NAME.labels beside NAME.log has 1 for each fault."""
    texts = {log: [line for block in streamlm.Reader([log]).blocks() for line in block] for log in logs}
    chance = random.Random(0)
    header("Log", "Flagged after warm-up", "Planted lines found", "Kinds of fault flagged at first sight")
    for log, lines in texts.items():
        verdicts, found, faults = watched(lines, tokenizer), 0, ""
        for _ in range(plants):
            foreign = chance.choice(texts[chance.choice([other for other in logs if other != log])])
            place = len(lines) - chance.randrange(NEAR_THE_END)
            found += watched([*lines[:place], foreign, *lines[place:]], tokenizer)[place].anomaly
        if log.with_suffix(".labels").exists():
            firsts = first_appearances(lines, log.with_suffix(".labels"))
            faults = f"{sum(verdicts[index].anomaly for index in firsts)} of {len(firsts)}"
        flags = [verdict.anomaly for verdict in verdicts if verdict.threshold is not None]
        row(log.name, f"{sum(flags) / len(flags):.2%}", f"{found} of {plants}", faults)
