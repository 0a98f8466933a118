"""Commands that look after a model."""

import click

import streamlm
from streamlm.cli import options
from streamlm.cli.output import conclude, labelled, progress_bars, show
from streamlm.sizes import size_text


def _stats_text(stats: streamlm.Stats) -> str:
    rows = {
        "order": str(stats.order),
        "tokenizer": stats.tokenizer,
        "lines": f"{stats.lines:,}",
        "tokens": f"{stats.tokens:,}",
        "vocabulary": f"{stats.vocabulary:,}{' (closed)' if stats.closed_vocabulary else ''}",
        "file": size_text(stats.bytes),
        "counts": f"{size_text(stats.live_bytes)} in {stats.runs} run{'' if stats.runs == 1 else 's'}",
    }
    if stats.pruned:
        rows["pruned"] = f"n-grams seen fewer than {stats.pruned} times have been dropped"
    width = len(f"{max(stats.ngrams):,}")
    for order, (ngrams, discounts) in enumerate(zip(stats.ngrams, stats.discounts, strict=True), 1):
        taken = f"{discounts.one:.3f} {discounts.two:.3f} {discounts.more:.3f}"
        rows[f"{order}-grams"] = f"{ngrams:>{width},}  discounts {taken}{' (fallback)' if discounts.fallback else ''}"
    return labelled(rows)


@click.command()
@options.model
@options.json
def stats(path: str, as_json: bool) -> None:
    """Print what a model holds."""
    with streamlm.open(path) as model:
        show([model.stats()], as_json, _stats_text)


@click.command()
@options.model
@options.json
def compact(path: str, as_json: bool) -> None:
    """Make a model as small and as fast as it can be, and purge what it has forgotten. It stays in use meanwhile."""
    with streamlm.open(path, write=True, create=False) as model, progress_bars() as progress:
        before = model.stats().bytes
        model.compact(progress=progress)
        after = model.stats().bytes
    message = f"compacted; the file took {size_text(before)} and now takes {size_text(after)}"
    conclude(message, as_json, bytes_before=before, bytes=after)


@click.command()
@options.model
@click.argument("new", type=click.Path(readable=False))
@options.json
def backup(path: str, new: str, as_json: bool) -> None:
    """Copy a model into the folder NEW, without its free space. It stays in use meanwhile."""
    with streamlm.open(path) as model:
        model.backup(new)
    conclude(f"copied to {new}", as_json, model=click.format_filename(new))


@click.command()
@options.model
@options.json
def check(path: str, as_json: bool) -> None:
    """Verify a model's checksums, and that its counts add up. It stays in use meanwhile."""
    with streamlm.open(path) as model, progress_bars() as progress:
        model.check(progress=progress)
    conclude(f"{path} is sound", as_json, sound=True)
