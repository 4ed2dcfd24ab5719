"""Horizon's real toolchain, as a black box beside layerscope. Its licence is proprietary."""

import csv
import json
import os
import runpy
import shutil
import subprocess

import numpy as np
import onnx
import pytest
import yaml
from support.faults import normal
from support.oracle import load_samples, node, run_model, save_model, save_samples, sqnr_db
from support.product import BINARY, inspect, layerscope, load_result, rows, shared
from support.vendor_tools import installed

pytestmark = pytest.mark.optional


def save_network(path):
    """Unlike the recorded builds, it has nodes without names, and one in the middle that the BPU lacks."""
    random = np.random.default_rng(0)
    weights = {f"w{i}": (random.normal(size=(8, 8, 3, 3)) / 8).astype(np.float32) for i in range(3)}
    nodes = [
        node("Conv", "x w0", "a/sum", name="a/Conv", pads=[1] * 4),
        node("Relu", "a/sum", "a/out", name="a/Relu"),
        node("Conv", "a/out w1", "b", name="", pads=[1] * 4),
        node("Softmax", "b", "c", name="middle", axis=3),
        node("Conv", "c w2", "y", name="head", pads=[1] * 4),
    ]
    save_model(path, nodes, {"x": [1, 8, 16, 16]}, {"y": [1, 8, 16, 16]}, weights, opset=11)
    model = onnx.load(path)
    model.ir_version = 6
    onnx.save(model, path)
    return [{"x": random.normal(size=(1, 8, 16, 16)).astype(np.float32)} for _ in range(4)]


def read_table(path):
    header, *lines = path.read_text().splitlines()
    return header, {tuple(row[:2]): [float(cell) for cell in row[2:]] for row in csv.reader(lines)}


def run(folder, *command):
    script = shared("tools/recipes/horizon/install_horizon.sh")
    programs = installed("horizon", "hb_mapper", lambda home: [["sh", script, home]])
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    subprocess.run([programs / command[0], *command[1:]], cwd=folder, env=environment, check=True)


def build(folder, samples, dumps, calibration="max", settings=None):
    """Compiles `folder`/m.onnx into `folder`/work."""
    (folder / "calibration_f32").mkdir()
    for index, sample in enumerate(samples):
        next(iter(sample.values())).tofile(folder / f"calibration_f32/{index}.bin")
    inputs = {
        f"input_{key}_{use}": value
        for key, value in (("type", "featuremap"), ("layout", "NCHW"))
        for use in ("rt", "train")
    }
    model = {"onnx_model": "m.onnx", "march": "bayes-e", "working_dir": "work", "output_model_file_prefix": "m"}
    config = {
        "model_parameters": model | {"layer_out_dump": dumps},
        "input_parameters": inputs | {"norm_type": "no_preprocess"},
        "calibration_parameters": {
            "cal_data_dir": "calibration_f32",
            "cal_data_type": "float32",
            "calibration_type": calibration,
        },
        "compiler_parameters": {"optimize_level": "O1", "jobs": 1, "debug": True},
    }
    for group, entries in (settings or {}).items():
        config[group] |= entries
    (folder / "c.yaml").write_text(yaml.safe_dump(config))
    run(folder, "hb_mapper", "makertbin", "-c", "c.yaml", "--model-type", "onnx")


def test_a_fresh_build_its_dumps_and_vec_diff(tmp_path):
    samples = save_network(tmp_path / "m.onnx")
    build(tmp_path, samples, dumps=True)
    for stage in "original_float", "quantized":
        (tmp_path / stage).mkdir()
        flags = ["--model-file", f"work/m_{stage}_model.onnx", "--model-type", "onnx", "--input-layout", "NCHW"]
        run(
            tmp_path,
            "hb_mapper",
            "infer",
            "-c",
            "c.yaml",
            *flags,
            "--image-file",
            "x",
            "calibration_f32/0.bin",
            "--output-dir",
            stage,
        )

    data = ["--input", save_samples(tmp_path / "inputs", samples[:1])]
    result = inspect(tmp_path / "out", tmp_path / "m.onnx", tmp_path / "work", tmp_path / "quantized", *data)
    truth = sqnr_db(
        [run_model(tmp_path / "m.onnx", samples[:1])[0]["y"].ravel()], [np.fromfile(tmp_path / "quantized/y.bin", "f4")]
    )
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(truth, abs=0.01)
    assert rows(result)["a/out"]["encoding"]["dtype"] == "int8"
    assert [layer["nodes"] for layer in result["layers"] if layer["placement"] == "cpu" and layer["nodes"]] == [
        ["middle"]
    ]
    assert (result["acceleration"]["accelerated_nodes"], result["acceleration"]["nodes"]) == (4, 5)
    assert rows(result, "layers")["head"]["times"][0]["time_us"] > 0
    assert not {finding["cause"] for finding in result["findings"]} & {"mismatch", "overflow", "input"}
    # Without dumps the values are the calibrated model's: the compiled m.bin is not taken for a dump.
    alone = inspect(tmp_path / "alone", tmp_path / "m.onnx", tmp_path / "work", *data)
    assert alone["run"]["simulated"] and [stage["sqnr_db"] is None for stage in alone["stages"]] == [False, True]

    sides = ["original_float", "quantized"]
    for side in sides:  # The real tool renames the files that it is given.
        shutil.copytree(tmp_path / side, tmp_path / "copies" / side)
    run(tmp_path / "copies", "vec_diff", *sides)
    subprocess.run([BINARY.with_name("vec_diff"), *sides, "--columns", "hb_mapper"], cwd=tmp_path, check=True)
    header, theirs = read_table(tmp_path / "copies/vec_diff_result.csv")
    assert len(theirs) > 1
    assert read_table(tmp_path / "vec_diff_result.csv") == (
        header,
        {k: pytest.approx(v, rel=1e-4) for k, v in theirs.items()},
    )


