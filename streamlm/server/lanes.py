"""Where a request runs, so that a slow one does not hold up the others."""

import asyncio
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from streamlm.server import bodies
from streamlm.server.access import RefusedError
from streamlm.server.limits import MAX_UNDER_WAY, THREADS
from streamlm.smoothing import Kind, parse

# This much takes about as long to score as a hop to a thread and back.
_QUICK_BYTES = 2048


@functools.lru_cache(64)
def _is_direct(smoothing: str, order: int) -> bool:
    """Katz may have to go through all of a context's followers."""
    return parse(smoothing, order).kind != Kind.KATZ


def is_quick(body: bodies.Body, size: int, order: int) -> bool:
    """Whether a question is one look at the model, whose work is bounded by its few bytes whatever the model's size."""
    if size > _QUICK_BYTES:
        return False
    if isinstance(body, bodies.Score | bodies.Prob | bodies.Rank | bodies.Perplexity | bodies.Filter):
        return _is_direct(body.smoothing, order)
    return isinstance(body, bodies.Count) and not body.lines


class Lane:
    """One route's own threads. A flood of slow requests fills only its own lane."""

    def __init__(self, route: str) -> None:
        self._route, self._under_way = route, 0
        self._threads = ThreadPoolExecutor(THREADS)

    async def run[Result](self, job: Callable[..., Result], *arguments: Any) -> Result:
        if self._under_way >= MAX_UNDER_WAY:
            raise RefusedError(429, f"{MAX_UNDER_WAY} requests to {self._route} are under way; retry in a moment")
        self._under_way += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, job, *arguments)
        finally:
            self._under_way -= 1

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
