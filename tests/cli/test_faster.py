"""`fix --faster` writes a model that stock ONNX Runtime finds equal, and that leaves less on the CPU."""

import numpy as np
import onnx
import pytest
from support import oracle
from support.faults import Net, normal, small_cnn
from support.oracle import node
from support.product import inspect, layerscope, load_result, shared

IMAGE = (1, 8, 21, 22)


def convolution(op, shape, weights, **attributes):
    groups = attributes.get("group", 1)
    channels = weights[0] if op == "Conv" else weights[1] * groups
    return shape, [node(op, "x w b", "y", **attributes)], {"w": normal(1, *weights), "b": normal(2, channels)}


def recurrent(op, gates, directions=1, **attributes):
    constants = {
        "w": normal(1, directions, gates * 48, 40, scale=0.1),
        "r": normal(2, directions, gates * 48, 48, scale=0.1),
        "b": normal(3, directions, 2 * gates * 48, scale=0.1),
        "h": normal(4, directions, 2, 48),
    }
    step = node(op, ["x", "w", "r", "b", "", "h"], ["all", "last"], hidden_size=48, **attributes)
    return (
        (7, 2, 40),
        [step, node("Unsqueeze", "last first", "spread"), node("Add", "all spread", "y")],
        constants | {"first": np.array([0])},
    )


def shuffled():
    nodes = [
        node("Reshape", "x apart", "a"),
        node("Transpose", "a", "t", perm=[6, 0, 2, 4, 1, 3, 5]),
        node("Reshape", "t flat", "y"),
    ]
    return (1, 16, 12, 20), nodes, {"apart": np.array([2, 8, 3, 4, 2, 2, 5]), "flat": np.array([1, 16, 12, 20])}


REFUSED = {
    "patches": convolution("Conv", (1, 3, 48, 48), (32, 3, 8, 8), strides=[8, 8]),
    "stride 3, padded": convolution("Conv", IMAGE, (32, 8, 3, 3), strides=[3, 3], pads=[1, 2, 0, 1]),
    "stride 4, same": convolution("Conv", IMAGE, (32, 8, 7, 7), strides=[4, 4], auto_pad="SAME_LOWER"),
    "unequal strides": convolution("Conv", IMAGE, (32, 8, 3, 3), strides=[2, 1]),
    "depthwise 5x1": convolution("Conv", (1, 32, 20, 20), (32, 1, 5, 1), group=32, pads=[2, 0, 2, 0]),
    "a line of patches": convolution("Conv", (1, 32, 400), (32, 32, 10), strides=[5]),
    "transposed, wide": convolution("ConvTranspose", IMAGE, (8, 16, 1, 3), strides=[1, 2], pads=[0, 1, 0, 1]),
    "transposed by 4": convolution("ConvTranspose", IMAGE, (8, 8, 8, 8), strides=[4, 4], pads=[2] * 4),
    "transposed, odd": convolution(
        "ConvTranspose",
        IMAGE,
        (8, 8, 3, 2),
        strides=[3, 3],
        dilations=[2, 1],
        group=2,
        output_padding=[2, 1],
        pads=[4, 0, 1, 0],
    ),
    "transposed line": convolution("ConvTranspose", (1, 32, 100), (32, 16, 8), strides=[4], pads=[2, 2]),
    "LSTM": recurrent("LSTM", 4),
    "LSTM, both ways": recurrent("LSTM", 4, 2, direction="bidirectional"),
    "GRU": recurrent("GRU", 3, linear_before_reset=1),
    "GRU, backwards": recurrent("GRU", 3, direction="reverse"),
    "RNN": recurrent("RNN", 1),
    "a large plane": ((1, 8, 40, 60), [node("GlobalAveragePool", "x", "y")], {}),
    "a global maximum": ((1, 8, 12, 12), [node("GlobalMaxPool", "x", "y")], {}),
    "seven axes": shuffled(),
    "channel Softmax": (IMAGE, [node("Softmax", "x", "y", axis=1)], {}),
    "Gelu": (IMAGE, [node("Gelu", "x", "y")], {}),
}


