"""What reading JSON Lines and CSV costs, beside the same text given plain."""

import csv
import functools
import json
import shutil
import subprocess
from pathlib import Path

import click
from xopen import xopen

from tools.benchmark.measuring import FILE, STREAMLM, alternate, header, row, scratch


def write_each_format(records: list[dict], field: str, folder: Path) -> None:
    lines = (" ".join(record[field].splitlines()) + "\n" for record in records)
    (folder / "plain.txt").write_text("".join(lines), encoding="utf-8")
    (folder / "records.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    with open(folder / "table.csv", "w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(records[0]))
        table.writeheader()
        table.writerows(records)


@click.command()
@click.argument("records", type=FILE)
@click.option("--field", default="text", show_default=True)
@click.option("--rounds", default=5)
def formats(records: Path, field: str, rounds: int) -> None:
    """Ingest RECORDS, a JSON Lines file that may be compressed, as it is and uncompressed in each format."""
    with scratch() as folder, xopen(records) as file:
        write_each_format(list(map(json.loads, file)), field, folder)
        learnt = {}

        def ingest(name: str, *arguments: object) -> None:
            shutil.rmtree(folder / "model.lm", ignore_errors=True)
            command = [*STREAMLM, "ingest", folder / "model.lm", *arguments, "--json"]
            learnt[name] = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["tokens"]

        sources = {
            "Plain text": [folder / "plain.txt"],
            "JSON Lines": [folder / "records.jsonl", "--field", field],
            "CSV": [folder / "table.csv", "--field", field],
            f"`{records.name}`": [records, "--field", field],
        }
        times = alternate({name: functools.partial(ingest, name, *each) for name, each in sources.items()}, rounds)
    header("Format", "Tokens learnt", "Time", "Share of plain text's speed")
    for name, time in times.items():
        row(name, f"{learnt[name]:,}", f"{time:.2f} s", f"{times['Plain text'] / time:.0%}")
