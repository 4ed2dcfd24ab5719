"""The repairs of `fix` that widen no product, and the forms of model that it keeps."""

import json
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper
from support.fixing import Case, normal
from support.oracle import kernels_saturate, load_samples, node, run_model, save_model, sqnr_db
from support.product import shared


def loads_by_default(model):
    try:
        ort.InferenceSession(model)
    except ort.capi.onnxruntime_pybind11_state.InvalidGraph:
        return False
    return True


def operators(path):
    return Counter(n.op_type for n in onnx.load(path).graph.node)


def fused_operators(path, folder):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "fused.onnx")
    ort.InferenceSession(path, options)
    return operators(folder / "fused.onnx")


def encoded_ranges(path):
    """By the operator whose result is rounded."""
    graph = onnx.load(path).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {n.output[0]: n.op_type for n in graph.node}
    for n in (n for n in graph.node if n.op_type == "QuantizeLinear"):
        scale, zero = constants[n.input[1]], constants[n.input[2]]
        yield (
            makers.get(n.input[0]),
            [(code - int(zero)) * float(scale) for code in (np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max)],
        )


UNEVEN = np.geomspace(1, 100, 8).astype(np.float32)
SPREAD = UNEVEN.reshape(8, 1, 1)
# What lies between a convolution whose channels are uneven, and one that evens them out.
BETWEEN = {
    "a Relu and a pool": [node("Relu", "a", "r"), node("MaxPool", "r", "b", kernel_shape=[2, 2])],
    "a residual sum": [node("Conv", "x w1 b1", "skip"), node("LeakyRelu", "a", "r"), node("Add", "r skip", "b")],
    "a gate": [
        node("Conv", "x gate", "g"),
        node("GlobalAveragePool", "g", "p"),
        node("Sigmoid", "p", "s"),
        node("Mul", "a s", "b"),
    ],
    "a constant": [node("Add", "a offset", "r"), node("Pad", "r pads", "b")],
}


def uneven_convolutions(folder, between):
    constants = {
        "w1": normal(8, 4, 1, 1) * SPREAD[:, None],
        "b1": normal(8) * UNEVEN,
        "w2": normal(12, 8, 3, 3) / SPREAD,
    }
    constants |= {"gate": normal(8, 4, 1, 1, seed=1), "offset": SPREAD, "pads": np.int64([0, 0, 1, 1] * 2)}
    nodes = [node("Conv", "x w1 b1", "a"), *between, node("Conv", "b w2", "y")]
    model = save_model(folder / "model.onnx", nodes, {"x": [1, 4, 16, 16]}, ["y"], constants, opset=13)
    return Case(folder, model, [{"x": normal(1, 4, 16, 16, seed=seed)} for seed in range(16)])


@pytest.mark.parametrize("between", BETWEEN)
def test_uneven_channels_are_equalised_for_free(tmp_path, between):
    case = uneven_convolutions(tmp_path, BETWEEN[between])
    target = case.quantized(per_channel=True)
    goal = case.decibels(target) + 10
    repair = case.fix(target, "--min-sqnr", goal, "--max-bits", 8)
    assert "equalisation" in case.kinds() and repair["after"]["cost"] == 100
    assert set(operators(case.fixed) - operators(target)) <= {"DequantizeLinear"}
    assert case.decibels(case.fixed) >= goal
    unseen = [{"x": normal(1, 4, 16, 16, seed=seed)} for seed in range(100, 116)]
    assert case.decibels(case.fixed, unseen) > goal - 2
    if case.kinds() == ["equalisation"]:
        assert case.decibels(case.fixed.with_name("fixed_float.onnx"), unseen) > 100


def test_outliers_are_smoothed_past_a_residual_sum(tmp_path):
    gains = np.float32([60] + [1] * 31)
    constants = {"gamma": gains, "beta": normal(32) / 8, "w": normal(32, 24) / 6 / gains[:, None], "down": 1 / gains}
    nodes = [node("LayerNormalization", "x gamma beta", "n"), node("MatMul", "n w", "y"), node("Tanh", "n", "z")]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [1, 64, 32]}, ["y", "z"], constants)
    case = Case(tmp_path, model, [{"x": normal(1, 64, 32, seed=seed)} for seed in range(8)])
    repair = case.fix("--min-sqnr", 22, "--max-bits", 8)
    assert case.kinds() == ["smoothing"] and repair["before"]["sqnr_db"] < 12
    assert repair["after"]["int8_mac_share"] == 1 and repair["after"]["cost"] > 100
    assert case.decibels(case.fixed) > 22 and case.decibels(case.fixed.with_name("fixed_float.onnx")) > 100


