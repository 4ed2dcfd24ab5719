"""The operator limits in TI's documentation, and what its result.yaml says of a run."""

import shutil

import numpy as np
import pytest
from support.oracle import node, save_model
from support.product import inspect, layerscope, shared


def conv(kernel, stride=(1, 1), group=1, op="Conv", **attributes):
    weights = np.ones((4, 4 // group, *kernel), np.float32)
    return op, {"w": weights}, {"strides": stride, "group": group, **attributes}


def resize(*scales, **attributes):
    usual = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return "Resize", {"": None, "scales": np.float32(scales)}, usual | attributes


def pad(*pads, value=0):
    return "Pad", {"pads": np.int64(pads), "value": np.float32(value)}, {}


def slice_of(axis, step):
    return "Slice", {name: np.int64([v]) for name, v in zip(("from", "to", "axis", "step"), (0, 2, axis, step))}, {}


# For each limit: a node that keeps it, one that breaks it, and the reason.
LIMITS = [
    (conv((3, 3), (2, 2)), conv((3, 3), (1, 2)), "both strides must be equal"),
    (conv((5, 5), (3, 3)), conv((3, 3), (3, 3)), "cannot have stride 3"),
    (conv((7, 7), (2, 2)), conv((9, 9), (2, 2)), "kernels up to 7 (its largest kernel: 9)"),
    (conv((11, 11), (4, 4)), conv((4, 4), (4, 4)), "only an 11x11 kernel"),
    (conv((5, 5), group=4), conv((9, 9), group=4), "a depthwise kernel"),
    (conv((1, 1), pads=[0, 40, 0, 0]), conv((1, 1), pads=[0, 0, 0, 41]), "the padding"),
    (conv((4, 4), (2, 2), op="ConvTranspose"), conv((2, 4), (2, 2), op="ConvTranspose"), "2x2, 3x3 or 4x4"),
    (("Softmax", {}, {"axis": 2}), ("Softmax", {}, {"axis": 1}), "height or the width (its axes: -3)"),
    (("ReduceMax", {}, {"axes": [2]}), ("ReduceMax", {}, {"axes": [2, 3]}), "only along the height"),
    (("ArgMax", {}, {"axis": 1}), ("ArgMax", {}, {"axis": -1}), "only along the channels"),
    (("Concat", {}, {"axis": 1}), ("Concat", {}, {"axis": 0}), "last three axes"),
    (("Clip", {"low": np.float32(0)}, {}), ("Clip", {"low": np.float32(0.5)}, {}), "the lower bound"),
    (("Pow", {"e": np.float32(2)}, {}), ("Pow", {"e": np.full(40, 2, np.float32)}, {}), "one number"),
    (("Gather", {"i": np.int64([1])}, {"axis": 1}), ("Gather", {"i": np.int64([[1]])}, {"axis": 1}), "the indices"),
    (resize(1, 1, 4, 4), resize(1, 1, 3, 3), "a power of 2"),
    (resize(1, 1, 2, 2), resize(1, 1, 2, 4), "both scales"),
    (resize(1, 1, 2, 2), resize(1, 1, 2, 2, mode="linear"), "asymmetric coordinates"),
    (pad(0, 0, 1, 1, 0, 0, 1, 1), pad(0, 1, 0, 0, 0, 0, 0, 0), "only the height and the width"),
    (pad(0, 0, 1, 1, 0, 0, 1, 1), pad(0, 0, 1, 1, 0, 0, 1, 1, value=1), "only with 0"),
    (slice_of(3, 1), slice_of(3, 2), "its steps"),
    (("MaxPool", {}, {"kernel_shape": [2, 2]}), ("GlobalAveragePool", {}, {}), "(its plane: 1600)"),
]


def reasons(tmp_path, cases, *flags):
    """Why each node, all of which read the one input, is on the CPU."""
    nodes, constants = [], {}
    for index, (op, operands, attributes) in enumerate(cases):
        constants |= {f"{name}{index}": value for name, value in operands.items() if name}
        inputs = ["x", *(name and f"{name}{index}" for name in operands)]
        nodes.append(node(op, inputs, [f"y{index}"], name=str(index), **attributes))
    outputs = {f"y{i}": (np.int64 if case[0] == "ArgMax" else np.float32, None) for i, case in enumerate(cases)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1, 4, 40, 40]}, outputs, constants)
    result = inspect(tmp_path / "out", model, "--random", 1, "--no-timing", "--no-diagnose", *flags)
    by_node = {layer["nodes"][0]: layer["reason"] for layer in result["layers"]}
    return [by_node[str(index)] for index in range(len(cases))]


def test_each_limit_refuses_what_breaks_it_and_nothing_else(tmp_path):
    found = reasons(tmp_path, [case for limit in LIMITS for case in limit[:2]], "--device-profile", "am62a")
    assert found[::2] == [None] * len(LIMITS)
    assert [(words, reason) for (*_, words), reason in zip(LIMITS, found[1::2]) if words not in str(reason)] == []


@pytest.mark.parametrize(("device", "refused"), [("am62a", True), ("am67a", True), ("am68a", False)])
def test_some_limits_are_only_the_small_chips(tmp_path, device, refused):
    cases = [conv((3, 3), (3, 3)), conv((2, 2), (2, 2), op="ConvTranspose")]
    found = reasons(tmp_path, cases, "--device-profile", device, "--bits", 16)
    assert [reason is not None for reason in found] == [refused] * 2


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [("{needs: {kernal: 3x3}}", "found 'kernal'"), ("{need: {rank: 4}}", "'need'"), ("{needs: {rank: < 4}}", "<=4")],
)
def test_a_misspelt_rule_is_refused(tmp_path, rule, complaint):
    (tmp_path / "p.yaml").write_text(f"based_on: am62a\noperators: {{Conv: {{rules: {{mine: {rule}}}}}}}")
    model = save_model(tmp_path / "m.onnx", [node("Relu", "x", "y")], {"x": [1]}, ["y"])
    flags = ["--random", 1, "--device-profile", tmp_path / "p.yaml", "-o", tmp_path / "out"]
    assert complaint in layerscope("inspect", model, *flags, status=2).stderr


@pytest.mark.parametrize("on_board", [False, True])
def test_result_yaml_gives_a_boards_time_but_not_a_pcs(tmp_path, on_board):
    work = shutil.copytree(shared("data/tidl/yolox-s-am62a-16bit"), tmp_path / "work", copy_function=shutil.copyfile)
    if on_board:
        text = (work / "result.yaml").read_text().replace("subgraph_ms: 0.0", "subgraph_ms: 130.5")
        (work / "result.yaml").write_text(text.replace("  ddr_transfer_mb: 0.0", "  ddr_transfer_mb: 190"))
    result = inspect(tmp_path / "out", work)
    assert (result["declared_task"], result["compiler"]) == ("detection", "TIDL 10.0.2")
    measured = [(t["time_us"], t["memory_bytes"]) for t in result["total_times"] if t["source"] == "measured"]
    assert measured == ([(pytest.approx(132820.15), {"DDR": 190e6})] if on_board else [])
    assert all(words in " ".join(result["notes"]) for words in ("accuracy_ap50% 71.35", "132.8 ms"))
