"""`inspect` without a target: the built-in quantizer, device profiles, partitioning and the roofline."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.oracle import load_samples, node, quantize_static, run_model, save_model, save_samples, sqnr_db
from support.product import inspect, layerscope, rows, shared

QUICK = ("--no-timing", "--no-diagnose")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def simulate(tmp_path, model, samples, *flags):
    """The result, and the quantized model's path."""
    inputs = save_samples(tmp_path / "inputs", samples)
    return inspect(tmp_path / "out", model, "--input", inputs, *QUICK, *flags), tmp_path / "out" / "quantized.onnx"


def output_db(reference, target, samples):
    expected, actual = run_model(reference, samples), run_model(target, samples)
    return {name: sqnr_db([s[name] for s in expected], [s[name] for s in actual]) for name in expected[0]}


def operators(path):
    return [n.op_type for n in onnx.load(path).graph.node]


def constants_read_by(path, op, slot):
    graph = onnx.load(path).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return {n.input[0]: constants[n.input[slot]] for n in graph.node if n.op_type == op}


@pytest.fixture
def network(tmp_path):
    """Conv, BatchNorm and Relu; an operator that no profile has; another Conv."""
    nodes = [
        node("Conv", "x w1", "c1", pads=[1] * 4),
        node("BatchNormalization", "c1 gamma beta mean variance", "n1"),
        node("Relu", "n1", "r1"),
        node("Softsign", "r1", "s"),
        node("Conv", "s w2 b2", "y"),
    ]
    constants = {"w1": normal(8, 4, 3, 3), "w2": normal(2, 8, 1, 1), "b2": normal(2), "variance": normal(8) ** 2 + 1}
    constants |= {name: normal(8, seed=seed) for seed, name in enumerate(("gamma", "beta", "mean"), 1)}
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [1, 4, 8, 8]}, ["y"], constants, opset=11)
    return model, [{"x": normal(1, 4, 8, 8, seed=seed)} for seed in range(4)]


def test_an_unsupported_operator_splits_the_model(tmp_path, network):
    result, quantized = simulate(tmp_path, *network)
    assert result["run"]["simulated"]
    assert [(layer["nodes"], layer["subgraph"]) for layer in result["layers"]] == [
        (["Conv_c1", "BatchNormalization_n1", "Relu_r1"], 0),
        (["Softsign_s"], None),
        (["Conv_y"], 1),
    ]
    assert result["layers"][1]["placement"] == "cpu"
    assert "Softsign is not supported" in result["layers"][1]["reason"]
    assert [(s["input_bytes"], s["output_bytes"]) for s in result["subgraphs"]] == [(256, 512), (512, 128)]
    assert result["acceleration"] == {"nodes": 5, "accelerated_nodes": 4, "mac_share": 1}
    assert "BatchNormalization" not in operators(quantized)
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(output_db(network[0], quantized, network[1])["y"], abs=0.01)


@pytest.mark.parametrize(
    ("flags", "low", "high"),
    [
        ("--bits 8", 25, 45),
        ("--bits 16", 70, 95),
        ("--bits fp16", 55, 75),
        ("--activation-scales symmetric --weight-scales per-tensor", 22, 45),
        ("--activation-scales power-of-two", 18, 45),
        ("--calibration-method mse", 25, 45),
        ("--calibration-method percentile:99.9", 20, 45),
    ],
)
def test_each_setting_saves_a_standard_model_that_scores_as_reported(tmp_path, network, flags, low, high):
    result, quantized = simulate(tmp_path, *network, *flags.split())
    onnx.checker.check_model(quantized, full_check=True)
    assert {n.domain for n in onnx.load(quantized).graph.node} == {""}
    measured = output_db(network[0], quantized, network[1])["y"]
    assert low < measured < high
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(measured, abs=0.05)
    if "power-of-two" in flags:
        scales = np.concatenate([s.ravel() for s in constants_read_by(quantized, "DequantizeLinear", 1).values()])
        assert np.all(np.frexp(scales)[0] == 0.5)
    if "symmetric" in flags:
        assert all(z.shape == () and z == 0 for z in constants_read_by(quantized, "DequantizeLinear", 2).values())


def test_float16_rounds_and_overflows_between_layers(tmp_path):
    nodes = [node("MatMul", "x w", "h"), node("MatMul", "h v", "y")]
    constants = {"w": np.float32([[300, 0], [0, 1]]), "v": np.float32([[1 / 300], [0]])}
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [1, 2]}, ["y"], constants)
    samples = [{"x": np.float32([[300, 1]])}]
    result, quantized = simulate(tmp_path, model, samples, "--bits", "fp16")
    assert np.isinf(run_model(quantized, samples)[0]["y"]).all()
    assert "non_finite" in rows(result)["h"]["flags"]


