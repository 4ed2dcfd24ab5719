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


def plant(name: str, model: Path, inputs: Path, seed: int, per_kind: int, per_channel: bool = True) -> Planted:
    """A model's faults, with scrambled names. They are planted once and then read from the cache."""
    folder = CACHE / "planted" / f"{name}_{seed}"
    if not (folder / "truth.json").exists():
        flags = ["--scramble", f"--seed={seed}", f"--per-kind={per_kind}", *([] if per_channel else ["--per-tensor"])]
        subprocess.run([sys.executable, PLANTER, model, inputs, folder, *flags], check=True)
    truth = json.loads((folder / "truth.json").read_text())
    faults = [Fault(folder / f["model"], f["tensor"], f["cause"], f["output_db"]) for f in truth["faults"]]
    return Planted(name, folder / "reference.onnx", folder / "healthy.onnx", inputs, truth["healthy_db"], faults)


def planted(name: str, seed: int = 0) -> Planted:
    """The faults of one of TRAINED."""
    trained = TRAINED[name]()
    return plant(name, trained.model, trained.inputs, seed, FAULTS_PER_KIND, trained.per_channel)


def zoo_models(seed: int) -> list[Planted]:
    """The shared zoo, with one fault of each kind in each model."""
    models = sorted(SHARED.glob("data/zoo/*/float.onnx"))
    return [plant(f"zoo_{model.parent.name}", model, model.with_name("inputs"), seed, 1) for model in models]
