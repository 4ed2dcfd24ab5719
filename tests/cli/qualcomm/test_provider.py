"""Qualcomm's real HTP compiler and its x86 emulation, through the plug-in provider in the onnxruntime-qnn wheel."""

import subprocess
import sys

import numpy as np
import onnxruntime as ort
import pytest
from support import oracle
from support.product import ROOT, inspect, layerscope, rows, shared
from support.qualcomm import with_scaled_step

WHEEL = "onnxruntime-qnn==2.7.0"


@pytest.fixture(scope="module")
def qnn():
    folder = ROOT / ".cache" / WHEEL
    if not folder.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, WHEEL], check=True
        )
    return folder / "onnxruntime_qnn"


def on_htp(qnn):
    backend = f"backend_path={qnn / 'libQnnHtp.so'}"
    return "--provider-library", qnn / "libonnxruntime_providers_qnn.so", "--provider-option", backend


def run_with_stock_runtime(qnn, model, samples):
    ort.register_execution_provider_library("QNN", str(qnn / "libonnxruntime_providers_qnn.so"))
    options = ort.SessionOptions()
    devices = [device for device in ort.get_ep_devices() if "QNN" in device.ep_name]
    options.add_provider_for_devices(devices, {"backend_path": str(qnn / "libQnnHtp.so")})
    session = ort.InferenceSession(model, options)
    return [session.run(None, sample)[0] for sample in samples]


@pytest.mark.optional
def test_the_values_are_those_of_the_untapped_htp_graph(qnn, models, tmp_path):
    result = inspect(tmp_path, models.reference, models.qdq, "--input", models.inputs, *on_htp(qnn))
    reference = [sample["output0"] for sample in oracle.run_model(models.reference, models.samples)]
    on_cpu = [sample["output0"] for sample in oracle.run_model(models.qdq, models.samples)]
    deployed = run_with_stock_runtime(qnn, models.qdq, models.samples)
    assert not np.array_equal(deployed, on_cpu)
    assert rows(result)["output0"]["sqnr_db"] == pytest.approx(oracle.sqnr_db(reference, deployed), abs=1e-4)
    assert result["coverage"]["compared"] == 5 and result["acceleration"]["mac_share"] == 1
    assert not {finding["cause"] for finding in result["findings"]} & {"mismatch", "runtime"}


@pytest.mark.optional
def test_a_planted_fault_is_named_from_htp_values(qnn, models, tmp_path):
    faulty = with_scaled_step(models, "/a.b", 0.1, tmp_path / "faulty.dlc").with_suffix(".onnx")
    finding = inspect(tmp_path, models.reference, faulty, "--input", models.inputs, *on_htp(qnn))["findings"][0]
    assert (finding["tensor"], finding["cause"]) == ("/a.b", "clipping")


@pytest.mark.optional
def test_an_operator_that_the_htp_lacks_splits_the_graph(qnn, tmp_path):
    random = np.random.default_rng(0)
    nodes = [oracle.node("Conv", "x w", "a"), oracle.node("Sinh", "a", "b"), oracle.node("Conv", "b w", "y")]
    weights = {"w": random.normal(0, 0.3, (4, 4, 1, 1)).astype(np.float32)}
    model = oracle.save_model(tmp_path / "m.onnx", nodes, {"x": [1, 4, 6, 6]}, ["y"], weights)
    samples = [{"x": random.normal(size=(1, 4, 6, 6)).astype(np.float32)} for _ in range(2)]
    qdq = oracle.quantize_static(model, tmp_path / "q.onnx", samples)
    inputs = oracle.save_samples(tmp_path / "inputs", samples)
    layers = rows(inspect(tmp_path / "out", model, qdq, "--input", inputs, *on_htp(qnn)), "layers")
    placed = [(layers[name]["placement"], layers[name]["subgraph"]) for name in ("Conv_a", "Sinh_b", "Conv_y")]
    assert placed == [("accelerator", 0), ("cpu", None), ("accelerator", 1)]


def test_a_file_that_is_no_provider(models, tmp_path):
    arguments = [
        "inspect",
        models.reference,
        models.qdq,
        "--input",
        models.inputs,
        "-o",
        tmp_path,
        "--provider-library",
    ]
    assert "no such provider library" in layerscope(*arguments, tmp_path / "absent.so", status=2).stderr
    assert "cannot use this provider" in layerscope(*arguments, models.dlc, status=3).stderr


@pytest.mark.optional
def test_a_fault_that_probing_hides_is_located_by_cutting(qnn, tmp_path):
    zoo, case = shared("data/zoo/detector"), shared("data/corpus/qnn/detector-w8a16")
    arguments = zoo / "float.onnx", case / "target.onnx", "--input", zoo / "inputs", "--limit", 8, "--no-timing"
    result = inspect(tmp_path, *arguments, *on_htp(qnn))
    assert rows(result)["output0"]["sqnr_db"] == pytest.approx(10.4, abs=0.2)
    assert (result["findings"][0]["cause"], result["findings"][0]["tensor"]) == ("runtime", "/p3/p3.2/act/Mul_output_0")