@pytest.mark.parametrize(
    ("op", "weights", "attributes", "shape"),
    [
        ("Conv", (6, 2, 3, 3), {"group": 2}, [1, 4, 5, 5]),
        ("ConvTranspose", (4, 3, 2, 2), {"group": 2}, [1, 4, 5, 5]),
        ("ConvTranspose", (6, 1, 2, 2), {"group": 6}, [1, 6, 5, 5]),
        ("Gemm", (4, 6), {}, [3, 4]),
        ("Gemm", (6, 4), {"transB": 1}, [3, 4]),
    ],
)
def test_folding_keeps_the_function(tmp_path, op, weights, attributes, shape):
    nodes = [
        node(op, "x w b", "p", **attributes),
        node("BatchNormalization", "p gamma beta mean variance", "n"),
        node("Mul", "gain n", "m"),
        node("Add", "m shift", "y"),
    ]
    constants = {name: normal(6, seed=seed) for seed, name in enumerate(("b", "gamma", "beta", "mean"))}
    constants |= {"w": normal(*weights), "variance": normal(6) ** 2 + 1, "gain": np.float32(1.5)}
    constants["shift"] = normal(6, *[1] * (len(shape) - 2), seed=9)
    model = save_model(tmp_path / "model.onnx", nodes, {"x": shape}, ["y"], constants)
    samples = [{"x": normal(*shape)}]
    _, quantized = simulate(tmp_path, model, samples, "--bits", "16")
    assert [name for name in operators(quantized) if "uantize" not in name] == [op]
    assert output_db(model, quantized, samples)["y"] > 75


def test_a_bias_never_overflows(tmp_path):
    constants = {"w": np.float32([1.27, 1e-7]).reshape(2, 1, 1, 1), "b": np.float32([1, 50])}
    model = save_model(tmp_path / "model.onnx", [node("Conv", "x w b", "y")], {"x": [1, 1, 4, 4]}, ["y"], constants)
    samples = [{"x": normal(1, 1, 4, 4)}]
    _, quantized = simulate(tmp_path, model, samples)
    assert run_model(quantized, samples)[0]["y"][0, 1] == pytest.approx(50, abs=0.2)


def test_a_spelled_out_activation_is_one_layer(tmp_path):
    nodes = [node("MatMul", "x w", "h"), node("Sigmoid", "h", "s"), node("Mul", "h s", "y")]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [2, 8]}, ["y"], {"w": normal(8, 8)})
    result, _ = simulate(tmp_path, model, [{"x": normal(2, 8)}])
    assert [layer["type"] for layer in result["layers"]] == ["MatMul", "Sigmoid+Mul"]


def test_calibration_methods_and_data(tmp_path):
    model = save_model(tmp_path / "model.onnx", [node("Neg", "x", "y")], {"x": [200_000]}, ["y"])
    values = np.random.default_rng(0).exponential(size=200_000).astype(np.float32)
    values[0] = 40

    def top(*flags):
        result, quantized = simulate(tmp_path, model, [{"x": values}], *flags)
        return 255 * constants_read_by(quantized, "QuantizeLinear", 1)["x"], " ".join(result["notes"])

    def error(highest):
        step = highest / 255
        return np.mean((np.clip(np.round(values / step), 0, 255) * step - values) ** 2)

    highest, notes = top()
    assert highest == pytest.approx(40) and "1 sample of the inputs" in notes
    assert top("--calibration-method", "percentile:99")[0] == pytest.approx(np.percentile(values, 99), rel=0.01)
    assert error(top("--calibration-method", "mse")[0]) < 1.02 * min(map(error, np.linspace(5, 40, 70)))
    other = save_samples(tmp_path / "other", [{"x": values / 2}, {"x": values * 2}])
    highest, notes = top("--calibration", other, "--calibration-samples", 1)
    assert highest == pytest.approx(20) and f"1 sample from '{other}'" in notes


def test_calibration_feeds_state_back(tmp_path):
    model = save_model(tmp_path / "model.onnx", [node("Add", "x h", "sum")], {"x": [4], "h": [4]}, ["sum"])
    _, quantized = simulate(tmp_path, model, [{"x": np.ones(4, np.float32)}] * 10, "--state", "sum=h")
    assert 255 * constants_read_by(quantized, "QuantizeLinear", 1)["h"] == pytest.approx(9)


def test_overrides_and_deny_lists(tmp_path, network):
    result, _ = simulate(tmp_path, *network, "--layer-bits", "r1=16", "--deny", "Conv_y", "--deny", "type:LSTM")
    assert [layer["bits"] for layer in result["layers"]] == [16, 32, 32]
    assert "deny list" in result["layers"][2]["reason"]
    assert result["float_mac_share"] == pytest.approx(16 / (16 + 288))
    assert rows(result)["r1"]["encoding"]["dtype"] == "uint16" and rows(result)["y"]["encoding"] is None
    assert any("'type:LSTM' matches no node" in note for note in result["notes"])

    result, _ = simulate(tmp_path, *network, "--deny", "*")
    assert result["subgraphs"] == [] and result["outputs"][0]["status"] == "identical"


