"""Models that run in pieces: those with many nodes, and those whose weights stay encoded."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.oracle import node, run_model, save_model, save_samples, sqnr_db
from support.product import inspect, rows


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_a_long_graph_gives_the_figures_of_the_whole(tmp_path):
    """A tensor and a sequence reach across the places where it would be cut."""

    def save(name, gain):
        nodes = [node("Identity", "x", "t0")]
        for i in range(1400):
            nodes.append(node("Mul", f"t{i} {'gain' if i == 900 else 'one'}", f"t{i + 1}"))
            if i == 950:
                nodes.append(node("SequenceConstruct", "t950 t5", "pair"))
        nodes += [node("SequenceAt", "pair first", "early"), node("Sum", "t1400 early t3 x", "y")]
        constants = {"one": np.float32(1.0001), "gain": np.float32(gain), "first": np.int64(0)}
        return save_model(tmp_path / name, nodes, {"x": [4, 64]}, ["y", "t2"], constants)

    samples = [{"x": normal(4, 64, seed=seed)} for seed in range(2)]
    models = save("float.onnx", 1), save("faulty.onnx", 1.5)
    result = inspect(tmp_path / "out", *models, "--input", save_samples(tmp_path / "in", samples), "--no-timing")
    expected = sqnr_db(*([run["y"] for run in run_model(model, samples)] for model in models))
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(expected, abs=1e-3)
    assert result["findings"][0]["tensor"] == "t901"
    assert result["findings"][0]["impact_db"] == pytest.approx(expected + 10 * np.log10(2), abs=0.01)  # Of 2 outputs.


def test_large_weights_are_decoded_as_they_are_needed(tmp_path):
    """Just over the size from which they are. One layer's rows are too unlike for one scale."""
    layers, width = 17, 2048
    block = normal(width, width) / np.float32(np.sqrt(width))
    weights = {f"w{i}": np.roll(block, i, 0) for i in range(layers)}
    weights["w9"][0, 0] = 4
    nodes = [node("MatMul", f"t{i} w{i}", f"t{i + 1}") for i in range(layers)]
    model = save_model(tmp_path / "float.onnx", nodes, {"t0": [2, width]}, [f"t{layers}"], weights)
    samples = [{"t0": normal(2, width, seed=seed)} for seed in (1, 2)]
    flags = ["--input", save_samples(tmp_path / "in", samples), "--weight-scales", "per-tensor"]
    result = inspect(tmp_path / "out", model, *flags)

    quantized = onnx.load(tmp_path / "out/quantized.onnx")
    runs = ([run["t17"] for run in run_model(side, samples)] for side in (model, quantized))
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(sqnr_db(*runs), abs=0.1)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in quantized.graph.initializer}
    expected = sqnr_db([weights["w9"]], [stored["w9_quantized"] * stored["w9_quantized_scale"]])
    assert rows(result, "weights")["w9"]["sqnr_db"] == pytest.approx(expected, abs=1e-3)

    first = result["findings"][0]
    assert (first["cause"], first["weight"]) == ("weights", "w9")
    assert first["tried"][0]["gain_db"] > 5 and not first["tried"][0]["simulated"]
    assert any("timed in" in note for note in result["notes"])
    times = [time for layer in result["layers"] for time in layer["times"] if time["source"] == "measured"]
    assert len(times) == 2 * layers and not any(time["in_float"] for time in times)
