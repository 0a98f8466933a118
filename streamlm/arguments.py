"""Check what callers pass, so that a slip gets a `UsageError` that names it."""

import math
import os
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from streamlm.errors import UsageError


def _refuse(name: str, value: object, remedy: str) -> UsageError:
    return UsageError(f"{name.replace('_', '-')} cannot be {value!r:.60}; {remedy}")


def check_whole(least: int, *, optional: bool = False, **values: Any) -> None:
    for name, value in values.items():
        if not ((optional and value is None) or (isinstance(value, Integral) and int(value) >= least)):
            raise _refuse(name, value, f"use a whole number from {least} up")


def check_real(*, finite: bool = False, **values: Any) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and float(value) >= 0 and not (finite and math.isinf(value))):
            raise _refuse(name, value, "use a number from 0 up")


def check_kind(kind: Any, remedy: str, **values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, kind):
            raise _refuse(name, value, remedy)


def as_path(path: Any) -> Path:
    check_kind(str | bytes | os.PathLike, "give a str or a Path", path=path)
    return Path(os.fsdecode(path)).absolute()
