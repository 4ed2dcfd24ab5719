"""An If that goes the same way for every sample is examined as that branch, and any other body pass by pass."""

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


@pytest.mark.parametrize("signs", [[1, 1, 1], [-1, -1, -1], [1, 1, -1]])
def test_a_fault_inside_a_steady_branch_is_found(tmp_path, signs):
    samples = [{"x": np.abs(normal(1, 16, seed=i)) * sign / 8, "on": np.array(True)} for i, sign in enumerate(signs)]
    models = two_ifs(tmp_path / "float.onnx"), two_ifs(tmp_path / "faulty.onnx", gain=1.2)
    result = inspect(tmp_path / "out", *models, "--input", save_samples(tmp_path / "in", samples))

    def output(x, gain):
        r = np.tanh(x.astype(np.float64) @ normal(16, 16) * gain) @ normal(16, 16, seed=1)
        return np.sin(r + r if x[0, 0] > 0 else r * r)

    runs = ([output(sample["x"], gain) for sample in samples] for gain in (1, 1.2))
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(sqnr_db(*runs), abs=0.01)
    assert result["coverage"]["unexamined_nodes"] == 0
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


def port(name, dtype=np.float32, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


WEIGHTS = {"w": normal(32, 32, seed=2) / 6, "v": normal(32, 32, seed=3) / 6, "head": normal(32, 8, seed=4)}
CELL = [
    node("Add", "h x_t", "sum"),
    node("MatMul", "sum w", "t"),
    node("Tanh", "t", "u"),
    node("MatMul", "u v", "next"),
]


def looping(carries_list=False):
    """Reads as many rows as `n` says."""
    nodes = [node("Gather", "x i", "x_t"), *CELL, node("Identity", "go", "again")]
    inputs = [port("i", np.int64, []), port("go", bool, []), port("h")]
    outputs = [port("again", bool, []), port("next")]
    if not carries_list:
        return [node("Loop", ["n", "", "start"], "last", body=helper.make_graph(nodes, "cell", inputs, outputs))]
    old, new = (helper.make_tensor_sequence_value_info(name, onnx.TensorProto.FLOAT, None) for name in ("old", "new"))
    cell = helper.make_graph([*nodes, node("SequenceInsert", "old u", "new")], "cell", [*inputs, old], [*outputs, new])
    loop = node("Loop", ["n", "", "start", "empty"], "state all", body=cell)
    first = [node("SequenceAt", "all zero", "first"), node("Add", "state first", "last")]
    return [node("SequenceEmpty", "", "empty"), loop, *first]


def scanning():
    """Reads all rows, last first."""
    cell = helper.make_graph(CELL, "cell", [port("h"), port("x_t")], [port("next")])
    return [node("Scan", "start x", "last", body=cell, num_scan_inputs=1, scan_input_directions=[1])]


def branching():
    """Reads the first row, if `n` is odd."""
    cell = [node("Gather", "x zero", "x_t"), node("Identity", "start", "h"), *CELL]
    other = helper.make_graph([node("ReduceMean", "x", "next", axes=[0], keepdims=0)], "other", [], [port("next")])
    choice = node(
        "If", "odd", "last", then_branch=helper.make_graph(cell, "cell", [], [port("next")]), else_branch=other
    )
    return [node("Mod", "n two", "rest"), node("Cast", "rest", "odd", to=onnx.TensorProto.BOOL), choice]


# The nodes, the body's name, and the rows that it reads in one sample.
CONTROL_FLOW = {
    "loop": (looping(), "Loop_last/body/", lambda x, n: x[:n]),
    "list": (looping(carries_list=True), "Loop_state/body/", lambda x, n: x[:n]),
    "scan": (scanning(), "Scan_last/body/", lambda x, n: x[::-1]),
    "if": (branching(), "If_last/then_branch/", lambda x, n: x[: n % 2]),
}
SEQUENCES = [{"x": normal(6, 1, 32, seed=10 + n), "n": np.array(n)} for n in range(1, 7)]


def recurrent_model(path, nodes, **weights):
    constants = WEIGHTS | weights | {"start": normal(1, 32), "zero": np.int64(0), "two": np.int64(2)}
    nodes = [*nodes, node("MatMul", "last head", "y")]
    return save_model(path, nodes, {"x": [6, 1, 32], "n": (np.int64, [])}, ["y"], constants)


@pytest.mark.parametrize("kind", CONTROL_FLOW)
def test_a_fault_inside_a_body_is_found_and_measured_pass_by_pass(tmp_path, kind):
    nodes, prefix, rows_read = CONTROL_FLOW[kind]
    wrong = WEIGHTS["v"][:, ::-1]
    models = recurrent_model(tmp_path / "float.onnx", nodes), recurrent_model(tmp_path / "faulty.onnx", nodes, v=wrong)
    flags = ["--input", save_samples(tmp_path / "in", SEQUENCES), "--reproduce", prefix + "next"]
    result = inspect(tmp_path / "out", *models, *flags, "--device-profile", "generic")

    hidden = []
    for sample in SEQUENCES:
        state = normal(1, 32).astype(np.float64)
        for row in rows_read(**sample):
            hidden.append(np.tanh((state + row) @ WEIGHTS["w"]))
            state = hidden[-1] @ WEIGHTS["v"]
    expected = sqnr_db(*([u @ v for u in hidden] for v in (WEIGHTS["v"], wrong)))
    assert rows(result)[prefix + "next"]["sqnr_db"] == pytest.approx(expected, abs=0.01)
    assert rows(result)[prefix + "next"]["samples"] == len(hidden)
    assert rows(result)[prefix + "u"]["status"] == "identical"
    assert result["coverage"]["unexamined_nodes"] == 0
    assert [(f["tensor"], f["cause"]) for f in result["findings"]] == [(prefix + "next", "mismatch")]
    assert f"({sqnr_db([WEIGHTS['v']], [wrong]):.1f} dB)" in result["findings"][0]["evidence"]
    assert prefix + "next" in result["diagnosis"]["verdict"]
    holder = prefix.split("/")[0]
    assert [step["name"] for step in result["graph"]["nodes"] if step.get("macs_unknown")] == [holder]
    (case,) = (tmp_path / "out/reproduce").iterdir()
    assert [step.op_type for step in onnx.load(case / "model.onnx").graph.node] == ["MatMul"]
    assert not any(layer["name"].startswith("(MatMul") for layer in result["layers"])


@pytest.mark.parametrize("kind", CONTROL_FLOW)
def test_the_quantizer_rounds_inside_bodies(tmp_path, kind):
    nodes, prefix, _ = CONTROL_FLOW[kind]
    model = recurrent_model(tmp_path / "float.onnx", nodes)
    result = inspect(tmp_path / "out", model, "--input", save_samples(tmp_path / "in", SEQUENCES))
    runs = ([run["y"] for run in run_model(path, SEQUENCES)] for path in (model, tmp_path / "out/quantized.onnx"))
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(sqnr_db(*runs), abs=0.01)
    assert 25 < rows(result)[prefix + "next"]["sqnr_db"] < 50
    assert rows(result)[prefix + "t"]["encoding"]["dtype"] == "uint8"
    assert {"w", "v"} <= rows(result, "weights").keys()
    assert {finding["cause"] for finding in result["findings"]} <= {"accumulation", "resolution", "weights"}


def test_a_body_that_the_target_lacks_is_reported(tmp_path):
    samples = [sample | {"n": np.array(1)} for sample in SEQUENCES]
    unrolled = [
        node("Gather", "x zero", "x_t"),
        node("Identity", "start", "h"),
        *CELL,
        node("Identity", "next", "last"),
    ]
    models = recurrent_model(tmp_path / "float.onnx", looping()), recurrent_model(tmp_path / "flat.onnx", unrolled)
    result = inspect(tmp_path / "out", *models, "--input", save_samples(tmp_path / "in", samples), "--no-timing")
    assert result["outputs"][0]["status"] == "identical" and result["coverage"]["unexamined_nodes"] == 6
    assert any("the target has no such body" in note for note in result["notes"])


def test_silero_at_both_rates_is_examined_in_both_branches(tmp_path):
    model = shared("data/models/silero_vad/silero_vad.onnx")
    start = {"state": np.zeros((2, 1, 128), np.float32)}
    samples = [
        start | {"input": normal(1, 288 * k, seed=i) / 10, "sr": np.array(8000 * k)} for i, k in enumerate([1, 2] * 2)
    ]
    result = inspect(tmp_path / "out", model, "--input", save_samples(tmp_path / "in", samples), "--no-timing")
    for branch in ("then_branch", "else_branch"):
        assert sum(row["encoding"] is not None for row in result["tensors"] if f"If_0/{branch}" in row["name"]) >= 5
    runs = ([run["stateN"] for run in run_model(path, samples)] for path in (model, tmp_path / "out/quantized.onnx"))
    assert rows(result, "outputs")["stateN"]["sqnr_db"] == pytest.approx(sqnr_db(*runs), abs=0.1)
