"""Makes real reports, and runs web/tests/page on them in Chromium and in Firefox."""

import json
import os
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.browser import PROGRAMS, WEB, find_or_install_browser, run_node
from support.faults import Net, normal
from support.oracle import node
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


def save_outlier(folder):
    """Two nodes share a weight, and the last sample lies far outside the bins that the first ones fix."""
    nodes = [node("Conv", "x tied", "a"), node("Conv", "a tied", "b"), node("Conv", "b last", "y")]
    samples = [{"x": normal(seed, 1, 4, 8, 8) * (20 if seed == 7 else 1)} for seed in range(8)]
    folder.mkdir()
    net = Net(folder, nodes, samples, ["y"], {"tied": normal(1, 4, 4, 1, 1) / 2, "last": normal(2, 4, 4, 1, 1) / 2})
    return net.model, "--input", net.sample_folder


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


def with_uncounted_work(result):
    result["layers"].append({"name": "on the Arm", "placement": "cpu", "macs": 0})
    result["graph"]["nodes"] += [{"name": f"lstm{at}", "op": "LSTM", "macs_unknown": True} for at in range(20)]


def with_a_proof_a_rewrite_and_flags(result):
    proof = {"edit": "skips the Relu", "before_db": 19.1, "after_db": 48.9}
    result["findings"] = [{"cause": "mismatch", "evidence": "Some evidence.", "proof": proof}]
    result["rewrites"] = [{"kind": "equalisation", "stage": "int8", "tensors": [], "evidence": "Channels are scaled."}]
    result["tensors"][0]["flags"] = ["not_dequantized", "missing_samples"]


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
    inspect(out / "16-bits", *digits, "--bits", 16, "--no-timing", "--no-diagnose")
    layerscope("fix", *digits, "--min-sqnr", 45, "-o", out / "repaired", status=None)

    for name, folder in {"faulty": "09_fp16_overflow", "extreme": "16_extreme_values"}.items():
        pair = shared(f"data/onnx-pairs/{folder}")
        inspect(out / name, pair / "reference.onnx", pair / "target.onnx", "--input", pair / "inputs")
    inspect(out / "artifacts", shared("data/tidl/yolox-s-am62a-16bit"))
    inspect(out / "log", shared("data/horizon/hb_mapper_log_yolo11n.txt"))

    gcrn = shared("data/zoo/gcrn")
    speech = [gcrn / "float.onnx", "--input", gcrn / "inputs", "--limit", 2, "--device-profile"]
    inspect(out / "gcrn", *speech, "am62a")
    inspect(out / "gcrn-x5", *speech, "rdk-x5", "--no-diagnose")
    pairs = {
        "comparison": ("quantized", "simulated"),
        "devices": ("gcrn", "gcrn-x5"),
        "finer": ("simulated", "16-bits"),
    }
    for name, runs in pairs.items():
        layerscope("report", *(out / run for run in runs), "-o", out / name / "report.html")

    zoo, detector = shared("data/zoo/detector"), shared("data/corpus/aimet/detector-w8a8/target.onnx")
    inspect(out / "detector", zoo / "float.onnx", detector, "--input", zoo / "inputs", "--no-timing")
    goal = ["--limit", 16, "--max-drop", 3, "--budget", 4, "-o", out / "detector-repaired"]
    layerscope("fix", zoo / "float.onnx", detector, "--input", zoo / "inputs", *goal, status=None)
    build = shared("data/corpus/horizon/detector-rgb/hb_mapper_makertbin.log")
    inspect(out / "unused-samples", zoo / "float.onnx", build, "--input", zoo / "inputs", "--limit", 1)
    inspect(out / "outlier", *save_outlier(out / "outlier-model"), "--no-timing", "--no-diagnose")

    names = [HOSTILE, "<!--<script>", "__proto__", '=1+1,"a"', "constructor"]
    chain = save_chain(out / "hostile-model", names, ["Conv", "Conv", "Softsign", "Conv", "Conv"])
    inspect(out / "hostile", *chain, "--deny", "type:Softsign")
    names = [f"/block{at // 60}/unit{at // 6}/conv{at}" for at in range(420)]
    inspect(out / "deep", *save_chain(out / "deep-model", names, ["Conv"] * len(names)), "--no-diagnose")

    save_edited(out / "simulated", out / "later", as_from_a_later_version)
    save_edited(out / "repaired", out / "taken-back", with_steps_taken_back)
    save_edited(out / "artifacts", out / "uncounted", with_uncounted_work)
    save_edited(out / "simulated", out / "proved", with_a_proof_a_rewrite_and_flags)
    save_edited(out / "simulated", out / "bare", keep_only_the_format)
    layerscope("report", ROOT / "tests/data/format-1/result.json", "-o", out / "format-1" / "report.html")


def run_tests(folder, *flags, **variables):
    """All in one process, so that they share a browser."""
    scripts = sorted(WEB.glob(f"tests/{folder}/*.test.js"))
    assert scripts
    done = run_node(
        *flags, "--test", "--experimental-test-isolation=none", "--test-reporter=spec", *scripts, **variables
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_data_modules():
    run_tests("unit", "--import", WEB / "tests/unit/typescript.js")


# One test for both browsers, so that the reports are made once however the tests are spread over processes.
def test_reports_in_browsers(tmp_path, subtests):
    make_reports(tmp_path)
    for engine in PROGRAMS:
        with subtests.test(engine):
            browser = find_or_install_browser(engine)
            if not browser:
                assert not os.environ.get("CI"), f"{engine} is not on PATH and could not be installed"
                pytest.skip(f"the browser tests need `{engine}` on PATH; install it with your package manager")
            run_tests("page", ENGINE=engine, BROWSER=browser, REPORTS=tmp_path)
