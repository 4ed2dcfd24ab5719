"""Runs that could pass for something else say what they are, and users' names stay text."""

import json
import re
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest
from support.oracle import node, save_model
from support.product import inspect, layerscope, load_result, shared

QUICK = ["--input", "x.npy", "--no-timing", "--threads", 1]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def two_layers(path="m.onnx", middle="h", gain=1, dtype=np.float32, seed=0):
    nodes = [node("MatMul", ["x", "w"], [middle]), node("MatMul", [middle, "v"], "y")]
    weights = {"w": normal(8, 8, seed=seed).astype(dtype) * gain, "v": normal(8, 8, seed=seed + 1).astype(dtype)}
    return save_model(path, nodes, {"x": (dtype, [1, 8])}, ["y"], weights)


@pytest.fixture(autouse=True)
def in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    two_layers()
    np.save("x.npy", normal(32, 8, seed=9))


def test_a_gate_does_not_pass_what_was_never_quantized():
    result = inspect("out", "m.onnx", *QUICK, "--deny", "*", "--min-sqnr", 30, status=1)
    assert "nothing was quantized" in result["gates"][0]["detail"]
    half = two_layers("half.onnx", dtype=np.float16)
    assert "computes in float16" in layerscope("inspect", half, *QUICK, "-o", "out", status=2).stderr


def test_flags_without_effect_are_named():
    idle = ["--seed=3", "--raw-dtype=uint8", "--exclude=nothing", "--sqnr-tolerance=2", "--calibration-method=mse"]
    notes = " ".join(inspect("out", "m.onnx", *QUICK, "--bits", "fp16", *idle)["notes"])
    assert all(flag.split("=")[0] + " " in notes for flag in idle)
    assert "no effect" not in " ".join(inspect("out", "m.onnx", *QUICK)["notes"])
    flags = ["--input=x.npy", "--min-sqnr=20", "--deny=h", "--layer-bits=y=16", "--weight-scales=per-tensor"]
    layerscope("fix", "m.onnx", "out/quantized.onnx", *flags, "-o", "out")
    assert re.findall(r"(\S+) had no effect", " ".join(load_result("out")["notes"])) == ["--deny", "--layer-bits"]
    assert "'z*' matches nothing" in layerscope("dump", "m.onnx", "--input=x.npy", "--exclude=z*", "-o", "d").stderr


@pytest.mark.parametrize("seed", range(6))
def test_fix_reaches_what_sixteen_bits_reach(seed):
    np.save("x.npy", normal(32, 8, seed=100 + seed))
    layerscope("fix", two_layers(seed=seed), "--input", "x.npy", "--min-sqnr", 70, "--threads", 1, "-o", "out")


def test_fix_goes_on_while_one_of_many_outputs_falls_short():
    nodes = [node("MatMul", f"x w{i}", f"y{i}") for i in range(50)]
    weights = {f"w{i}": normal(8, 16, seed=i) for i in range(50)}
    save_model("m.onnx", nodes, {"x": [1, 8]}, [f"y{i}" for i in range(50)], weights)
    for goal in (46, 48):
        layerscope("fix", "m.onnx", "--input", "x.npy", "--min-sqnr", goal, "--threads", 1, "-o", "out")


def test_fix_meets_no_goal_where_the_reference_gives_nan():
    np.save("x.npy", np.full((4, 8), np.nan, np.float32))
    assert "NaN" in layerscope("fix", "m.onnx", "--input", "x.npy", "--min-sqnr", 30, "-o", "out", status=1).stdout


def test_many_sibling_layers_are_paired_in_any_order():
    def heads(path, order, prefix):
        nodes = [node("MatMul", f"x w{i}", f"{prefix}{order.index(i)}") for i in order]
        nodes.append(node("Concat", [f"{prefix}{order.index(i)}" for i in range(40)], "y", axis=1))
        return save_model(path, nodes, {"x": [1, 8]}, ["y"], {f"w{i}": normal(8, 8, seed=i) for i in order})

    order = np.random.default_rng(0).permutation(40).tolist()
    result = inspect("out", heads("a.onnx", list(range(40)), "a"), heads("b.onnx", order, "b"), *QUICK)
    assert [row["target"] for row in result["tensors"][:40]] == [f"b{order.index(i)}" for i in range(40)]


