"""Each kind of ONNX descendant, against figures computed independently in float64."""

import json

import numpy as np
import pytest
from support import oracle
from support.product import inspect, rows, shared

FIGURES_ONLY = ("--no-diagnose", "--no-timing")


@pytest.mark.parametrize("number", range(1, 19))
def test_pair_gives_its_expected_figures(number, tmp_path):
    (folder,) = shared("data/onnx-pairs").glob(f"{number:02}_*")
    expected = json.loads((folder / "expected.json").read_text())
    result = inspect(tmp_path, folder / "reference.onnx", folder / "target.onnx", "--input", folder / "inputs")
    tensors = rows(result)

    for name in expected["must_compare"]:
        assert tensors[name]["status"] in ("compared", "identical"), tensors[name]["reason"]
    for table, wanted in ((rows(result, "outputs"), expected["outputs"]), (tensors, expected["inner"])):
        for name, decibels in wanted.items():
            if decibels is None:
                assert table[name]["sqnr_db"] is None
                assert expected["undefined"][name] in table[name]["flags"]
            else:
                assert table[name]["sqnr_db"] == pytest.approx(decibels, abs=expected["tolerance_db"]), name
    for name in expected["not_comparable"].keys() & tensors.keys():
        assert tensors[name]["status"] != "compared" or tensors[name]["flags"], name
    for name, partner in expected["pairing"].items():
        assert tensors[name]["target"] == partner
    for row in tensors.values():
        assert row["reason"] if row["status"] not in ("compared", "identical") else row["target"]


def assert_every_weighted_layer_has_a_figure(result):
    """The figure may stand on a later node of the layer's fused group."""
    tensors = rows(result)
    readers = {name: node for node in result["graph"]["nodes"] for name in node["inputs"]}
    layers = [node for node in result["graph"]["nodes"] if node["op"] in ("Conv", "Gemm", "MatMul")]
    assert layers
    for node in layers:
        while tensors[node["outputs"][0]]["status"] == "fused":
            node = readers[node["outputs"][0]]
            assert node["op"] in ("Add", "Relu")
        assert tensors[node["outputs"][0]]["sqnr_db"] > 15


def test_public_mnist_pair(tmp_path):
    folder = shared("data/models/mnist")
    models = folder / "mnist-12.onnx", folder / "mnist-12-int8.onnx"
    result = inspect(tmp_path, *models, "--input", folder / "inputs", *FIGURES_ONLY)
    assert result["samples"] == 200
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(38.9, abs=0.05)
    assert_every_weighted_layer_has_a_figure(result)

    samples = oracle.load_samples(folder / "inputs")
    reference, target = (oracle.run_exactly(model, samples) for model in models)
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(oracle.sqnr_db(reference, target), abs=0.02)
    agreement = np.mean([r.argmax() == t.argmax() for r, t in zip(reference, target)])
    assert result["outputs"][0]["top1_agreement"] == agreement


def test_keyword_spotting_pair_with_int8_inputs_and_outputs(tmp_path):
    folder = shared("data/models/mlperf_kws")
    models = folder / "kws_ref_model_float32.onnx", folder / "kws_ref_model.onnx"
    features = np.random.default_rng(0).normal(0, 6, (12, 1, 49, 10, 1)).astype(np.float32)
    inputs = oracle.save_samples(tmp_path / "inputs", [{"input_1": x} for x in features])
    result = inspect(tmp_path / "out", *models, "--input", inputs, *FIGURES_ONLY)
    assert_every_weighted_layer_has_a_figure(result)

    codes = np.clip(np.rint(features / np.float32(0.5847029)) + 83, -128, 127).astype(np.int8)
    reference = [run["Identity"] for run in oracle.run_model(models[0], [{"input_1": x} for x in features])]
    target = [(run["Identity"] + 128.0) / 256 for run in oracle.run_model(models[1], [{"input_1": x} for x in codes])]
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(oracle.sqnr_db(reference, target), abs=0.02)
    assert result["inputs"][0]["sqnr_db"] == pytest.approx(
        oracle.sqnr_db(features, (codes - 83.0) * 0.5847029), abs=0.01
    )
