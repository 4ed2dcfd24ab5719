"""How the roofline compares with the estimate that TI's compiler made for YOLOX-S on the AM62A."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.common import BINARY, SHARED, print_table


def ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return np.float64(0.5) * (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right"))


def compare(name: str, estimate: NDArray[np.float64], roofline: NDArray[np.float64]) -> list[object]:
    slowest = [set(np.argsort(-times, kind="stable")[:10]) for times in (estimate, roofline)]
    return [
        name,
        len(estimate),
        f"{estimate.sum() / 1000:.1f}",
        f"{roofline.sum() / 1000:.1f}",
        f"{estimate.sum() / roofline.sum():.2f}",
        f"{np.median(estimate / roofline):.2f}",
        f"{np.corrcoef(ranks(estimate), ranks(roofline))[0, 1]:.2f}",
        len(slowest[0] & slowest[1]),
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(BINARY), "inspect", str(SHARED / "data/tidl/yolox-s-am62a-16bit"), "-o", folder]
        subprocess.run(command, check=True, capture_output=True)
        layers = json.loads((Path(folder) / "result.json").read_text())["layers"]
    layers = [layer for layer in layers if len(layer["times"]) == 2]
    times = [{time["source"]: time["time_us"] for time in layer["times"]} for layer in layers]
    estimate, roofline = (np.array([time[source] for time in times]) for source in ("compiler_estimate", "roofline"))
    usual = np.array([layer["over_roofline"] is None for layer in layers])
    print_table(
        "Roofline against TI's estimate",
        ["Layers", "Count", "TI, ms", "Roofline, ms", "Ratio", "Median ratio", "Spearman", "Shared of 10 slowest"],
        [compare("All that compute", estimate, roofline), compare("Not marked", estimate[usual], roofline[usual])],
    )
    marked = (f"{layer['id']} ({layer['over_roofline']:.0f}x)" for layer in layers if layer["over_roofline"])
    print("\nMarked far above their roofline:", ", ".join(marked))


if __name__ == "__main__":
    main()
