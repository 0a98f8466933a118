"""What is fixed when a model is created, so that text is cut the same way when learning and when asking."""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypedDict

import msgspec

from streamlm.errors import UsageError
from streamlm.limits import MAX_ORDER


class Settings(msgspec.Struct, frozen=True):
    order: int = 5
    tokenizer: str = "space"
    mask: tuple[str, ...] = ()  # each is NAME=REGEX
    trace: str | None = None  # lines that share a match of this are the events of one sequence


class Options(TypedDict, total=False):
    """Settings as users give them. One that is left out, or None, takes the model's value or the default."""

    order: int | None
    tokenizer: str | None
    mask: str | Sequence[str] | Mapping[str, str] | None
    trace: str | None


def _check_pattern(pattern: object, option: str) -> None:
    if not isinstance(pattern, str):
        raise UsageError(f"the {option} cannot be {pattern!r}; give a regular expression as a str")
    try:
        matches_nothing = re.match(pattern, "")
    except (re.error, OverflowError) as error:
        raise UsageError(f"the {option} {pattern!r} is no regular expression: {error}; use Python's syntax") from None
    if matches_nothing:
        raise UsageError(f"the {option} {pattern!r} matches empty text; make it need at least one character")


def _masks(masks: Any) -> tuple[str, ...]:
    if isinstance(masks, Mapping):
        masks = [f"{name}={pattern}" for name, pattern in masks.items()]
    listed = tuple(masks) if isinstance(masks, list | tuple) else (masks,)
    for mask in listed:
        if not (isinstance(mask, str) and re.match(r"(?!(s|unk|UNK)=)[\w-]+=", mask)):
            raise UsageError(f"the mask cannot be {mask!r}; use NAME=REGEX, with any word but s or unk as NAME")
        _check_pattern(mask.partition("=")[2], "mask")
    return listed


def given(options: Options) -> dict[str, Any]:
    """The fields of `Settings` that the options set."""
    if unknown := set(options) - set(Options.__annotations__):
        raise UsageError(f"there is no option {min(unknown)!r}; use {', '.join(Options.__annotations__)}")
    order = options.get("order")
    if order is not None and not (
        isinstance(order, Integral) and not isinstance(order, bool) and 1 <= order <= MAX_ORDER
    ):
        raise UsageError(f"the order cannot be {order!r}; use a whole number from 1 to {MAX_ORDER}")
    fields = {name: value for name, value in options.items() if value is not None}
    if order is not None:
        fields["order"] = int(order)
    if masks := _masks(fields.pop("mask", ())):
        fields["mask"] = masks
    if "trace" in fields:
        _check_pattern(fields["trace"], "trace")
    return fields


def _shown(value: object) -> object:
    return (" ".join(value) if isinstance(value, tuple) else value) or "none"


def check_agreement(stored: Settings, fields: dict[str, Any], path: object) -> None:
    for name, value in fields.items():
        if value != (fixed := getattr(stored, name)):
            raise UsageError(
                f"{path} was created with {name} {_shown(fixed)}, not {_shown(value)}; "
                "drop the option or use a new folder"
            )


def check_alike(ours: Settings, path: object, theirs: Settings, their_path: object) -> None:
    for name in Settings.__struct_fields__:
        if (our := getattr(ours, name)) != (their := getattr(theirs, name)):
            raise UsageError(
                f"{their_path} has {name} {_shown(their)}, and {path} has {_shown(our)}; merge only models made alike"
            )
