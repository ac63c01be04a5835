"""Spells keywords as the command's options, as a pipeline file's keys are."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

# These take one list with commas. Any other option is repeated for each item.
LISTS = ("mean", "scale", "resize", "crop")


def arguments(options: Mapping[str, Any]) -> list[str]:
    """`for_` stands for `--for`, which Python keeps for itself."""
    keyed = ((key.rstrip("_").replace("_", "-"), value) for key, value in options.items())
    return [argument for key, value in keyed for argument in of_option(key, value)]


def of_option(key: str, value: Any) -> Iterator[str]:
    if value is None or value is False:
        return
    if value is True:
        yield f"--{key}"
    elif key == "profile":
        for number, profile in enumerate(value):
            yield f"--profile={number}"
            yield from arguments(profile)
    elif isinstance(value, Mapping):
        between, within = separators(key)
        yield from (f"--{key}={name}{between}{joined(item, within)}" for name, item in value.items())
    elif isinstance(value, (list, tuple)) and key not in LISTS:
        for item in value:
            yield from of_option(key, item)
    else:
        yield f"--{key}={joined(value, ',')}"


def separators(key: str) -> tuple[str, str]:
    """What comes after a name, and what between its numbers."""
    if key.endswith("shapes"):
        return ":", "x"
    return "=", {"dim": ":", "range": ".."}.get(key, ",")


def joined(value: Any, separator: str) -> str:
    if isinstance(value, (list, tuple)):
        return separator.join(map(str, value)) or "scalar"
    return os.fsdecode(value) if isinstance(value, (bytes, os.PathLike)) else str(value)