# What this compiler leaves on the CPU: the layer's input, its operator, weights and attributes, and a profile's words.
REFUSED = {
    "a stride as a pool": (32, "Conv", (64, 32, 3, 3), {"strides": [3, 3], "dilations": [2, 2]}, "max_stride: 2"),
    "a filled kernel": (64, "Conv", (64, 32, 3, 3), {"strides": [2, 2], "dilations": [3, 3]}, "max_dilation: 1"),
    "phases": (8, "ConvTranspose", (32, 4, 16, 16), {"strides": [16, 16]}, "max_stride: 14"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_compiler_confirms_a_rewrite(tmp_path, name):
    """Its estimate leaves out the CPU's time, so the gain shows in where the MACs run."""
    side, op, kernel, attributes, limit = REFUSED[name]
    nodes = [node("Conv", "x p", "a"), node(op, "a w", "y", kernel_shape=kernel[2:], **attributes)]
    weights = {"p": normal(5, 32, 32, 1, 1, scale=0.2), "w": normal(0, *kernel, scale=0.1)}
    samples = [{"x": normal(seed, 1, 32, side, side)} for seed in range(2)]
    inputs = {"x": [1, 32, side, side]}
    result = run_model(save_model(tmp_path / "open.onnx", nodes, inputs, ["y"], weights), samples)[0]["y"]
    before, after = tmp_path / "before", tmp_path / "after"
    before.mkdir()
    model = onnx.load(save_model(before / "m.onnx", nodes, inputs, {"y": list(result.shape)}, weights, opset=11))
    model.ir_version = 6
    onnx.save(model, before / "m.onnx")
    data = "--input", save_samples(tmp_path / "inputs", samples)
    (tmp_path / "chip.yaml").write_text(f"based_on: rdk-x5\noperators:\n  {op}: {{{limit}}}\n")
    layerscope("fix", before / "m.onnx", "--faster", *data, "--device-profile", tmp_path / "chip.yaml", "-o", after)
    (after / "faster.onnx").rename(after / "m.onnx")

    def accelerated_share(folder):
        build(folder, samples, dumps=False)
        built = inspect(folder / "out", folder / "m.onnx", folder / "work", *data, "--no-diagnose")
        return built["acceleration"]["mac_share"]

    assert accelerated_share(before) < 0.5 and accelerated_share(after) == 1


# Horizon's own runtime, on a build's integer model.
RUN_BUILD = """
import sys, numpy
from horizon_tc_ui import HB_ONNXRuntime
session = HB_ONNXRuntime(model_file="work/m_quantized_model.onnx")
numpy.save("../outputs.npy", [session.run(None, dict(numpy.load(path)))[0] for path in sys.argv[1:]])
"""


def output_db(zoo, outputs):
    expected = run_model(zoo / "float.onnx", load_samples(zoo / "inputs"))
    return sqnr_db([values.ravel() for sample in expected for values in sample.values()], [v.ravel() for v in outputs])


def build_and_run(folder, zoo, settings=None):
    """The integer model's SQNR, and the compiler's estimate of its time."""
    build(folder, load_samples(zoo / "calibration"), dumps=False, calibration="default", settings=settings)
    run(folder, "python", "-c", RUN_BUILD, *sorted((zoo / "inputs").iterdir()))
    estimates = (json.loads(path.read_text()) for path in folder.glob("work/*_subgraph_*.json"))
    return output_db(zoo, np.load(folder.parent / "outputs.npy")), sum(e["summary"]["latency (us)"] for e in estimates)


def test_repairs_hold_when_the_model_is_built_again(tmp_path):
    recipe = runpy.run_path(str(shared("tools/recipes/horizon/horizon.py")))
    gains = []
    for name in "mobile", "unet", "detector":
        zoo, first, second = shared(f"data/zoo/{name}"), tmp_path / name, tmp_path / f"{name}-fixed"
        first.mkdir()
        onnx.save(recipe["lower_to_opset_11"](onnx.load(zoo / "float.onnx")), first / "m.onnx")
        before, first_us = build_and_run(first, zoo)
        flags = ["--input", zoo / "inputs", "--min-sqnr", before + 4.5, "--no-diagnose", "--no-timing"]
        layerscope("fix", first / "m.onnx", first, *flags, "-o", second, status=None)  # A near miss counts too.
        simulated = run_model(second / "fixed.onnx", load_samples(zoo / "inputs"))
        predicted = output_db(zoo, [values for sample in simulated for values in sample.values()])
        repaired = second / "fixed_float.onnx"
        shutil.copy(repaired if repaired.exists() else first / "m.onnx", second / "m.onnx")
        after, second_us = build_and_run(second, zoo, yaml.safe_load((second / "horizon_node_info.yaml").read_text()))
        print(f"{name}: from {before:.1f} to {after:.1f} dB, at {second_us / first_us:.0%} of the time;", end=" ")
        print(f"predicted {predicted:.1f} dB at {load_result(second)['repair']['after']['cost']:.0f}%")
        assert after == pytest.approx(predicted, abs=2)
        gains.append(after - before)
    assert sorted(gains)[1] >= 4