@pytest.mark.parametrize("form", ["product", "choice"])
@pytest.mark.parametrize("depth", [-1e4, np.finfo(np.float32).min])
def test_a_mask_is_made_small(tmp_path, form, depth):
    masking = {
        "product": [
            node("Sub", "one keep", "hidden"),
            node("Mul", "hidden depth", "mask"),
            node("Add", "scores mask", "masked"),
        ],
        "choice": [
            node("Cast", "keep", "shown", to=onnx.TensorProto.BOOL),
            node("Where", "shown none depth", "mask"),
            node("Add", "scores mask", "masked"),
        ],
    }
    nodes = [
        node("MatMul", "x q", "scores"),
        *masking[form],
        node("Softmax", "masked", "p"),
        node("MatMul", "p v", "y"),
    ]
    constants = {
        "q": normal(16, 16) / 4,
        "v": normal(16, 16, seed=1),
        "one": np.float32(1),
        "none": np.float32(0),
        "depth": np.float32(depth),
    }
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [32, 16], "keep": [1, 16]}, ["y"], constants)
    samples = [{"x": normal(32, 16, seed=seed), "keep": np.float32([np.arange(16) < 8 + seed])} for seed in range(8)]
    case = Case(tmp_path, model, samples)
    repair = case.fix("--min-sqnr", 22, "--max-bits", 8)
    assert case.kinds() == ["mask"] and repair["before"]["sqnr_db"] < 6 and case.decibels(case.fixed) > 22
    assert case.decibels(case.fixed.with_name("fixed_float.onnx")) > 80


def test_the_parts_of_a_joined_output_get_their_own_scales(tmp_path):
    nodes = [node("MatMul", "x w", "large"), node("MatMul", "x v", "small"), node("Concat", "large small", "y", axis=1)]
    constants = {"w": normal(16, 4) * 100, "v": normal(16, 400)}
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [32, 16]}, ["y"], constants, opset=13)
    case = Case(tmp_path, model, [{"x": normal(32, 16, seed=seed)} for seed in range(8)])
    target = case.quantized(per_channel=True)
    case.fix(target, "--min-sqnr", case.decibels(target) + 8, "--max-bits", 8)
    assert case.kinds() == ["separate_scales"]
    small = ([run["y"][:, 4:] for run in run_model(path, case.samples)] for path in (model, case.fixed))
    assert sqnr_db(*small) > 30
    assert [port.name for port in onnx.load(case.fixed).graph.output] == ["y"]


def test_rounding_errors_are_made_to_cancel_on_new_inputs_too(tmp_path):
    """The inputs are much alike along each row, so one weight can make up for its neighbour's error."""

    def sample(seed):
        return {"x": np.sin(normal(1, 8, 32, 32, seed=seed).cumsum(3).cumsum(2) / 16)}

    model = save_model(
        tmp_path / "model.onnx",
        [node("Conv", "x w", "y", pads=[1] * 4)],
        {"x": [1, 8, 32, 32]},
        ["y"],
        {"w": normal(16, 8, 3, 3)},
    )
    case = Case(tmp_path, model, [sample(seed) for seed in range(16)])
    target = case.quantized(per_channel=True, activation_type=ort.quantization.QuantType.QUInt16)
    case.fix(target, "--min-sqnr", case.decibels(target) + 4)
    assert case.kinds() == ["rounding"]
    unseen = [sample(seed) for seed in range(100, 116)]
    assert case.decibels(case.fixed, unseen) > case.decibels(target, unseen) + 3

    # A converter that rounds the float model's weights by their largest finds the same ones.
    (weights,) = (
        numpy_helper.to_array(t)
        for t in onnx.load(case.fixed.with_name("fixed_float.onnx")).graph.initializer
        if t.name == "w"
    )
    steps = np.abs(weights).max((1, 2, 3), keepdims=True) / 127
    assert np.abs(weights / steps - np.round(weights / steps)).max() < 1e-3
    assert np.abs(weights - normal(16, 8, 3, 3)).max() <= steps.max()


def test_a_range_stays_within_what_its_operator_gives(tmp_path):
    nodes = [node("MatMul", "x w", "scores"), node("Softmax", "scores", "p"), node("MatMul", "p v", "y")]
    model = save_model(
        tmp_path / "model.onnx", nodes, {"x": [32, 16]}, ["y"], {"w": normal(16, 64), "v": normal(64, 16)}
    )
    case = Case(tmp_path, model, [{"x": normal(32, 16, seed=seed)} for seed in range(4)])
    case.fix("--min-sqnr", 60)
    assert dict(encoded_ranges(case.fixed))["Softmax"] == pytest.approx([0, 1], abs=1e-3)


def corpus_case(folder, name, samples):
    source = shared(f"data/corpus/{name}")
    facts = json.loads((source / "case.json").read_text())
    zoo = shared(f"data/zoo/{facts['model']}")
    return Case(folder, zoo / "float.onnx", load_samples(zoo / "inputs")[:samples]), source / facts["target"]


def test_asymmetric_weights_stay_fit_for_integer_kernels(tmp_path):
    case, target = corpus_case(tmp_path, "qnn/mobile-w8a8", 8)
    case.fix(target, "--min-sqnr", case.decibels(target) + 2, "--max-bits", 8)
    assert "per_channel" in case.kinds()
    assert fused_operators(case.fixed, tmp_path)["QLinearConv"] == fused_operators(target, tmp_path)["QLinearConv"]
    ort.InferenceSession(case.fixed).run(None, case.samples[0])


