"""`fix`, starting from what a vendor's tools made. Stand-ins play those tools."""

import json

import numpy as np
import onnx
import pytest
from support import oracle
from support.product import layerscope, load_result
from support.qualcomm import board, models, tool_server, with_scaled_step  # noqa: F401
from support.tidl.compiler import Compiled
from support.tidl.folder import write_work_folder
from support.tidl.models import classifier

NECK = "/neck/Relu_output_0"


def output_db(reference, fixed, samples):
    sides = (oracle.run_model(model, samples) for model in (reference, fixed))
    return oracle.sqnr_db(*([value for outputs in side for value in outputs.values()] for side in sides))


@pytest.mark.parametrize("on_device", [True, False])
def test_a_dlcs_clipping_range_is_repaired(board, models, tmp_path, on_device):  # noqa: F811
    dlc = with_scaled_step(models, "/a.b", 0.1, tmp_path / "faulty.dlc")
    goal = output_db(models.reference, models.qdq, models.samples) - 1
    device = ["--device", "adb"] if on_device else []
    board.run("fix", models.reference, dlc, *device, "--input", models.inputs, "--min-sqnr", goal, "-o", tmp_path)
    result = load_result(tmp_path)
    repair = result["repair"]
    faulty_db = output_db(models.reference, dlc.with_suffix(".onnx"), models.samples)
    assert repair["before"]["sqnr_db"] == pytest.approx(faulty_db, abs=1) and result["run"]["simulated"]
    assert (repair["findings"][0]["tensor"], repair["findings"][0]["cause"]) == ("/a.b", "clipping")
    assert [(change["kind"], change["tensor"]) for change in repair["changes"]] == [("range", "/a.b")]
    assert output_db(models.reference, tmp_path / "fixed.onnx", models.samples) >= goal
    assert list(json.loads((tmp_path / "qualcomm_overrides.json").read_text())["activation_encodings"]) == ["/a.b"]
    assert board.is_clean() and bool(board.log("runs")) == on_device


def fix_work_folder(folder, status, **faults):
    inputs = np.random.default_rng(1).standard_normal((6, 3, 12, 20)).astype(np.float32)
    np.save(folder / "inputs.npy", inputs)
    onnx.save(classifier(), folder / "model.onnx")
    frames = [{"input": sample[None]} for sample in inputs]
    work = write_work_folder(Compiled(classifier(), frames, **faults), folder / "work", frames)
    flags = ["--input", folder / "inputs.npy", "--min-sqnr", 28, "-o", folder / "out"]
    layerscope("fix", folder / "model.onnx", work, *flags, status=status)
    return load_result(folder / "out")["repair"], output_db(folder / "model.onnx", folder / "out/fixed.onnx", frames)


def test_tis_clipping_range_is_repaired(tmp_path):
    repair, decibels = fix_work_folder(tmp_path, 0, narrow={NECK: 8})
    assert (repair["changes"][0]["kind"], repair["changes"][0]["tensor"]) == ("range", NECK)
    assert repair["before"]["sqnr_db"] < 20 and decibels >= 28


def test_precision_does_not_help_a_wrong_kernel(tmp_path):
    repair, _ = fix_work_folder(tmp_path, 1, gain={NECK: 1.5})
    assert repair["changes"] == [] and not repair["goal_met"]
    assert "precision will not help" in repair["verdict"] and NECK in repair["verdict"]
