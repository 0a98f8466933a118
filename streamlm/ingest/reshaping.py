"""Changes to a whole model, each made in one commit: taking text out, pruning, and adding other models."""

from collections.abc import Iterable, Sequence

from streamlm.errors import InputError, UsageError
from streamlm.ingest.counting import batch_share, counter_for, gathered, negated
from streamlm.ingest.spool import Spool
from streamlm.ingest.staging import staged
from streamlm.ingest.windows import Read, check_source
from streamlm.progress import Progress
from streamlm.results import Learnt
from streamlm.store.store import Store


def forget(store: Store, texts: Iterable[bytes], progress: Progress | None) -> Learnt:
    """Take out blocks of tokenized lines."""
    # All is read first, because other writers would have to wait for a slow source.
    spool = Spool[bytes](store.folder)
    for text in texts:
        spool.append(text)
    with staged(store) as stage:
        before = stage.manifest
        if before.pruned:
            raise UsageError("a pruned model no longer has the counts to take text out of; forget before pruning")
        count, groups = counter_for(store), gathered(spool, lambda text: batch_share(text, before.settings.order))
        stage.add(negated(count(b"".join(group))) for group in groups)
        after = stage.manifest
        if after.tokens and not after.lines:
            raise InputError("the text has as many lines as the model but fewer words; give only text that it learnt")
        if after.tokens != before.tokens:
            stage.rewrite(1, progress)
    return Learnt(before.lines - after.lines, before.tokens - after.tokens)


def prune(store: Store, min_count: int, progress: Progress | None) -> int:
    """Returns how many n-grams were dropped."""
    with staged(store) as stage:
        if min_count > 1 and stage.manifest.lines and stage.manifest.settings.order > 1:
            stage.rewrite(min_count, progress)
        return sum(stage.manifest.ngrams) - sum(store.manifest().ngrams)


def merge(store: Store, others: Sequence[Read], progress: Progress | None) -> Learnt:
    """`others` read snapshots of models with the store's settings."""
    for other in others:
        other(check_source)
    with staged(store) as stage:
        for other in others[:-1]:
            stage.add_model(other, progress)
        if others:
            stage.publish_with(others[-1], progress)
    added = (other(lambda view: Learnt(view.manifest.lines, view.manifest.tokens)) for other in others)
    return sum(added, Learnt())
