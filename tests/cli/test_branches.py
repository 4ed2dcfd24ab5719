"""An If that goes the same way for every sample is examined as that branch."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.oracle import node, run_model, save_model, save_samples, sqnr_db
from support.product import inspect, rows, shared


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def body(nodes, outputs, **constants):
    ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs.split()]
    return helper.make_graph(nodes, "body", [], ports, [numpy_helper.from_array(v, k) for k, v in constants.items()])


def two_ifs(path, gain=1):
    """Both use the same inner names. The second goes by the sign of the input's first value."""
    layers = [node("MatMul", "x w", "t"), node("Tanh", "t", "u"), node("MatMul", "u v", "r")]
    first = body(layers, "r r", w=normal(16, 16) * gain, v=normal(16, 16, seed=1))
    unused = body([node("Neg", "x", "t"), node("Abs", "x", "r")], "t r")
    plus, minus = (body([node(op, "a b", "t"), node("Sin", "t", "r")], "r") for op in ("Add", "Mul"))
    nodes = [node("If", "on", "a b", then_branch=first, else_branch=unused), node("Gather", "x zero", "g", axis=1)]
    nodes += [node("Greater", "g none", "positive"), node("If", "positive", "y", then_branch=plus, else_branch=minus)]
    constants = {"zero": np.int64(0), "none": np.float32(0)}
    return save_model(path, nodes, {"x": [1, 16], "on": (bool, [])}, ["y"], constants)


@pytest.mark.parametrize(("signs", "unexamined"), [([1, 1, 1], 0), ([-1, -1, -1], 0), ([1, 1, -1], 4)])
def test_a_fault_inside_a_steady_branch_is_found(tmp_path, signs, unexamined):
    samples = [{"x": np.abs(normal(1, 16, seed=i)) * sign / 8, "on": np.array(True)} for i, sign in enumerate(signs)]
    models = two_ifs(tmp_path / "float.onnx"), two_ifs(tmp_path / "faulty.onnx", gain=1.2)
    result = inspect(tmp_path / "out", *models, "--input", save_samples(tmp_path / "in", samples))

    def output(x, gain):
        r = np.tanh(x.astype(np.float64) @ normal(16, 16) * gain) @ normal(16, 16, seed=1)
        return np.sin(r + r if x[0, 0] > 0 else r * r)

    runs = ([output(sample["x"], gain) for sample in samples] for gain in (1, 1.2))
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(sqnr_db(*runs), abs=0.01)
    assert result["coverage"]["unexamined_nodes"] == unexamined
    assert rows(result)[result["findings"][0]["tensor"]]["op"] == "MatMul"
    assert result["findings"][0]["weight"] == "w"


def test_silero_goes_through_the_quantizer(tmp_path):
    model = shared("data/models/silero_vad/silero_vad.onnx")
    start = {"state": np.zeros((2, 1, 128), np.float32), "sr": np.array(16000)}
    samples = [{"input": normal(1, 576, seed=seed) / 10} | start for seed in range(3)]
    result = inspect(tmp_path / "out", model, "--input", save_samples(tmp_path / "in", samples), "--no-timing")
    assert result["coverage"]["compared"] >= 15 and result["coverage"]["unexamined_nodes"] == 0
    runs = ([run["stateN"] for run in run_model(path, samples)] for path in (model, tmp_path / "out/quantized.onnx"))
    assert rows(result, "outputs")["stateN"]["sqnr_db"] == pytest.approx(sqnr_db(*runs), abs=0.1)
