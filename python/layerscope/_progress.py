"""How long work talks to the user."""

from __future__ import annotations

import sys
import time

_BAR_WIDTH = 20
_REDRAW_SECONDS = 0.1


class Progress:
    """Stays silent. Pass a subclass as `progress=` to drive your own display; it is called on the caller's thread."""

    def start(self, label: str, total: int) -> None:
        """A step of `total` units begins; 0 if that is unknown."""

    def advance(self, units: int) -> None:
        """So many more units are done."""

    def finish(self) -> None:
        """The step is over."""

    def message(self, text: str) -> None:
        """Something that the user should read."""


class StandardErrorProgress(Progress):
    """Writes messages to standard error, and draws a bar where someone is watching."""

    def __init__(self, always_draw: bool = False) -> None:
        self._draws = always_draw or "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._label, self._line = "", ""
        self._total, self._done = 0, 0
        self._drawn_at = 0.0

    def start(self, label: str, total: int) -> None:
        self._label, self._total, self._done = label, total, 0
        self._draw()

    def advance(self, units: int) -> None:
        self._done = min(self._done + units, self._total)
        if self._done == self._total or time.monotonic() - self._drawn_at > _REDRAW_SECONDS:
            self._draw()

    def finish(self) -> None:
        self._show("")

    def message(self, text: str) -> None:
        self._show("")
        print(text, file=sys.stderr, flush=True)

    def _draw(self) -> None:
        self._drawn_at = time.monotonic()
        filled = "#" * (_BAR_WIDTH * self._done // max(self._total, 1))
        bar = f" [{filled:<{_BAR_WIDTH}}] {self._done}/{self._total}" if self._total else "..."
        self._show(self._label + bar)

    def _show(self, line: str) -> None:
        # Notebooks honour a carriage return, but not a terminal's code for erasing a line.
        if self._draws and (line or self._line):
            print(f"\r{line:<{len(self._line)}}", end="" if line else "\r", file=sys.stderr, flush=True)
        self._line = line


def choose_progress(progress: Progress | bool | None) -> Progress:
    if progress is False:
        return Progress()
    return StandardErrorProgress(always_draw=bool(progress)) if progress is None or progress is True else progress
