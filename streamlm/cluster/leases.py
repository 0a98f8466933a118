"""What a worker keeps open between one command's tasks. It is closed unless the client renews the lease."""

import threading
from collections.abc import Hashable
from typing import Any, Protocol

LEASE_SECONDS = 60.0


class Closable(Protocol):
    def close(self) -> None: ...


_lock = threading.RLock()
_kept: dict[str, dict[Hashable, Closable]] = {}
_timers: dict[str, threading.Timer] = {}


def renew(lease: str) -> None:
    with _lock:
        if lease in _timers:
            _timers[lease].cancel()
        timer = _timers[lease] = threading.Timer(LEASE_SECONDS, end, [lease])
        timer.daemon = True
        timer.start()


def end(lease: str) -> None:
    with _lock:
        if lease in _timers:
            _timers.pop(lease).cancel()
        kept = _kept.pop(lease, {})
    for thing in kept.values():
        thing.close()


def keep(lease: str, name: Hashable, thing: Closable) -> None:
    """Whatever had the name is let go unclosed, since another task may be using it."""
    with _lock:
        _kept.setdefault(lease, {})[name] = thing
        renew(lease)


def find(lease: str, name: Hashable) -> Any:
    with _lock:
        return _kept.get(lease, {}).get(name)


def take(lease: str, name: Hashable) -> Any:
    with _lock:
        return _kept.get(lease, {}).pop(name, None)
