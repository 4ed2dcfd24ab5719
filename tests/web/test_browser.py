"""Makes real reports, and runs web/tests/*.test.js on them in Chromium."""

import json
import os
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.browser import WEB, find_or_install_chromium, run_node
from support.product import ROOT, inspect, layerscope, shared

HOSTILE = "</script><img src=x onerror=alert(1)>"


def save_chain(folder, names, ops):
    """A chain of 1x1 convolutions and other operators, in which each node and its output share a name."""
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for source, name, op in zip(["x", *names], names, ops, strict=False):
        operands = [source]
        if op == "Conv":
            rotation = np.linalg.qr(random.normal(size=(4, 4)))[0].astype(np.float32)
            weights.append(numpy_helper.from_array(rotation.reshape(4, 4, 1, 1), f"w{len(weights)}"))
            operands.append(weights[-1].name)
        nodes.append(helper.make_node(op, operands, [name], name))
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4, 8, 8])] for name in ("x", names[-1])]
    graph = helper.make_graph(nodes, "chain", *ends, weights)
    folder.mkdir()
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), folder / "m.onnx")
    np.save(folder / "x.npy", random.normal(size=(1, 4, 8, 8)).astype(np.float32))
    return folder / "m.onnx", "--input", folder / "x.npy"


def save_edited(source, folder, edit):
    result = json.loads((source / "result.json").read_text(encoding="utf-8"))
    edit(result)
    folder.mkdir()
    (folder / "result.json").write_text(json.dumps(result))
    layerscope("report", folder)


def as_from_a_later_version(result):
    result["run"].update(partial=True, failure="the device went away")
    result["novelty"] = {"a": 1}
    result["tensors"][0].update(status="approximated", flags=["novel_flag"], novelty=1)
    result["outputs"].append({**result["outputs"][0], "name": "another", "status": "unpaired", "sqnr_db": None})
    result["findings"] = [{"cause": "novel_cause", "evidence": "Some evidence."}]
    result["layers"][0].update(placement="gpu", times=[{"source": "novel_source", "time_us": 1}])


def with_steps_taken_back(result):
    steps = [(100, 30), (100, 32), (150, None), (130, 44), (120, 45), (110, 31), (120, 45)]
    result["repair"]["curve"] = [
        {"label": f"step {at}", "cost": cost, "sqnr_db": db, "identical": db is None}
        for at, (cost, db) in enumerate(steps)
    ]


def with_an_untimed_cpu_layer(result):
    result["layers"].append({"name": "on the Arm", "placement": "cpu"})


def with_a_proof_and_a_rewrite(result):
    proof = {"edit": "skips the Relu", "before_db": 19.1, "after_db": 48.9}
    result["findings"] = [{"cause": "mismatch", "evidence": "Some evidence.", "proof": proof}]
    result["rewrites"] = [{"kind": "equalisation", "stage": "int8", "tensors": [], "evidence": "Channels are scaled."}]


def keep_only_the_format(result):
    result.clear()
    result.update(format=1, run={})


def make_reports(out):
    mnist = shared("data/models/mnist")
    samples = out / "samples"
    samples.mkdir()
    for sample in sorted((mnist / "inputs").iterdir())[:12]:
        shutil.copy(sample, samples)
    digits = [mnist / "mnist-12.onnx", "--input", samples]
    inspect(out / "quantized", mnist / "mnist-12.onnx", mnist / "mnist-12-int8.onnx", "--input", samples)
    inspect(out / "simulated", *digits)
    layerscope("report", out / "quantized", out / "simulated", "-o", out / "comparison" / "report.html")
    layerscope("fix", *digits, "--min-sqnr", 45, "-o", out / "repaired", status=None)

    for name, folder in {"faulty": "09_fp16_overflow", "extreme": "16_extreme_values"}.items():
        pair = shared(f"data/onnx-pairs/{folder}")
        inspect(out / name, pair / "reference.onnx", pair / "target.onnx", "--input", pair / "inputs")
    inspect(out / "artifacts", shared("data/tidl/yolox-s-am62a-16bit"))

    zoo, detector = shared("data/zoo/detector"), shared("data/corpus/aimet/detector-w8a8/target.onnx")
    inspect(out / "detector", zoo / "float.onnx", detector, "--input", zoo / "inputs", "--limit", 8, "--no-diagnose")

    names = [HOSTILE, "<!--<script>", "__proto__", '=1+1,"a"', "constructor"]
    chain = save_chain(out / "hostile-model", names, ["Conv", "Conv", "Softsign", "Conv", "Conv"])
    inspect(out / "hostile", *chain, "--deny", "type:Softsign")
    names = [f"/block{at // 60}/unit{at // 6}/conv{at}" for at in range(420)]
    inspect(out / "deep", *save_chain(out / "deep-model", names, ["Conv"] * len(names)), "--no-diagnose")

    save_edited(out / "simulated", out / "later", as_from_a_later_version)
    save_edited(out / "repaired", out / "taken-back", with_steps_taken_back)
    save_edited(out / "artifacts", out / "untimed", with_an_untimed_cpu_layer)
    save_edited(out / "simulated", out / "proved", with_a_proof_and_a_rewrite)
    save_edited(out / "simulated", out / "bare", keep_only_the_format)
    layerscope("report", ROOT / "tests/data/format-1/result.json", "-o", out / "format-1" / "report.html")


def test_reports_in_chromium(tmp_path):
    chromium = find_or_install_chromium()
    if not chromium:
        assert not os.environ.get("CI"), "Chromium is not on PATH and could not be installed"
        pytest.skip("the browser tests need `chromium` on PATH; install it with your package manager")
    make_reports(tmp_path)
    scripts = sorted(WEB.glob("tests/*.test.js"))
    done = run_node(chromium, "--test", "--test-concurrency=1", "--test-reporter=spec", *scripts, REPORTS=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