def test_an_erased_mask_is_found():
    nodes = [node("MatMul", "x w", "h"), node("Add", "h mask", "masked"), node("Softmax", "masked", "y")]
    constants = {"w": normal(8, 8) / 8, "mask": np.float32([0] * 5 + [-np.inf] * 3)}
    finding = inspect("out", save_model("m.onnx", nodes, {"x": [1, 8]}, ["y"], constants), *QUICK)["findings"][0]
    assert (finding["tensor"], finding["pattern"]) == ("masked", "mask")


def test_dumps_of_the_inputs_in_another_order_blame_no_layer():
    np.save("x.npy", normal(6, 8))
    layerscope("dump", "m.onnx", "--input", "x.npy", "--exclude", "x", "-o", "dumps")
    np.save("x.npy", np.roll(normal(6, 8), 1, axis=0))
    [finding] = inspect("out", "m.onnx", "dumps", *QUICK)["findings"]
    assert finding["cause"] == "input" and "another order" in finding["evidence"]


def test_a_random_branch_leaves_the_findings_repeatable():
    nodes = [node("MatMul", "x w", "r"), node("RandomNormalLike", "r", "z"), node("Add", "r z", "y")]
    save_model("m.onnx", nodes, {"x": [1, 8]}, ["y", "r"], {"w": normal(8, 8)})
    first, second = (inspect("out", "m.onnx", *QUICK) for _ in range(2))
    assert first["inputs"][0]["impact_db"] == second["inputs"][0]["impact_db"] > 0
    assert first["findings"] == second["findings"]


def test_float16_roundings_follow_onnx_and_the_runtime_is_a_finding():
    folder = shared("data/corpus/modelopt/mobile-int8-max")
    case = json.loads((folder / "case.json").read_text())
    model = shared("data/zoo") / case["model"]
    flags = ["--input", model / "inputs", "--limit", case["samples"], "--no-timing"]
    result = inspect("out", model / "float.onnx", folder / "target.onnx", *flags)
    # ONNX's NumPy evaluator gives 27.8 dB. Its float16 sums differ slightly, which flips some codes.
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(27.8, abs=0.5)
    assert any(f["cause"] == "runtime" and "truncates" in f["advice"] for f in result["findings"])


def test_names_stay_text(tmp_path):
    name = "w'x\x7f\x85\x9b\u2028"
    raw = re.compile("[\x7f-\x9f\u2028]")
    two_layers(middle=name)
    layerscope("dump", two_layers("bad.onnx", middle=name, gain=2), "--input", "x.npy", "-o", "dumps")
    assert not raw.search(layerscope("inspect", "m.onnx", "dumps", *QUICK, "--reproduce", name, "-o", "out").stdout)
    flag = re.search("`(--reproduce .*)`", load_result("out")["findings"][0]["advice"]).group(1)
    assert shlex.split(flag) == ["--reproduce", name]

    layerscope("fix", "m.onnx", "--input", "x.npy", "--min-sqnr", 60, "-o", "out")
    exports = "".join(path.read_text("utf-8") for path in (tmp_path / "out").glob("*.yaml"))
    assert "w'x\\x7f\\x85\\x9b\\u2028" in exports and not raw.search(exports)

    np.savez("a.npz", **{"a\nb\tc\x9b": np.ones(3), "d": np.ones(3)})
    assert "a?b?c?" in layerscope("diff", "a.npz", "a.npz").stdout


def test_junit_parses_where_a_name_is_not_utf8(tmp_path):
    model = save_model(
        tmp_path / "m.onnx", [node("MatMul", "x w", "aQQb")], {"x": [1, 8]}, ["aQQb"], {"w": normal(8, 8)}
    )
    model.write_bytes(model.read_bytes().replace(b"aQQb", b"a\xb2\xe3b"))
    layerscope("inspect", model, *QUICK, "--min-sqnr", 99, "--junit", "junit.xml", "-o", "out", status=1)
    assert "'a??b'" in ElementTree.parse("junit.xml").find(".//failure").get("message")
