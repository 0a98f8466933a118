"""What is fixed when a model is created, so that text is cut the same way when learning and when asking."""

from typing import Any, TypedDict

import msgspec

from streamlm.errors import UsageError
from streamlm.limits import MAX_ORDER


class Settings(msgspec.Struct, frozen=True):
    order: int = 5
    tokenizer: str = "space"


class Options(TypedDict, total=False):
    """Settings as users give them. One that is left out, or None, takes the model's value or the default."""

    order: int | None
    tokenizer: str | None


def given(options: Options) -> dict[str, Any]:
    """The fields of `Settings` that the options set."""
    if unknown := set(options) - set(Options.__annotations__):
        raise UsageError(f"there is no option {min(unknown)!r}; use {', '.join(Options.__annotations__)}")
    order = options.get("order")
    if order is not None and not (type(order) is int and 1 <= order <= MAX_ORDER):
        raise UsageError(f"the order cannot be {order!r}; use a whole number from 1 to {MAX_ORDER}")
    return {name: value for name, value in options.items() if value is not None}


def check_agreement(stored: Settings, fields: dict[str, Any], path: object) -> None:
    for name, value in fields.items():
        if value != (fixed := getattr(stored, name)):
            raise UsageError(
                f"{path} was created with {name} {fixed}, not {value}; drop the option or use a new folder"
            )
