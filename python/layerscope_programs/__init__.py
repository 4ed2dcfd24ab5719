"""Starts the bundled program. This lies outside the `layerscope` package so that the commands need not import it."""

import os
import signal
import sys


def _become(name: str) -> None:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "layerscope"), [name, *sys.argv[1:]])


def layerscope() -> None:
    _become("layerscope")


def vec_diff() -> None:
    _become("vec_diff")
