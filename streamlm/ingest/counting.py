"""Count text the way that a model's settings ask."""

import functools
from collections.abc import Callable

from streamlm.store.store import Store
from streamlm.trie.count import Batch, count_batch


def counter_for(store: Store) -> Callable[[bytes], Batch]:
    return functools.partial(count_batch, order=store.manifest().settings.order)
