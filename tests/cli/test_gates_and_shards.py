"""Gates for CI, and runs split over several machines."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from support import oracle
from support.oracle import node
from support.product import DIGITS, inspect, layerscope, load_result

INPUTS = ("--input", DIGITS / "inputs.npy")
HEALTHY = (DIGITS / "float.onnx", DIGITS / "int8.onnx", *INPUTS, "--no-timing")
FAULTY = (DIGITS / "float.onnx", DIGITS / "int8-faulty.onnx", *INPUTS, "--no-timing")


def failed(result):
    return {gate["name"]: gate["detail"] for gate in result["gates"] if not gate["passed"]}


def test_gates_pass_and_fail_by_name(tmp_path):
    gates = ("--min-sqnr", 30, "--min-cosine", 0.999, "--min-coverage", 1, "--junit", tmp_path / "junit.xml")
    assert not failed(inspect(tmp_path, *HEALTHY, *gates))
    assert "FAIL min-sqnr: 'scores'" in layerscope("inspect", *FAULTY, *gates, "-o", tmp_path, status=1).stdout
    assert set(failed(load_result(tmp_path))) == {"min-sqnr", "min-cosine"}
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "2")
    assert "scores" in suite.find("testcase[@name='min-sqnr']/failure").get("message")


def test_coverage_counts_unpaired_tensors(tmp_path):
    (tmp_path / "map").write_text("conv2,-\n")
    result = inspect(tmp_path, *HEALTHY, "--map", tmp_path / "map", "--min-coverage", 0.9, status=1)
    assert set(failed(result)) == {"min-coverage"}


def test_a_baseline_catches_lost_accuracy_within_its_tolerance(tmp_path):
    inspect(tmp_path / "before", *HEALTHY)
    baseline = ("--baseline", tmp_path / "before")
    assert not failed(inspect(tmp_path / "now", *HEALTHY, *baseline))
    assert "scores" in failed(inspect(tmp_path / "now", *FAULTY, *baseline, status=1))["baseline accuracy"]
    assert not failed(inspect(tmp_path / "now", *FAULTY, *baseline, "--sqnr-tolerance", 60))


def test_a_baseline_catches_a_fallback_and_a_slower_estimate(tmp_path):
    simulated = (DIGITS / "float.onnx", *INPUTS, "--no-diagnose", "--sqnr-tolerance", 60)
    before = inspect(tmp_path / "before", *simulated)
    before["total_times"] = [time for time in before["total_times"] if time["source"] == "roofline"]
    (tmp_path / "before" / "result.json").write_text(json.dumps(before))
    baseline = ("--baseline", tmp_path / "before")
    assert not failed(inspect(tmp_path / "now", *simulated, *baseline))
    denied = inspect(tmp_path / "now", *simulated, *baseline, "--deny", "conv2/Conv", status=1)
    assert "conv2/Conv" in failed(denied)["baseline placement"]

    before["total_times"][0]["time_us"] /= 2
    (tmp_path / "before" / "result.json").write_text(json.dumps(before))
    assert set(failed(inspect(tmp_path / "now", *simulated, *baseline, status=1))) == {"baseline time"}


def test_nan_never_passes(tmp_path):
    model = oracle.save_model(tmp_path / "m.onnx", [node("Sqrt", "x", "y")], {"x": [4]}, ["y"])
    np.save(tmp_path / "x.npy", np.float32([1, 2, 3, -1]))
    result = inspect(tmp_path, model, model, "--input", tmp_path / "x.npy", "--min-sqnr", 0, status=1)
    assert "NaN" in failed(result)["whole run"]


def test_a_missing_dump_or_sample_never_passes(tmp_path):
    layerscope("dump", DIGITS / "int8.onnx", *INPUTS, "--limit", 6, "-o", tmp_path / "dumps")
    run = (DIGITS / "float.onnx", tmp_path / "dumps", *INPUTS, "--min-sqnr", 10)
    assert "partial" in failed(inspect(tmp_path / "out", *run, status=1))["whole run"]
    whole = inspect(tmp_path / "out", *run, "--limit", 6)
    partner = next(row["target"] for row in whole["tensors"] if row["name"] == "conv2")
    last = sorted(path for path in (tmp_path / "dumps").iterdir() if path.is_dir())[-1]
    (last / f"{partner}.npy").unlink()
    assert "'conv2' is missing" in failed(inspect(tmp_path / "out", *run, "--limit", 6, status=1))["whole run"]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for number in (1, 2, 3):
        shard = inspect(folder / str(number), *FAULTY, "--shard", f"{number}/3", "--plan", folder / "plan.json")
        assert shard["run"]["partial"]
    return [folder / name for name in "123"]


def assert_close(found, wanted):
    if isinstance(wanted, dict):
        assert found.keys() == wanted.keys()
        found, wanted = list(found.values()), list(wanted.values())
    if isinstance(wanted, list):
        assert len(found) == len(wanted)
        for pair in zip(found, wanted):
            assert_close(*pair)
    else:
        assert found == (pytest.approx(wanted, rel=1e-9) if isinstance(wanted, float) else wanted)


def test_merged_shards_equal_a_single_run(shards, tmp_path):
    single = inspect(tmp_path / "single", *FAULTY)
    layerscope("merge", *reversed(shards), "-o", tmp_path / "merged")
    merged = load_result(tmp_path / "merged")
    assert not merged["run"]["partial"]
    assert merged["findings"][0]["tensor"] == "conv2"
    assert_close({**merged, "run": None}, {**single, "run": None})
    layerscope("merge", *shards, "-o", tmp_path / "merged", "--min-sqnr", 60, status=1)


def test_merge_refuses_missing_repeated_and_foreign_shards(shards, tmp_path):
    def refusal(*folders):
        return layerscope("merge", *folders, "-o", tmp_path / "merged", status=2).stderr

    assert "2/3 is missing" in refusal(shards[0], shards[2])
    assert "2/3 is repeated" in refusal(*shards, shutil.copytree(shards[1], tmp_path / "copy"))
    inspect(tmp_path / "foreign", *HEALTHY, "--shard", "3/3")
    assert "other models" in refusal(*shards[:2], tmp_path / "foreign")
    plan = ("--plan", shards[0].parent / "plan.json")
    assert "other models" in layerscope("inspect", *HEALTHY, "--shard", "3/3", *plan, "-o", tmp_path, status=2).stderr
    assert not (tmp_path / "merged").exists()


def test_shards_must_agree_in_options_and_inputs(tmp_path):
    data = np.load(DIGITS / "inputs.npy")[:8]
    for name, values in {"x": data, "copy": data, "other": np.concatenate([data[:5], 3 * data[5:]])}.items():
        np.save(tmp_path / f"{name}.npy", values)
    (tmp_path / "map").write_text("conv2,-\n")

    def shard(number, inputs, *flags, status=0):
        run = (DIGITS / "float.onnx", "--input", inputs, "--calibration", "x.npy", "--no-timing", "--no-diagnose")
        return layerscope("inspect", *run, "--shard", f"{number}/2", "-o", number, *flags, cwd=tmp_path, status=status)

    def merge(status):
        return layerscope("merge", 1, 2, cwd=tmp_path, status=status).stderr

    shard(1, "x.npy", "--plan", "plan.json")
    for flag, value in {"bits": 16, "include": "conv1", "map": "map"}.items():
        assert f"value of '{flag}'" in shard(2, "x.npy", "--plan", "plan.json", f"--{flag}", value, status=2).stderr
    shard(2, "x.npy", "--calibration-samples", 100)
    assert "value of 'calibration-samples'" in merge(2)
    shard(2, "other.npy", "--plan", "plan.json")
    assert "shard 2/2 was made from other inputs" in merge(2)
    shard(2, "copy.npy", "--plan", "plan.json", "--threads", 1)
    merge(0)


def test_merge_keeps_the_gates_of_the_shards(tmp_path):
    inspect(tmp_path / "shard", *FAULTY, "--limit", 8, "--no-diagnose", "--shard", "1/1", "--min-sqnr", 30)
    merge = ("merge", tmp_path / "shard", "-o", tmp_path)
    layerscope(*merge, "--junit", tmp_path / "junit.xml", "--min-coverage", 0.5, status=1)
    assert set(failed(load_result(tmp_path))) == {"min-sqnr"}
    layerscope(*merge, "--min-sqnr", 0)


def test_a_stream_is_never_split(tmp_path):
    model = oracle.save_model(tmp_path / "m.onnx", [node("Add", "x s", "y")], {"x": [4], "s": [4]}, ["y"])
    done = layerscope(
        "inspect", model, model, "--random", 4, "--state", "y=s", "--shard", "1/2", "-o", tmp_path, status=2
    )
    assert "stream" in done.stderr
