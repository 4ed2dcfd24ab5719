"""The examples of callable targets, on the real runtimes."""

import os
import subprocess

import numpy as np
import pytest
from support.oracle import load_samples, node, quantize_static, run_model, save_model, save_samples
from support.product import ROOT, load_result, rows

pytestmark = pytest.mark.optional


def run_with(requirement, script, *arguments, cwd):
    from bench.common import peer_python

    # CI=true turns OpenVINO's telemetry off.
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build" / "python"), "CI": "true"}
    python = peer_python(f"example-{requirement}", [requirement])
    subprocess.run([python, script, *arguments], cwd=cwd, env=environment, check=True)


@pytest.fixture
def network(tmp_path):
    """Three convolutions as float.onnx, with samples/; returns their weights."""
    rng = np.random.default_rng(0)
    weights = {f"w{i}": rng.normal(0, 0.2, (8, 8 if i else 3, 3, 3)).astype(np.float32) for i in range(3)}
    nodes = []
    for i in range(3):
        nodes += [
            node("Conv", [f"r{i - 1}" if i else "x", f"w{i}"], f"c{i}", pads=[1] * 4),
            node("Relu", f"c{i}", f"r{i}"),
        ]
    save_model(tmp_path / "float.onnx", nodes, {"x": [1, 3, 12, 10]}, ["r2"], weights)
    save_samples(tmp_path / "samples", [{"x": rng.uniform(-1, 1, (1, 3, 12, 10)).astype(np.float32)} for _ in range(8)])
    return weights


def test_litert_with_a_range_that_is_too_narrow(tmp_path, network):
    values = run_model(tmp_path / "float.onnx", load_samples(tmp_path / "samples"), every_tensor=True)
    peaks = [max(sample[f"r{i}"].max() for sample in values) for i in range(3)]
    np.savez(tmp_path / "parts.npz", peaks=np.multiply(peaks, [1, 0.25, 1]), **network)
    run_with("ai-edge-litert", ROOT / "tests/python/write_tflite.py", "parts.npz", "int8.tflite", cwd=tmp_path)
    example = ROOT / "examples/litert_target.py"
    run_with("ai-edge-litert", example, "float.onnx", "int8.tflite", "samples", "out", cwd=tmp_path)
    result = load_result(tmp_path / "out")
    assert rows(result)["r0"]["sqnr_db"] > 30
    assert (result["findings"][0]["cause"], result["findings"][0]["tensor"]) == ("clipping", "r1")


def test_openvino_with_a_range_that_is_too_narrow(tmp_path, network):
    narrow = {"r1": [{"rmin": np.float32(0), "rmax": np.float32(1)}]}
    samples = load_samples(tmp_path / "samples")
    quantize_static(
        tmp_path / "float.onnx", tmp_path / "int8.onnx", samples, extra_options={"TensorQuantOverrides": narrow}
    )
    convert = "import openvino; openvino.save_model(openvino.Core().read_model('int8.onnx'), 'int8.xml')"
    run_with("openvino", "-c", convert, cwd=tmp_path)
    run_with("openvino", ROOT / "examples/openvino_target.py", "float.onnx", "int8.xml", "samples", "out", cwd=tmp_path)
    result = load_result(tmp_path / "out")
    assert rows(result)["r0"]["sqnr_db"] > 30
    assert result["findings"][0]["tensor"] == "r1"
