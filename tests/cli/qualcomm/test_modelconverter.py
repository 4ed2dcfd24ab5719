"""Luxonis's real modelconverter and `rvc4 analyze`, on the same stand-in device."""

import csv
import subprocess

import numpy as np
import pytest
from PIL import Image
from support.qualcomm import build_models
from support.vendor_tools import installed

pytestmark = pytest.mark.optional

# With neither an id nor an address it takes the one adb device, and does not search the network. Its folder on the
# device is moved onto the stand-in's disk.
ANALYZE = """
import sys
from pathlib import Path
from modelconverter.platforms.rvc4.analyze import RVC4Analyzer
from modelconverter.utils import constants

dlc, onnx, images, disk, output = sys.argv[1:]
constants.OUTPUTS_DIR = Path(output)
analyzer = RVC4Analyzer(None, None, dlc, {"default": images})
analyzer._device_work_dir = lambda: f"{disk}/{Path(dlc).stem}"
shell = analyzer._handler.shell
analyzer._handler.shell = lambda text, **options: shell(text.replace("/data/modelconverter", disk), **options)
analyzer.analyze_layer_outputs(Path(onnx))
analyzer.analyze_layer_cycles()
"""


def install(folder):
    yield ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "python=3.12", "pip"]
    yield [folder / "bin/pip", "install", "-q", "modelconv[analysis]==0.6.2"]


def read_table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_both_write_the_same_tables(board, tmp_path):
    python = installed("luxonis", "modelconverter", install) / "python"
    # modelconverter scrambles a tensor whose channels, height and width are equal.
    models = build_models(tmp_path, size=10)
    (tmp_path / "images").mkdir()
    for index in range(3):
        pixels = np.random.default_rng(index).integers(0, 256, (11, 14, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"images/{index}.png")
    options = board.options()
    options["env"] |= {"LUXONIS_TELEMETRY_ENABLED": "false", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    arguments = [models.dlc, models.reference, tmp_path / "images", board.disk, tmp_path / "theirs"]
    subprocess.run([python, "-c", ANALYZE, *arguments], check=True, **options)
    flags = ["--dlc-model-path", models.dlc, "--onnx-model-path", models.reference, "--image-dirs", tmp_path / "images"]
    board.run("rvc4", "analyze", *flags, "-o", tmp_path / "ours/analysis/model")

    theirs, ours = (read_table(tmp_path / side / "analysis/model/layer_comparison.csv") for side in ("theirs", "ours"))
    # It merges the two tensors whose names clean to the same text.
    theirs, ours = ([row for row in table if not row["layer_name"].startswith("a_b")] for table in (theirs, ours))
    assert len(ours) == 3
    for wanted, found in zip(theirs, ours, strict=True):
        assert list(wanted) == list(found) and wanted.pop("layer_name") == found.pop("layer_name")
        # Two releases of ONNX Runtime differ in the last bits of the values near 0 that this figure divides by.
        relative = "mean_absolute_percentage_error"
        assert float(found.pop(relative)) == pytest.approx(float(wanted.pop(relative)), rel=0.02)
        assert found == wanted

    theirs, ours = (read_table(tmp_path / side / "analysis/model/layer_cycles.csv") for side in ("theirs", "ours"))
    assert list(theirs[0]) == list(ours[0])
    # Its times differ, as it averages the cold first inference in.
    for column in "layer_id", "layer_name", "unit":
        assert [row[column] for row in theirs] == [row[column].replace("Conv_2", "Conv") for row in ours]
