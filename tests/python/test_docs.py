"""The examples in docs/python.md, run in order."""

import re

import numpy as np
from support.cluster import loopback_cluster
from support.oracle import node, quantize_static, save_model, save_samples
from support.product import ROOT


def test_the_examples_run(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    shapes = {"w1": (4, 1, 3, 3), "w2": (144, 10)}
    weights = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    nodes = [node("Conv", "x w1", "c"), node("Relu", "c", "r"), node("Flatten", "r", "f"), node("MatMul", "f w2", "y")]
    samples = [{"x": rng.random((1, 1, 8, 8), np.float32)} for _ in range(16)]
    save_samples(tmp_path / "samples", samples)
    model = save_model(tmp_path / "float.onnx", nodes, {"x": [1, 1, 8, 8]}, ["y"], weights)
    quantize_static(model, tmp_path / "int8.onnx", samples)
    monkeypatch.chdir(tmp_path)

    page = (ROOT / "docs/python.md").read_text()
    examples = re.findall(r"(?<!<!-- needs a device -->\n)```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) >= 5
    with loopback_cluster(1) as cluster:
        exec(compile("\n".join(examples), "docs/python.md", "exec"), {"scheduler_address": cluster.scheduler_address})
    assert (tmp_path / "out/report.html").is_file()
