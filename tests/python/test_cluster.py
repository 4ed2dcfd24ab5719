"""Shards over a local Dask cluster."""

import os
import signal

import layerscope
import numpy as np
import onnx
import pytest
from distributed import Client
from support.cluster import loopback_cluster
from support.oracle import node, save_model


def test_a_cluster_gives_one_machines_result_though_a_worker_is_killed(tmp_path):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(16, 16)).astype(np.float32)
    data = rng.normal(size=(64, 1, 16)).astype(np.float32)
    nodes = [node("MatMul", "x w", "a"), node("Tanh", "a", "y")]
    model = onnx.load(save_model(tmp_path / "m.onnx", nodes, {"x": [1, 16]}, ["y"], {"w": weights}))
    caller, marker = os.getpid(), tmp_path / "killed"

    def target(sample):
        if os.getpid() != caller:
            (tmp_path / f"worker-{os.getpid()}").touch()
            if np.array_equal(sample["x"], data[41]) and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
        a = np.round(sample["x"] @ weights * 8) / 16
        return {"a": a, "y": np.tanh(a)}

    alone = layerscope.inspect(model, target, inputs=data)
    with loopback_cluster(2) as cluster, Client(cluster) as client:
        spread = layerscope.inspect(
            model, target, inputs=iter(data), client=client, output=tmp_path / "out", min_sqnr=90
        )
        simulation = {"inputs": data, "calibration": data[:8], "labels": np.arange(64) % 16, "timing": False}
        simulation["metric"] = lambda outputs, sample: sample.index + outputs["y"][0, sample.label]
        builtin = layerscope.inspect(model, client=client, **simulation)

    assert marker.exists() and len(list(tmp_path.glob("worker-*"))) >= 2
    assert spread.samples == 64 and not spread.passed and layerscope.load(tmp_path / "out") == spread
    for got, want in [(spread, alone), (builtin, layerscope.inspect(model, **simulation))]:
        assert [row.sqnr_db for row in got.tensors] == pytest.approx([row.sqnr_db for row in want.tensors], rel=1e-9)
    assert (spread.findings[0].cause, spread.findings[0].tensor) == (alone.findings[0].cause, "a")
    assert builtin.tasks[0].reference == pytest.approx(
        31.5 + np.tanh(data[:, 0] @ weights)[range(64), simulation["labels"]].mean()
    )
