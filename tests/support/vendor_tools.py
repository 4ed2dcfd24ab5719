"""Vendors' real tools for the optional tests, each installed once into an environment of its own."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.product import ROOT

HOME = Path(os.environ.get("LAYERSCOPE_VENDOR_TOOLS", ROOT / ".cache" / "vendor-tools"))


def installed(name, program, commands):
    """The environment's `bin` folder. `commands` gives those that make it."""
    folder = HOME / name
    if not (folder / "bin" / program).exists():
        if not shutil.which("micromamba"):
            pytest.skip("installing a vendor's tool needs micromamba")
        for command in commands(folder):
            subprocess.run(command, check=True)
    return folder / "bin"
