"""What layerscope raises. An exception from your own generator or target passes through unchanged."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from layerscope._result import Result


class Error(Exception):
    """The base of layerscope's exceptions."""


class InputError(Error, ValueError):
    """A bad option, model or data: the program's exit status 2."""


class DeviceError(Error, RuntimeError):
    """A device or an outside tool failed: the program's exit status 3."""

    result: Result | None = None
    """What was found before the failure, if any sample finished."""


class CancelledError(Error):
    """The work stopped because a call on another thread was interrupted."""
