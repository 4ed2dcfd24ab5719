"""From keywords to a command's options. The native code lists them, so every flag is a keyword."""

from __future__ import annotations

import difflib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from layerscope import _core

# Fields whose flags are spelled otherwise.
_KEYWORDS = {"dims": "dim"}
# Groups whose name begins their members' flags, as in --left-type.
_PREFIXES = {"left": "left_", "right": "right_"}


def _places(options: dict[str, Any], prefix: str = "") -> dict[str, tuple[dict[str, Any], str]]:
    """For each keyword, the object and the member that it sets."""
    places: dict[str, tuple[dict[str, Any], str]] = {}
    for name, value in options.items():
        if isinstance(value, dict):
            places |= _places(value, _PREFIXES.get(name, ""))
        else:
            places[prefix + _KEYWORDS.get(name, name)] = (options, name)
    return places


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return [f"{key}={_plain(item)}" for key, item in value.items()]
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_plain(item) for item in value]
    return value


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _like(default: Any, value: Any) -> Any:
    """One value will do for a list, and a number for text, as in `budget=50`."""
    if isinstance(default, list):
        return _as_list(value)
    return str(value) if isinstance(default, str) and type(value) in (int, float) else value


def _setting(value: Any) -> list[str]:
    if isinstance(value, bool):
        return ["true"] if value else []
    return [str(item) for item in _as_list(value)]


def build_options(command: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A keyword that is None keeps its default."""
    described = json.loads(_core.describe_options(command))
    options: dict[str, Any] = described["defaults"]
    places = _places(options)
    settings = options.get("settings")
    backend_flags = {flag.replace("-", "_"): flag for flag in described["settings"] if settings is not None}
    for name, given in keywords.items():
        value = _plain(given)
        if name == "letterbox" and isinstance(value, bool):
            value = "center" if value else None
        if name in places:
            holder, member = places[name]
            if value is not None:
                holder[member] = _like(holder[member], value)
        elif name in backend_flags and settings is not None:
            if value is not None and _setting(value):
                settings[backend_flags[name]] = _setting(value)
        else:
            close = difflib.get_close_matches(name, [*places, *backend_flags], n=1)
            hint = f". Did you mean '{close[0]}'?" if close else ""
            raise TypeError(f"{command}() got an unexpected keyword argument '{name}'{hint}")
    return options
