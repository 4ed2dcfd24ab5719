"""Quantized copies of the trained models that each hold a known fault, from ../shared/tools/plant_faults.py."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.common import CACHE, SHARED
from bench.trained_models import TRAINED

PLANTER = SHARED / "tools" / "plant_faults.py"
FAULTS_PER_KIND = 4


@dataclass(frozen=True)
class Fault:
    model: Path
    tensor: str
    cause: str
    output_db: float


@dataclass(frozen=True)
class Planted:
    name: str
    reference: Path
    healthy: Path
    inputs: Path
    healthy_db: float
    faults: list[Fault]


def planted(name: str, seed: int = 0) -> Planted:
    """The faults of one of TRAINED, with scrambled names. They are planted once and then read from the cache."""
    trained = TRAINED[name]()
    folder = CACHE / "planted" / f"{name}_{seed}"
    if not (folder / "truth.json").exists():
        flags = ["--scramble", f"--seed={seed}", f"--per-kind={FAULTS_PER_KIND}"]
        flags += [] if trained.per_channel else ["--per-tensor"]
        subprocess.run([sys.executable, PLANTER, trained.model, trained.inputs, folder, *flags], check=True)
    truth = json.loads((folder / "truth.json").read_text())
    faults = [Fault(folder / f["model"], f["tensor"], f["cause"], f["output_db"]) for f in truth["faults"]]
    return Planted(
        name, folder / "reference.onnx", folder / "healthy.onnx", trained.inputs, truth["healthy_db"], faults
    )
