"""Encodings files and Horizon's stage models as targets."""

import json

import numpy as np
import pytest
from support.oracle import node, save_model, save_samples
from support.product import inspect, layerscope, rows, shared


def inspect_zoo(out, model, *targets, samples=2):
    zoo = shared(f"data/zoo/{model}")
    flags = ["--input", zoo / "inputs", "--limit", samples, "--no-timing", "--no-diagnose"]
    return inspect(out, zoo / "float.onnx", *targets, *flags)


@pytest.mark.parametrize("name", ["unet-w8a8", "gcrn-w8a16", "gcrn-w8a8", "vit-w8a16"])
def test_encodings_reproduce_the_model_that_aimet_exported(name, tmp_path):
    case = shared(f"data/corpus/aimet/{name}")
    result = inspect_zoo(tmp_path, name.split("-")[0], case / "target.onnx", case / "model.encodings")
    exported, applied = result["stages"]
    assert applied["sqnr_db"] == pytest.approx(exported["sqnr_db"], abs=0.5)
    assert not [note for note in result["notes"] if "had no effect" in note or "do not fit" in note]


def test_encodings_of_rewritten_weights_are_flagged(tmp_path):
    result = inspect_zoo(tmp_path, "mobile", shared("data/corpus/aimet/mobile-cle/model.encodings"))
    assert any("do not fit the reference's weights" in note for note in result["notes"])
    assert any("had no effect" in note and "_replaced" in note for note in result["notes"])


@pytest.fixture
def product(tmp_path):
    """A Gemm and a BatchNorm, with samples/. Gives the samples, and the folded weights and bias."""
    rng = np.random.default_rng(0)
    w, (gain, shift, mean, variance) = rng.normal(size=(8, 4)), rng.uniform(0.2, 3, (4, 4))
    constants = {"w": w, "gain": gain, "shift": shift, "mean": mean, "variance": variance}
    nodes = [node("Gemm", ["x", "w"], "sums"), node("BatchNormalization", ["sums", *list(constants)[1:]], "y")]
    save_model(tmp_path / "float.onnx", nodes, {"x": [1, 8]}, ["y"], {k: np.float32(v) for k, v in constants.items()})
    x = rng.uniform(-1, 1, (16, 1, 8)).astype(np.float32)
    save_samples(tmp_path / "samples", [{"x": row} for row in x])
    factor = gain / np.sqrt(variance + 1e-5)
    return x, w * factor, shift - mean * factor


def inspect_encodings(folder, encodings):
    (folder / "model.encodings").write_text(json.dumps(encodings))
    return inspect(folder / "out", folder / "float.onnx", folder / "model.encodings", "--input", folder / "samples")


@pytest.mark.parametrize("block", [8, 4])
def test_weights_are_folded_and_rounded_as_listed(block, product, tmp_path):
    x, w, bias = product
    scales = np.abs(w.reshape(-1, block, 4)).max(1) / 7
    weights = {"name": "w", "dtype": "INT", "bw": 4, "scale": scales.T.ravel().tolist(), "offset": [-8] * scales.size}
    sums = {"name": "sums", "dtype": "INT", "bw": 8, "scale": [0.125], "offset": [-100]}
    weights |= {"block_size": block} if block < 8 else {}
    result = inspect_encodings(tmp_path, {"activation_encodings": [sums], "param_encodings": [weights]})
    steps = scales.repeat(block, 0)
    wanted = x @ w + bias
    found = np.clip(np.round((x @ (np.round(w / steps) * steps) + bias) * 8), -100, 155) / 8
    sqnr = 10 * np.log10(np.sum(wanted**2) / np.sum((found - wanted) ** 2))
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(sqnr, abs=0.01)


def test_overrides_are_completed_by_calibration(product, tmp_path):
    result = inspect_encodings(tmp_path, {"activation_encodings": {"y": [{"bitwidth": 8, "min": 0, "max": 2.55}]}})
    assert rows(result, "outputs")["y"]["encoding"]["scale"] == pytest.approx([0.01])
    assert rows(result, "inputs")["x"]["encoding"]["scale"] == pytest.approx([2 / 255], rel=0.05)
    assert (result["findings"][0]["cause"], result["findings"][0]["tensor"]) == ("clipping", "y")


def horizon_files(name):
    case, model = shared(f"data/corpus/horizon/{name}"), name.split("-")[0]
    stages = ("original_float", "optimized_float", "calibrated", "quantized")
    return case, [case / f"model_output/{model}_{stage}_model.onnx" for stage in stages]


@pytest.mark.parametrize("name", ["mobile-featuremap", "detector-rgb", "unet-featuremap"])
def test_horizons_stages(name, tmp_path):
    case, files = horizon_files(name)
    result = inspect_zoo(tmp_path, name.split("-")[0], *files[:3])
    *floats, calibrated = result["stages"]
    assert all(stage["identical"] or stage["sqnr_db"] > 90 for stage in floats)
    [emulated] = json.loads((case / "case.json").read_text())["output_sqnr_db"].values()
    assert calibrated["sqnr_db"] == pytest.approx(emulated, abs=2)
    kernels = [row for row in result["weights"] if len(row["shape"]) == 4]
    assert kernels and all(row["encoding"]["dtype"] == "int8" for row in kernels)


def test_nv12_input_is_what_hb_mapper_feeds_its_float_model(tmp_path):
    case, files = horizon_files("mobile-nv12")
    modelled, dumped = inspect_zoo(tmp_path, "mobile", files[0], case / "float_dumps")["stages"]
    assert dumped["sqnr_db"] < 30
    assert dumped["previous_sqnr_db"] > modelled["sqnr_db"] + 20


def test_a_float_stage_as_the_reference(tmp_path):
    _, files = horizon_files("detector-rgb")
    flags = ["--input", shared("data/zoo/detector/inputs"), "--limit", 2, "--no-diagnose"]
    by_stage = inspect(tmp_path / "a", files[1], files[2], *flags)
    by_source = inspect_zoo(tmp_path / "b", "detector", files[2])
    assert by_stage["outputs"][0]["sqnr_db"] == pytest.approx(by_source["outputs"][0]["sqnr_db"], abs=0.05)


def test_the_quantized_model_points_to_the_calibrated_one(tmp_path):
    _, files = horizon_files("mobile-plain")
    zoo = shared("data/zoo/mobile")
    done = layerscope("inspect", zoo / "float.onnx", files[3], "--input", zoo / "inputs", status=2, cwd=tmp_path)
    assert "_calibrated_model.onnx" in done.stderr
