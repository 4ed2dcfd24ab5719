"""How the roofline's total compares with the estimates of TI's, Horizon's and Arm's compilers."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from bench.common import BINARY, SHARED, print_table

DATA = SHARED / "data"
# The profile, the model, where the vendor's files are, and whether the profile's figures were fitted to them.
ESTIMATES = [
    ("rdk-x5", "mobile", "horizon/mobile-featuremap/model_output", False),
    ("rdk-x5", "detector", "horizon/detector-rgb/model_output", True),
    ("rdk-x5", "unet", "horizon/unet-featuremap/model_output", False),
    ("ethos-u55", "mobile", "litert/mobile-int8/model.tflite", False),
    ("ethos-u55", "detector", "litert/detector-int8/model.tflite", True),
    ("ethos-u55", "unet", "litert/unet-int8/model.tflite", False),
]


def totals_us(*arguments: object) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        command = [BINARY, "inspect", *arguments, "--no-diagnose", "-o", folder]
        subprocess.run([str(word) for word in command], check=True, capture_output=True)
        totals = json.loads((Path(folder) / "result.json").read_text())["total_times"]
    return {total["source"]: total["time_us"] for total in totals}


def row(profile: str, model: str, fitted: bool, estimate: float, roofline: float) -> list[object]:
    return [
        profile,
        model,
        "yes" if fitted else "no",
        f"{estimate:.0f}",
        f"{roofline:.0f}",
        f"{roofline / estimate:.2f}",
    ]


def main() -> None:
    yolox = totals_us(DATA / "tidl/yolox-s-am62a-16bit")
    rows = [row("am62a", "YOLOX-S, 16 bits", True, yolox["compiler_estimate"], yolox["roofline"])]
    for profile, name, files, fitted in ESTIMATES:
        model, data = DATA / "zoo" / name / "float.onnx", ("--input", DATA / "zoo" / name / "inputs", "--limit", 1)
        estimate = totals_us(model, DATA / "corpus" / files, *data)["compiler_estimate"]
        rows.append(
            row(profile, name, fitted, estimate, totals_us(model, *data, "--device-profile", profile)["roofline"])
        )
    columns = ["Profile", "Model", "Fitted to it", "The compiler's estimate, us", "Roofline, us", "Ratio"]
    print_table("Roofline against the vendors' estimates", columns, rows)


if __name__ == "__main__":
    main()