def test_codes_that_are_only_moved_can_be_widened(tmp_path):
    case, target = corpus_case(tmp_path, "onnxruntime/detector-qoperator", 8)
    case.fix(target, "--min-sqnr", 48)
    assert case.decibels(case.fixed) > 48
    ort.InferenceSession(case.fixed).run(None, case.samples[0])


def test_kernels_that_the_runtime_lacks_are_costed(tmp_path):
    case, target = corpus_case(tmp_path, "aimet/unet-cle", 8)
    repair = case.fix(target, "--min-sqnr", case.decibels(target) + 10)
    assert fused_operators(case.fixed, tmp_path)["QLinearConv"] < fused_operators(target, tmp_path)["QLinearConv"] / 2
    assert repair["after"]["cost"] > 140


@pytest.mark.parametrize(
    ("name", "gain", "kept"),
    [
        ("onnxruntime/vit-nbits", 10, "MatMulNBits"),
        ("modelopt/vit-int4", 10, "DequantizeLinear"),
        ("modelopt/unet-fp8", 1, "DequantizeLinear"),
        ("modelopt/mobile-int8", 3, "QuantizeLinear"),
        ("nncf/vit-transformer", 6, "QuantizeLinear"),
    ],
)
def test_a_model_is_repaired_in_its_own_terms(tmp_path, name, gain, kept):
    case, target = corpus_case(tmp_path, name, 8)
    case.fix(target, "--min-sqnr", 0)
    start = case.result["repair"]["before"]["sqnr_db"]
    repair = case.fix(target, "--min-sqnr", start + gain)
    before, after = onnx.load(target), onnx.load(case.fixed)
    assert repair["changes"] and all(change["gain"] > -0.5 for change in repair["changes"])
    assert 0 < operators(case.fixed)[kept] <= operators(target)[kept]
    assert operators(case.fixed)["Cast"] <= operators(target)["Cast"]
    assert (after.graph.input, after.graph.output[0].type) == (before.graph.input, before.graph.output[0].type)
    # ONNX Runtime's optimiser takes FP8 codes for integers, and it truncates float16 values; in the targets too.
    assert ("fails the starting model too" in repair["verdict"]) == (
        name in ("modelopt/unet-fp8", "modelopt/mobile-int8")
    )
    assert "fixed_7bit.onnx" not in repair["files"] or kernels_saturate(tmp_path)
    assert (repair["default_run"] is not None) == loads_by_default(case.fixed)
    # Stock ONNX Runtime's QuantizeLinear truncates float16 values.
    if name != "modelopt/mobile-int8":
        assert case.decibels(case.fixed) >= start + gain - 0.05


def test_a_repair_inside_a_branch_leaves_the_other_as_it_was(tmp_path):
    def save(name, rounding):
        def branch(nodes, **constants):
            port = helper.make_tensor_value_info("r", onnx.TensorProto.FLOAT, [32, 16])
            return helper.make_graph(
                nodes, "body", [], [port], [numpy_helper.from_array(v, k) for k, v in constants.items()]
            )

        layers = [node("MatMul", "h w", "t"), *rounding, node("MatMul", "u w", "r")]
        taken = branch(layers, w=normal(16, 16), step=np.float32(0.01), zero=np.int8(0))
        other = branch([node("MatMul", "square w", "t"), node("Tanh", "t", "r")], w=normal(16, 16, seed=1))
        nodes = [node("Neg", "x", "h"), node("Mul", "h h", "square"), node("Not", "off", "on")]
        nodes += [node("If", "on", "chosen", then_branch=taken, else_branch=other), node("Add", "chosen x", "y")]
        return save_model(tmp_path / name, nodes, {"x": [32, 16], "off": (bool, [])}, ["y"])

    samples = [{"x": normal(32, 16, seed=seed), "off": np.array(False)} for seed in range(6)]
    case = Case(tmp_path, save("model.onnx", [node("Identity", "t", "u")]), samples)
    target = save(
        "int8.onnx", [node("QuantizeLinear", "t step zero", "q"), node("DequantizeLinear", "q step zero", "u")]
    )
    for goal, kind in (30, "range"), (70, "16_bits"):
        case.fix(target, "--min-sqnr", goal)
        assert kind in case.kinds() and case.decibels(case.fixed) > goal and operators(case.fixed)["If"] == 1
        other = [sample | {"off": np.array(True)} for sample in samples]
        assert np.array_equal(*(run_model(path, other)[0]["y"] for path in (target, case.fixed)))


def test_silero_is_quantized_and_repaired_at_one_rate_and_still_runs_at_the_other(tmp_path):
    start = {"state": np.zeros((2, 1, 128), np.float32), "sr": np.array(16000)}
    samples = [{"input": normal(1, 576, seed=seed) / 10} | start for seed in range(8)]
    case = Case(tmp_path, shared("data/models/silero_vad/silero_vad.onnx"), samples)
    repair = case.fix("--min-sqnr", 30)
    assert repair["changes"] and 30 <= case.decibels(case.fixed) < 90
    slower = [{"input": normal(1, 288) / 10} | start | {"sr": np.array(8000)}]
    expected, found = (run_model(path, slower)[0]["stateN"] for path in (case.model, case.fixed))
    assert np.allclose(expected, found, atol=0.05)