def make_faster(folder, model, inputs, profile):
    printed = layerscope("fix", model, "--faster", "--input", inputs, "--device-profile", profile, "-o", folder).stdout
    samples = oracle.load_samples(inputs)[:4]
    onnx.checker.check_model(folder / "faster.onnx", full_check=True)
    before, after = (oracle.run_model(path, samples) for path in (model, folder / "faster.onnx"))
    assert before[0].keys() == after[0].keys()
    for name in before[0]:
        due, found = ([values[name] for values in side] for side in (before, after))
        assert np.array_equal(due, found) or oracle.sqnr_db(due, found) > 90
    return load_result(folder), printed


def on_cpu(result):
    return [(layer["type"], layer["reason"]) for layer in result["layers"] if layer["placement"] == "cpu"]


def net_of(folder, shape, nodes, constants):
    return Net(folder, nodes, [{"x": normal(seed, *shape)} for seed in range(2)], ["y"], constants)


@pytest.mark.parametrize("name", REFUSED)
def test_what_the_device_refuses_gets_a_form_that_it_runs(tmp_path, name):
    net = net_of(tmp_path, *REFUSED[name])
    result, printed = make_faster(tmp_path / "out", net.model, net.sample_folder, "am62a")
    speedup = result["speedup"]
    assert speedup["cpu_layers_before"] > 0 and not on_cpu(result), printed
    assert speedup["before_us"] - speedup["after_us"] == pytest.approx(sum(s["saved_us"] for s in speedup["steps"]))


@pytest.mark.parametrize(
    ("limits", "shape", "nodes", "constants"),
    [
        ("{MatMul: null}", (2, 30, 64), [node("MatMul", "x w", "y")], {"w": normal(1, 64, 96)}),
        (
            "{Gemm: null}",
            (64, 30),
            [node("Gemm", "x w b", "y", transA=1, transB=1, alpha=0.5, beta=2.0)],
            {"w": normal(1, 96, 64), "b": normal(2, 96)},
        ),
        ("{MaxPool: {max_kernel: 3}}", IMAGE, [node("MaxPool", "x", "y", kernel_shape=[7, 7], pads=[3] * 4)], {}),
        (
            "{AveragePool: {max_kernel: 3}}",
            IMAGE,
            [node("AveragePool", "x", "y", kernel_shape=[6, 4], strides=[6, 4])],
            {},
        ),
        (
            "{Transpose: null}",
            IMAGE,
            [
                node("Transpose", "x", "t", perm=[0, 2, 3, 1]),
                node("Tanh", "t", "a"),
                node("Transpose", "a", "y", perm=[0, 3, 1, 2]),
            ],
            {},
        ),
    ],
)
def test_a_users_own_limits_are_met(tmp_path, limits, shape, nodes, constants):
    net = net_of(tmp_path, shape, nodes, constants)
    (tmp_path / "chip.yaml").write_text(f"based_on: generic\noperators: {limits}\n")
    result, printed = make_faster(tmp_path / "out", net.model, net.sample_folder, tmp_path / "chip.yaml")
    assert result["speedup"]["cpu_layers_before"] > 0 and not on_cpu(result), printed


@pytest.mark.parametrize("name", ["vit", "gcrn"])
def test_trained_models_leave_the_cpu(tmp_path, name):
    zoo = shared(f"data/zoo/{name}")
    make_faster(tmp_path, zoo / "float.onnx", zoo / "inputs", "am62a")
    arguments = "--input", zoo / "inputs", "--limit", 1, "--device-profile", "am62a", "--no-diagnose", "--no-timing"
    assert not on_cpu(inspect(tmp_path / "again", tmp_path / "faster.onnx", *arguments))


def test_a_form_that_gives_other_values_is_not_taken(tmp_path):
    net = net_of(tmp_path, *recurrent("GRU", 3, activations=["HardSigmoid", "Relu"]))
    result, printed = make_faster(tmp_path / "out", net.model, net.sample_folder, "am62a")
    assert [op for op, _ in on_cpu(result)] == ["GRU"] and "No rewrite" in printed


def test_it_takes_no_goal_and_never_overwrites_its_model(tmp_path):
    net = small_cnn(tmp_path)
    arguments = "--faster", "--input", net.sample_folder, "-o", tmp_path
    assert "no goal" in layerscope("fix", net.model, *arguments, "--min-sqnr", 30, status=2).stderr
    own = net.model.rename(tmp_path / "faster.onnx")
    assert "would be overwritten" in layerscope("fix", own, *arguments, status=2).stderr
