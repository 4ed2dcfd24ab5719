"""A cause is stated only with an edit that reproduces the target."""

import numpy as np
import pytest
from support import oracle
from support.faults import Net, conv, conv_constants, normal, small_cnn
from support.oracle import node


def around(folder, step, constants=None):
    """x -> Conv a -> `step`, which makes b -> Conv y."""
    constants = conv_constants(1, "a", 3, 8) | conv_constants(2, "y", 8, 4) | (constants or {})
    samples = [{"x": normal(seed, 1, 3, 12, 12, scale=2)} for seed in range(4)]
    return Net(folder, [conv("x", "a"), step, conv("b", "y")], samples, ["y"], constants)


WINDOW = {"kernel_shape": [3, 3], "pads": [1] * 4}
BOUNDS = {"zero": np.float32(0), "one": np.float32(1), "two": np.float32(2)}
PICKS = {"picks": np.array([0, -1, 3, -4, 5, 6, -2, 1])}
OTHER_OPERATORS = {
    "alpha = 0.2": (node("LeakyRelu", "a", "b", alpha=0.05), node("LeakyRelu", "a", "b", alpha=0.2), {}),
    "upper bound of the Clip as 2": (node("Clip", "a zero one", "b"), node("Clip", "a zero two", "b"), BOUNDS),
    "computes AveragePool": (node("MaxPool", "a", "b", **WINDOW), node("AveragePool", "a", "b", **WINDOW), {}),
    "axis = 3": (node("Softmax", "a", "b", axis=1), node("Softmax", "a", "b", axis=3), {}),
    "computes Gelu": (node("Mish", "a", "b"), node("Gelu", "a", "b"), {}),
    "skips the Tanh": (node("Tanh", "a", "b"), node("Identity", "a", "b"), {}),
    "negative indices as 0": (
        node("Gather", "a picks", "b", axis=1),
        node("Gather", "a cut", "b", axis=1),
        PICKS | {"cut": PICKS["picks"].clip(0)},
    ),
}


@pytest.mark.parametrize("bits", [32, 8])
@pytest.mark.parametrize("says", OTHER_OPERATORS)
def test_another_computation_is_named_and_proved(tmp_path, says, bits):
    right, wrong, constants = OTHER_OPERATORS[says]
    net, device = around(tmp_path, right, constants), around(tmp_path / "device", wrong, constants)
    finding = net.inspect(device.dumps(device.run_device(encodings=device.calibrate() if bits == 8 else None)))[
        "findings"
    ][0]
    assert (finding["cause"], finding["tensor"]) == ("mismatch", "b")
    assert says in finding["proof"]["edit"] and says in finding["evidence"]
    assert (finding["proof"]["after_db"] or np.inf) > max(finding["proof"]["before_db"] + 6, 90 if bits == 32 else 25)


def test_the_edited_region_is_written_and_gives_the_targets_values(tmp_path):
    net = around(tmp_path, node("AveragePool", "a", "b", **WINDOW))
    device = around(tmp_path / "device", node("AveragePool", "a", "b", count_include_pad=1, **WINDOW))
    net.inspect(device.dumps(device.values), "--reproduce", "b")
    edited = oracle.run_model(tmp_path / "out" / "reproduce" / "1_b" / "edited.onnx", [{"a": device.values[0]["a"]}])
    np.testing.assert_allclose(edited[0]["b"], device.values[0]["b"], atol=1e-6)


def test_a_graph_states_its_own_attribute(tmp_path):
    net = around(tmp_path, node("LRN", "a", "b", size=3, alpha=0.5))
    device = around(tmp_path / "device", node("LRN", "a", "b", size=7, alpha=2.0))
    assert "alpha = 2 and size = 7" in net.inspect(device.model)["findings"][0]["evidence"]


@pytest.mark.parametrize("step", [node("Sigmoid", "a", "b"), node("AveragePool", "a", "b", **WINDOW)])
def test_noise_gets_no_explanation(tmp_path, step):
    net = around(tmp_path, step)
    noisy = {"b": lambda value, values: value + normal(values["sample"] + 9, *value.shape, scale=0.2)}
    finding = net.inspect(net.dumps(net.run_device(noisy)))["findings"][0]
    assert finding["tensor"] == "b" and finding["proof"] is None


def padded_rows(x):
    return np.pad(x, [(0, 0)] * 3 + [(0, 4)]).reshape(1, -1)[:, : x.size].reshape(x.shape)


@pytest.mark.parametrize("only", [None, ["ra", "rb", "y"]], ids=["input dumped", "input not dumped"])
@pytest.mark.parametrize(
    ("says", "slip"),
    [("mirrored", lambda x, _: x[..., ::-1]), ("stride of 16", lambda x, _: padded_rows(x)), ("another order", None)],
)
def test_a_slip_of_the_program_is_not_blamed_on_a_layer(tmp_path, says, slip, only):
    net = small_cnn(tmp_path)
    slip = slip or (lambda _, values: net.samples[values["sample"] - 1]["x"])
    findings = net.inspect(net.dumps(net.run_device({"x": slip}), only))["findings"]
    assert [(f["cause"], f["tensor"]) for f in findings] == [("input", "x")] and says in findings[0]["evidence"]


def test_swapped_inputs_and_outputs_are_named(tmp_path):
    constants = conv_constants(1, "p", 3, 4) | conv_constants(2, "q", 3, 4)
    samples = [{"u": normal(seed, 1, 3, 8, 8), "v": normal(seed + 9, 1, 3, 8, 8)} for seed in range(4)]
    net = Net(tmp_path, [conv("u", "p"), conv("v", "q")], samples, ["p", "q"], constants)
    device = Net(tmp_path / "device", net.nodes, [{"u": s["v"], "v": s["u"]} for s in samples], ["p", "q"], constants)
    findings = net.inspect(device.dumps(device.values, ["p", "q"]))["findings"]
    assert {(f["cause"], f["pattern"]) for f in findings} == {("input", "swapped")}
    nodes = [node("Conv", "u p_w p_b", "q", pads=[1] * 4), node("Conv", "v q_w q_b", "p", pads=[1] * 4)]
    crossed = Net(tmp_path / "crossed", nodes, samples, ["p", "q"], constants)
    assert net.inspect(crossed.model)["findings"][0]["pattern"] == "swapped"