PROFILE = """
name: Tiny
accelerator: {clock_mhz: 100, macs_per_cycle: {int8: 16}, vector_bytes: 8}
cpu: {clock_mhz: 50, macs_per_cycle: {fp32: 1}, vector_bytes: 4}
memory:
  - {name: SRAM, size_kb: 16, gb_per_s: 1}
  - {name: Flash, gb_per_s: 0.05}
operators:
  Conv: {max_kernel: 1}
  Softsign: {}
"""


def test_a_profile_sets_limits_and_the_roofline(tmp_path, network):
    (tmp_path / "tiny.yaml").write_text(PROFILE)
    result, _ = simulate(tmp_path, *network, "--device-profile", tmp_path / "tiny.yaml")
    first, last = result["layers"][0], result["layers"][-1]
    assert result["device"] == "Tiny" and "kernel size is 3, and the limit is 1" in first["reason"]
    assert first["times"][0]["time_us"] == pytest.approx(8 * 4 * 9 * 64 / 50)
    # The last Conv reads 512 bytes from SRAM, and 18 parameters and 128 results pass through both levels.
    (time,) = last["times"]
    assert time["source"] == "roofline" and time["memory_bytes"] == {"SRAM": 658, "Flash": 146}
    assert (time["kernel_cycles"], time["io_cycles"], time["cycles"]) == pytest.approx((64, 292, 292))


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (PROFILE.replace("max_kernel", "max_kernal"), [], "max_kernal"),
        (PROFILE.replace("clock_mhz: 100", "clock_mhz: 0"), [], "accelerator.clock_mhz"),
        ("based_on: generic\naccelerator: {macs_per_cycle: {int8: 2,048}}", [], "without commas"),
        ("based_on: generic\naccelerator: {clock_mhz: 1200,5}", [], "without commas"),
        ("based_on: generic\nacelerator: null", [], "found the key 'acelerator'"),
        ("based_on: generic\noperators: {Sofmax: null}", [], "cannot remove 'Sofmax'"),
        ("- Conv", [], "expected a device profile"),
        ("based_on: nothing", [], "generic"),
        ("based_on: AM62A", ["--bits", "fp16"], "has only 8, 16, float"),
        (
            "based_on: generic\nquantization: {scales: [symmetric]}",
            ["--activation-scales", "asymmetric"],
            "allows symmetric",
        ),
        ("based_on: generic", ["--layer-bits", "conv"], "NAME=BITS"),
        ("based_on: generic", ["--calibration-method", "entropy"], "expected minmax"),
    ],
)
def test_bad_profiles_and_flags_are_refused(tmp_path, network, text, flags, message):
    (tmp_path / "p.yaml").write_text(text)
    arguments = ["inspect", network[0], "--input", save_samples(tmp_path / "in", network[1]), "-o", tmp_path / "out"]
    assert message in layerscope(*arguments, "--device-profile", tmp_path / "p.yaml", *flags, status=2).stderr


def test_any_target_gets_a_roofline_beside_its_measured_times(tmp_path, network):
    _, quantized = simulate(tmp_path, *network)
    flags = ["--input", tmp_path / "inputs", "--device-profile", "am62a", "--no-diagnose"]
    for name, target in (("given", [quantized]), ("built-in", [])):
        result = inspect(tmp_path / name, network[0], *target, *flags)
        times = {(time["source"], time["side"]): time for time in result["layers"][0]["times"]}
        assert set(times) == {("roofline", "target"), ("measured", "target"), ("measured", "reference")}
        assert times["roofline", "target"]["kernel_cycles"] == pytest.approx(32 * 64 * 64 / 1024)  # In 32 lanes.


@pytest.mark.parametrize("name", ["mnist/mnist-12.onnx", "mlperf_resnet8/pretrainedResnet.onnx"])
def test_trained_models_score_as_well_as_with_onnx_runtime(tmp_path, name):
    model = shared(f"data/models/{name}")
    samples = load_samples(model.parent / "inputs")[:16]
    _, ours = simulate(tmp_path, model, samples, "--weight-scales", "per-tensor")
    theirs = quantize_static(model, tmp_path / "theirs.onnx", samples)
    assert min(output_db(model, ours, samples).values()) > min(output_db(model, theirs, samples).values()) - 0.5


@pytest.mark.parametrize("strides", [{}, {"strides": [1, 1]}])
def test_a_stride_of_one_is_refused_whether_or_not_it_is_written_out(tmp_path, strides):
    nodes = [node("Relu", "x", "r"), node("ConvTranspose", "r w", "y", **strides)]
    save_model(tmp_path / "m.onnx", nodes, {"x": [1, 2, 4, 4]}, ["y"], {"w": normal(2, 2, 2, 2)})
    result, _ = simulate(tmp_path, tmp_path / "m.onnx", [{"x": normal(1, 2, 4, 4)}], "--device-profile", "am62a")
    assert result["layers"][-1]["reason"].endswith("strides is 1, and must be 2")
