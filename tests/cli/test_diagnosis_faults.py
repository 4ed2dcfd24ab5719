"""Errors that quantization does not explain: wrong inputs, wrong kernels and values that do not fit."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from support.faults import (
    Net,
    conv,
    conv_constants,
    faults,
    findings,
    first,
    normal,
    rounded_weight,
    small_cnn,
    weight_codes,
)
from support.oracle import node, run_model, save_model, save_samples
from support.product import DIGITS, inspect, layerscope, rows, shared

LAYERS = ["x", "ra", "rb", "y"]
MEAN, DEVIATION = (np.float32(values).reshape(3, 1, 1) for values in ([0.4, 0.5, 0.3], [0.6, 0.7, 0.8]))
SLIPS = {
    "HWC": lambda x, _: x.transpose(0, 2, 3, 1).reshape(x.shape),
    "BGR": lambda x, _: x[:, ::-1],
    "255": lambda x, _: x * 255,
    "twice": lambda x, _: (x - MEAN) / DEVIATION,
}


@pytest.mark.parametrize("dumped", [LAYERS, LAYERS[1:]], ids=["input dumped", "input not dumped"])
@pytest.mark.parametrize("quantized", [False, True], ids=["float", "uint8"])
@pytest.mark.parametrize("slip", SLIPS)
def test_device_was_fed_something_else(tmp_path, slip, quantized, dumped):
    net = small_cnn(tmp_path, samples=2)
    encodings = net.calibrate(LAYERS) if quantized else None
    weights = {name: rounded_weight(net.constants[name]) for name in ("a_w", "b_w", "y_w")}
    result = net.inspect(net.dumps(net.run_device({"x": SLIPS[slip]}, encodings, weights), only=dumped))
    assert slip in first(result, "input", "x")["evidence"]
    assert len(result["findings"]) == 1


def test_another_layout_is_no_fault(tmp_path):
    constants = conv_constants(1, "a", 8, 8) | conv_constants(2, "y", 8, 8) | {"zero": np.float32(0)}
    nodes = [conv("x", "a"), node("Mul", "a zero", "flat"), conv("a", "y")]
    net = Net(tmp_path, nodes, [{"x": normal(0, 1, 8, 8, 8)}], ["y", "flat"], constants)
    result = net.inspect(net.dumps([{name: value.transpose(0, 2, 3, 1) for name, value in net.values[0].items()}]))
    assert result["findings"] == []
    assert rows(result)["a"]["permutation"] == [0, 3, 1, 2]
    assert "cannot be told" in " ".join(rows(result)["flat"]["inferences"])


def test_nan_in_the_deployed_run_alone(tmp_path):
    # Folding the Mul into the weights overflows them. Probing the Conv's output prevents the folding.
    constants = {"w": np.full((2, 2, 1, 1), 1e25, np.float32), "k": np.float32(1e25)}
    nodes = [node("Conv", "x w", "c"), node("Mul", "c k", "m"), node("Neg", "m", "y")]
    net = Net(tmp_path, nodes, [{"x": normal(0, 1, 2, 4, 4, scale=1e-30)}], ["y"], constants)
    [finding] = net.inspect(net.model)["findings"]
    assert finding["cause"] == "runtime"
    assert "the deployed run has NaN or Inf" in finding["evidence"]


def test_nan_in_the_probed_run_alone(tmp_path):
    # ONNX Runtime computes float16 in float32 on a CPU, so only true float16 makes Inf / Inf.
    net = Net(tmp_path, [node("Mul", "x x", "s"), node("Div", "s s", "y")], [{"x": normal(0, 64) + 300}], ["y"])
    half = save_model(tmp_path / "half.onnx", net.nodes, {"x": (np.float16, [64])}, ["y"])
    result = net.inspect(half)
    assert [(f["cause"], f["tensor"]) for f in result["findings"]] == [("overflow", "s"), ("runtime", "y")]
    assert "the probed run has NaN or Inf" in result["findings"][1]["evidence"]


def test_integer_kernels_that_saturate(tmp_path):
    samples = [{"x": np.full((4, 64), 255, np.float32)}]
    net = Net(tmp_path, [node("MatMul", "x w", "y")], samples, ["y"], {"w": np.full((64, 16), 127, np.float32)})
    twin = net.quantized({"x": (1, 0), "y": (2072640 / 255, 0)}, {"w": (np.full((64, 16), 127, np.int8), 1)})
    result = net.inspect(twin)
    assert rows(result)["y"]["target_range"]["max"] == pytest.approx(2072640)
    saturates = ort.InferenceSession(twin).run(None, samples[0])[0].max() < 2e6
    assert [finding["cause"] for finding in result["findings"]] == (["runtime"] if saturates else [])
    if not saturates:
        pytest.skip("this CPU's 8-bit kernels do not saturate, so only the absence of a finding was checked")
    assert "7-bit weights" in result["findings"][0]["advice"]


@pytest.mark.parametrize("broken", [lambda v, _: normal(9, *v.shape), lambda v, _: v * 0], ids=["noise", "zeros"])
def test_one_broken_operator(tmp_path, broken):
    constants = conv_constants(1, "a", 3, 8) | conv_constants(2, "y", 8, 8) | {"g": normal(3, 8), "h": normal(4, 8)}
    nodes = [conv("x", "a"), node("GroupNormalization", "a g h", "n", num_groups=2), conv("n", "y")]
    net = Net(tmp_path, nodes, [{"x": normal(seed, 1, 3, 8, 8)} for seed in range(2)], ["y"], constants)
    result = net.inspect(net.dumps(net.run_device({"n": broken})))
    assert first(result, "mismatch", "n")["node"] == "GroupNormalization_n"
    assert len(result["findings"]) == 1
    assert rows(result)["y"]["sqnr_db"] < 3


def read_pb(path):
    return numpy_helper.to_array(onnx.load_tensor(path))


def test_fused_kernel_that_reads_the_wrong_data(tmp_path):
    constants = conv_constants(1, "a", 4, 4) | conv_constants(2, "b", 4, 4) | conv_constants(3, "c", 4, 4)
    nodes = [conv("x", "a"), conv("a", "b"), conv("b", "c"), node("Relu", "c", "r"), node("Add", "r b", "y")]
    net = Net(tmp_path, nodes, [{"x": normal(0, 1, 4, 8, 8)}], ["y"], constants)
    device = net.run_device({"y": lambda _, values: values["r"] + values["a"]})
    finding = first(net.inspect(net.dumps(device, only="aby"), "--reproduce", "y"), "mismatch", "y")
    assert finding["nodes"] == ["Conv_c", "Relu_r", "Add_y"]
    assert "reads 'a' in place of 'b'" in finding["evidence"]

    [case] = (tmp_path / "out" / "reproduce").iterdir()
    onnx.checker.check_model(case / "model.onnx", full_check=True)
    assert [step.op_type for step in onnx.load(case / "model.onnx").graph.node] == ["Conv", "Relu", "Add"]
    given = read_pb(case / "test_data_set_0" / "input_0.pb")
    np.testing.assert_array_equal(given, device[0]["b"])
    np.testing.assert_array_equal(read_pb(case / "target_output_0.pb"), device[0]["y"])
    [outputs] = run_model(case / "model.onnx", [{"b": given}])
    np.testing.assert_allclose(outputs["y"], read_pb(case / "test_data_set_0" / "output_0.pb"), atol=1e-5)


def test_reproduce_refuses_an_unknown_name(tmp_path):
    net = small_cnn(tmp_path)
    arguments = net.model, net.model, "--input", net.sample_folder, "-o", tmp_path / "out", "--reproduce", "nothing"
    assert "no node of the reference is named 'nothing'" in layerscope("inspect", *arguments, status=2).stderr


CHANGES = {
    "gain": (lambda v, _: v * 1.5, "gain of 1.5"),
    "offset": (lambda v, _: v + 0.25, "offset of 0.25"),
    "channel_order": (lambda v, _: np.roll(v, 2, axis=1), "rotated by 2"),
    "shift": (lambda v, _: np.roll(v, 1, axis=3), "by 1 along axis 3"),
    "channel_gain": (lambda v, _: v + np.float32(np.arange(8) == 5).reshape(8, 1, 1), "channel 5"),
}


@pytest.mark.parametrize("pattern", CHANGES)
def test_the_form_of_a_mismatch_is_named(tmp_path, pattern):
    net = small_cnn(tmp_path)
    change, words = CHANGES[pattern]
    result = net.inspect(net.dumps(net.run_device({"b": change})))
    finding = first(result, "mismatch", "b")
    assert (finding["pattern"], len(result["findings"])) == (pattern, 1)
    assert words in finding["evidence"]


@pytest.mark.parametrize("quantized", [False, True])
def test_a_dropped_relu_is_no_gain_of_one(tmp_path, quantized):
    net = small_cnn(tmp_path)
    nodes = [step for step in net.nodes if step.output[0] != "rb"]
    nodes[2:] = [node("Conv", "ra b_w b_b", "rb", pads=[1] * 4), nodes[3]]
    encodings = net.calibrate(["x", "ra", "y"]) | {"rb": net.calibrate(["b"])["b"]}
    finding = first(net.inspect(net.quantized(encodings if quantized else {}, nodes=nodes)), "mismatch", "rb")
    assert finding["pattern"] == "missing_relu"
    assert "skips the Relu" in finding["evidence"] and finding["gain"] is None


def test_gain_in_the_first_layer_is_not_blamed_on_the_input(tmp_path):
    net = Net(tmp_path, [node("MatMul", "x w", "y")], [{"x": normal(0, 8, 16)}], ["y"], {"w": normal(1, 16, 16)})
    result = net.inspect(net.dumps([{"y": net.values[0]["y"] * 1.5}]))
    assert rows(result)["y"]["cosine"] == pytest.approx(1)
    assert first(result, "mismatch", "y")["gain"] == pytest.approx(1.5)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_codes_that_were_not_dequantized(tmp_path, dtype):
    net = small_cnn(tmp_path)
    results = net.run_device()
    for values in results:
        values["y"] = np.clip(np.rint(values["y"] / 0.02) + 121, 0, 255).astype(dtype)
    result = net.inspect(net.dumps(results))
    said = " ".join(rows(result)["y"]["inferences"] + [finding["evidence"] for finding in result["findings"]])
    assert all(words in said for words in ("not dequantized", "scale 0.02", "zero point 121")), said


def test_weights_that_are_no_rounding_of_the_reference(tmp_path):
    net = small_cnn(tmp_path)
    codes, scale = weight_codes(net.constants["b_w"])
    twin = net.quantized(net.calibrate(LAYERS), {"b_w": (codes[:, ::-1], scale)})
    finding = first(net.inspect(twin), "mismatch", "b")
    assert finding["weight"] == "b_w"
    assert "axis 1: the channels are reversed" in finding["evidence"]


def test_rescaling_across_layers_is_no_fault(tmp_path):
    net = small_cnn(tmp_path)
    gains = np.linspace(0.5, 3, 8, dtype=np.float32)
    equalised = {
        "a_w": net.constants["a_w"] * gains.reshape(8, 1, 1, 1),
        "a_b": net.constants["a_b"] * gains,
        "b_w": net.constants["b_w"] / gains.reshape(1, 8, 1, 1),
    }
    result = net.inspect(save_model(tmp_path / "equal.onnx", net.nodes, net.inputs, ["y"], net.constants | equalised))
    assert result["findings"] == []
    assert [(rewrite["kind"], rewrite["tensors"]) for rewrite in result["rewrites"]] == [("equalisation", ["a", "ra"])]


def test_a_fault_that_later_layers_saturate_is_still_listed(tmp_path):
    net = small_cnn(tmp_path)
    codes, scale = weight_codes(net.constants["b_w"])
    first(net.inspect(net.quantized(net.calibrate(LAYERS), {"b_w": (codes, scale * 100)})), "mismatch", "b")


def test_noise_that_could_be_either_is_unknown(tmp_path):
    net = small_cnn(tmp_path)
    noisy = {"rb": lambda value, values: value * (1 + normal(values["sample"], *value.shape, scale=0.06))}
    dumps = net.dumps(net.run_device(noisy, net.calibrate(LAYERS)), only=LAYERS)
    first(net.inspect(dumps), "unknown", "rb")


def spelled_out_norm(folder):
    nodes = [
        node("ReduceMean", "x last", "mean"),
        node("Sub", "x mean", "centred"),
        node("Pow", "centred two", "squares"),
        node("ReduceMean", "squares last", "variance"),
        node("Sqrt", "variance", "deviation"),
        node("Div", "centred deviation", "y"),
    ]
    samples = [{"x": np.sign(normal(0, 4, 64)) * 300 + normal(1, 4, 64)}]
    return Net(folder, nodes, samples, ["y"], {"last": np.int64([-1]), "two": np.float32(2)})


def test_float16_overflow(tmp_path):
    net = spelled_out_norm(tmp_path)
    constants = {**net.constants, "two": np.float16(2)}
    half = save_model(tmp_path / "half.onnx", net.nodes, {"x": (np.float16, [4, 64])}, ["y"], constants, opset=21)
    result = net.inspect(half)
    assert first(result, "overflow", "squares")["pattern"] == "float16"
    assert len(findings(result)) == 1
    first(net.inspect(net.dumps([{"y": np.zeros((4, 64), np.float16)}])), "overflow", "squares")


def test_float16_overflow_is_foreseen_from_the_float_model(tmp_path):
    assert faults(spelled_out_norm(tmp_path).inspect()) == [("overflow", "squares")]


def test_bias_that_overflows_int32(tmp_path):
    constants = {"w": np.float32([1, 1e-7]).reshape(2, 1, 1, 1), "b": np.float32([1, 5])}
    samples = [{"x": np.random.default_rng(0).integers(0, 8, (1, 1, 8, 8)).astype(np.float32) / 2}]
    net = Net(tmp_path, [node("Conv", "x w b", "y")], samples, ["y"], constants)
    weights = {
        "w": (np.full((2, 1, 1, 1), 100, np.int8), [0.01, 1e-9]),
        "b": (np.int32([200, 2**31 - 1]), [0.005, 5e-10]),
    }
    finding = first(net.inspect(net.quantized({"x": (0.5, 0), **net.calibrate(["y"])}, weights)), "overflow", "y")
    assert finding["channel"] == 1
    assert "at least 4.66e-09" in finding["advice"]


def test_wraparound_in_one_sample_of_a_hundred(tmp_path):
    samples = [{"x": normal(seed, 1, 10)} for seed in range(100)]
    samples[61]["x"][0, 3] = 15
    net = Net(tmp_path, [node("Softmax", "x", "y")], samples, ["y"])
    results = net.run_device(encodings={"y": (1 / 256, 0)})
    results[61]["y"][0, 3] = 0
    result = net.inspect(net.dumps(results))
    finding = first(result, "overflow", "y")
    assert (finding["sample"], finding["pattern"]) == (61, "wraparound")
    assert "061" in result["sample_names"]["61"]


def with_one(values, index, special):
    return np.where(np.arange(values.size) == index, np.float32(special), values)


ZEROS, ONES, RAMP = np.zeros(16, np.float32), np.ones(16, np.float32), np.arange(16, dtype=np.float32)


@pytest.mark.parametrize(
    ("reference", "target", "cause", "words"),
    [
        (ZEROS, ZEROS, None, ""),
        (ONES, ZEROS, "mismatch", "all zeros"),
        (ZEROS, ONES, "mismatch", "should be all zeros"),
        (RAMP, with_one(RAMP, 5, np.nan), "overflow", "NaN at index 5"),
        (with_one(RAMP, 5, -np.inf), with_one(RAMP, 5, -np.inf), None, ""),
    ],
)
def test_zeros_and_nan(tmp_path, reference, target, cause, words):
    net = Net(tmp_path, [node("Add", "x c", "y")], [{"x": ZEROS}], ["y"], {"c": reference})
    result = net.inspect(net.dumps([{"y": target}]))
    if cause is None:
        assert (rows(result)["y"]["status"], result["findings"]) == ("identical", [])
    else:
        assert words in first(result, cause, "y")["evidence"]


@pytest.mark.parametrize(("indices", "words"), [([1, 4, 2], None), ([1, 2, 99], "index 99"), ([1, 2, 0], "no tie")])
def test_top_k_indices(tmp_path, indices, words):
    nodes = [node("TopK", "x k", "top order"), node("Gather", "table order", "y")]
    constants = {"k": np.int64([3]), "table": np.ones(6, np.float32)}
    net = Net(tmp_path, nodes, [{"x": np.float32([0.1, 0.9, 0.5, 0.2, 0.5, 0.3])}], ["top", "order", "y"], constants)
    result = net.inspect(net.dumps([{**net.values[0], "order": np.int64(indices)}]))
    if words is None:
        assert result["findings"] == []
    else:
        assert words in first(result, "mismatch", "order")["evidence"]


def test_selection_padded_with_zero_rows(tmp_path):
    corners = np.arange(6, dtype=np.float32).reshape(1, 6, 1) * 10 + np.float32([0, 0, 5, 5])
    sample = {"boxes": corners, "scores": np.float32([[[0.1, 0.9, 0.2, 0.8, 0.7, 0.3]]])}
    constants = {"most": np.int64([6]), "overlap": np.float32([0.5]), "least": np.float32([0.5])}
    net = Net(
        tmp_path, [node("NonMaxSuppression", "boxes scores most overlap least", "kept")], [sample], ["kept"], constants
    )
    result = net.inspect(net.dumps([{**sample, "kept": np.pad(net.values[0]["kept"], [(0, 2), (0, 0)])}]))
    assert "5 rows where 3 are due" in first(result, "mismatch", "kept")["evidence"]


def test_branches_that_vary_are_no_fault(tmp_path):
    model = shared("data/models/silero_vad/silero_vad.onnx")
    sample = {"input": normal(0, 1, 576, scale=0.1), "state": np.zeros((2, 1, 128), np.float32), "sr": np.int64(16000)}
    samples = [sample, sample | {"input": normal(0, 1, 288, scale=0.1), "sr": np.int64(8000)}]
    result = inspect(tmp_path / "out", model, model, "--input", save_samples(tmp_path / "in", samples), "--no-timing")
    assert result["findings"] == []
    assert result["diagnosis"]["verdict"] == "Every compared tensor is identical to the reference's."


def test_random_operators_are_no_fault(tmp_path):
    nodes = [node("RandomNormalLike", "x", "noise"), node("Add", "x noise", "y"), node("Neg", "x", "z")]
    net = Net(tmp_path, nodes, [{"x": normal(0, 64)}], ["y", "z"])
    assert net.inspect(net.model)["findings"] == []


@pytest.mark.parametrize("bad", [0, 1, 2])
def test_a_fault_is_traced_to_its_stage(tmp_path, bad):
    net = small_cnn(tmp_path)
    encodings = net.calibrate(LAYERS)
    if bad == 0:
        net.constants["b_b"] = net.constants["b_b"] * 0
    if bad == 1:
        encodings["rb"] = (encodings["rb"][0] / 6, 0)
    stages = [
        save_model(tmp_path / "optimised.onnx", net.nodes, net.inputs, ["y"], net.constants),
        net.quantized(encodings),
        net.dumps(net.run_device({"b": lambda value, _: value * (0.5 if bad == 2 else 1)}, encodings), only=LAYERS),
    ]
    result = net.inspect(*stages)
    finding = first(result, *[("mismatch", "b"), ("clipping", "rb"), ("mismatch", "rb")][bad])
    assert result["diagnosis"]["first_bad_stage"] == finding["stage"] == Path(stages[bad]).name
    assert len(faults(result)) == (0 if bad == 1 else 1)


def test_results_do_not_depend_on_threads(tmp_path):
    net = small_cnn(tmp_path, samples=40)
    encodings = net.calibrate(LAYERS)
    twin = net.quantized(encodings | {"rb": (encodings["rb"][0] / 4, 0)})
    one, four = (net.inspect(twin, "--threads", threads) for threads in (1, 4))
    first(one, "clipping", "rb")
    assert one["findings"] == four["findings"]


@pytest.mark.parametrize(
    ("before", "after", "blamed"), [("conv2", "scaled", "conv3/sums"), ("plain", "conv2", "conv2")]
)
def test_a_step_that_the_conversion_added_is_named(tmp_path, before, after, blamed):
    model = onnx.load(DIGITS / "float.onnx")
    position = next(i for i, n in enumerate(model.graph.node) if n.output[0] == "conv2")
    for n in model.graph.node:
        n.input[:] = [after if name == "conv2" else name for name in n.input]
    model.graph.node[position].output[0] = before
    model.graph.node.insert(position + 1, onnx.helper.make_node("Mul", [before, "gain"], [after]))
    model.graph.initializer.append(numpy_helper.from_array(np.float32(1.5), "gain"))
    onnx.save(model, tmp_path / "target.onnx")
    arguments = [DIGITS / "float.onnx", tmp_path / "target.onnx", "--input", DIGITS / "inputs.npy", "--limit", 4]
    finding = inspect(tmp_path / "out", *arguments)["findings"][0]
    assert (finding["tensor"], finding["pattern"], finding["gain"]) == (blamed, "gain", pytest.approx(1.5, 0.01))
    assert f"the target computes '{({before, after} - {'conv2'}).pop()}'" in finding["evidence"]


@pytest.mark.parametrize("decoded", [False, True])
def test_a_rounding_that_nothing_reads_is_not_paired(tmp_path, decoded):
    net = small_cnn(tmp_path)
    unread = [node("QuantizeLinear", "ra step zero", "q"), node("DequantizeLinear", "q step zero", "dq")][: 1 + decoded]
    constants = net.constants | {"step": np.float32(0.5), "zero": np.uint8(0)}
    result = net.inspect(save_model(tmp_path / "t.onnx", net.nodes + unread, net.inputs, ["y"], constants))
    assert rows(result)["ra"]["status"] == "identical" and result["findings"] == []
