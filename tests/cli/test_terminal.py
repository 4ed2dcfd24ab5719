"""What the terminal shows, and how the flags' values are read."""

import re

import numpy as np
import pytest
from support.faults import Net, conv, conv_constants, normal
from support.product import DIGITS, layerscope, load_result

FLOAT, INT8, INPUTS = DIGITS / "float.onnx", DIGITS / "int8.onnx", DIGITS / "inputs.npy"


def test_a_simulation_says_each_thing_once(tmp_path):
    shown = layerscope("inspect", FLOAT, "--input", INPUTS, "-o", tmp_path).stdout
    for words in ("not a vendor's result", "of the MACs", "roofline", "Calibrated", "this CPU"):
        assert shown.lower().count(words.lower()) == 1, shown
    assert shown.count("Note:") == 1
    denied = layerscope("inspect", FLOAT, "--input", INPUTS, "--deny", "*", "--no-timing", "-o", tmp_path).stdout
    assert "Left in float: 100.0% of the MACs" in denied


def test_long_names_are_cut_alike_and_stay_distinct(tmp_path):
    # They differ only where the plainest cut would hide it.
    names = [f"exported/network/backbone/{stage}/" + "block/" * 20 + "é" * 30 for stage in ("early", "later")]
    nodes = [conv("x", "a"), conv(names[0], "b")]
    nodes[0].output[0], nodes[1].output[0] = names
    constants = conv_constants(1, "a", 3, 8) | conv_constants(2, "b", 8, 8)
    net = Net(tmp_path, nodes, [{"x": normal(seed, 1, 3, 8, 8)} for seed in range(4)], names[1:], constants)
    encodings = net.calibrate()
    scale, zero = encodings[names[0]]
    arguments = net.model, "--input", net.sample_folder, "--no-timing", "-o", tmp_path / "out"

    shown = layerscope("inspect", *arguments, net.quantized(encodings | {names[0]: (scale / 8, zero)})).stdout
    [cut] = re.findall(r"^1\. (\S+)  clipping", shown, re.M)
    head, tail = cut.split("...")
    assert [name for name in names if name.startswith(head) and name.endswith(tail)] == names[:1]
    assert f"'{cut}'" in shown and re.search(rf"^{re.escape(cut)} +Conv", shown, re.M)
    assert max(map(len, shown.splitlines())) <= 100
    assert load_result(tmp_path / "out")["findings"][0]["tensor"] == names[0]

    (tmp_path / "dumps").mkdir()
    np.savez(tmp_path / "dumps" / "0.npz", **net.run_device({names[0]: lambda value, _: np.roll(value, 1, 3)})[0])
    shown = layerscope("inspect", *arguments, tmp_path / "dumps", "--limit", 1).stdout
    assert f"`--reproduce '{names[0]}'`" in " ".join(shown.split())


def test_models_in_the_wrong_order_are_pointed_out(tmp_path):
    def shown(*models):
        return layerscope("inspect", *models, "--input", INPUTS, "--limit", 2, "--no-timing", "-o", tmp_path).stdout

    assert "float model should come first" in shown(INT8, FLOAT)
    assert "should come first" not in shown(INT8, INT8) + shown(FLOAT, INT8) + shown(FLOAT, FLOAT)


@pytest.mark.parametrize(("flag", "value"), [("--min-sqnr", "30,5"), ("--min-cosine", "0,9"), ("--limit", "1,5")])
def test_a_decimal_comma_in_a_flag_is_refused(tmp_path, flag, value):
    done = layerscope("inspect", FLOAT, INT8, "--input", INPUTS, flag, value, "-o", tmp_path, status=2)
    assert f"{flag}: found '{value}'" in done.stderr


def test_a_leading_zero_is_not_octal(tmp_path):
    layerscope("inspect", FLOAT, INT8, "--input", INPUTS, "--limit", "010", "--no-timing", "-o", tmp_path)
    assert load_result(tmp_path)["samples"] == 10


def test_a_cut_name_keeps_every_part_that_tells(tmp_path):
    names = [
        f"StatefulPartitionedCall/model/{stage}/inverted_residual_block/{branch}/convolution/BiasAdd_output"
        for stage in ("early", "later")
        for branch in ("left", "right")
    ]
    nodes, constants = [], {}
    for at, (source, name) in enumerate(zip(["x", *names], names, strict=False)):
        nodes.append(conv(source, f"c{at}"))
        nodes[-1].output[0] = name
        constants |= conv_constants(at, f"c{at}", 3, 3)
    net = Net(tmp_path, nodes, [{"x": normal(0, 1, 3, 8, 8)}], names[-1:], constants)
    shown = layerscope("inspect", net.model, "--input", net.sample_folder, "--no-timing", "-o", tmp_path / "out").stdout
    cut = re.findall(r"^(\S+) +Conv ", shown, re.M)
    telling = "early|later|left|right"
    assert sorted(re.findall(telling, name) for name in cut) == [re.findall(telling, name) for name in names]
    assert max(map(len, cut)) <= 44
