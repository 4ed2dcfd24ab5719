"""What real toolchains leave in a folder, beside the tensors that they were asked for."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import oracle
from support.faults import small_cnn
from support.product import inspect, layerscope, rows, shared


def corpus(tmp_path, case, model, target="dumps"):
    zoo = shared(f"data/zoo/{model}")
    folder = shared(f"data/corpus/{case}") / target
    return inspect(tmp_path, zoo / "float.onnx", folder, "--input", zoo / "inputs", "--limit", 2, "--no-timing")


def test_a_converters_helpers_are_not_taken_for_tensors_of_the_model(tmp_path):
    result = corpus(tmp_path, "openvino/detector-int8", "detector")
    assert not [row["name"] for row in result["tensors"] if "WithoutBiases" in (row["target"] or "")]


def test_a_dump_that_is_the_same_in_every_sample_is_no_activation(tmp_path):
    net = small_cnn(tmp_path)
    values = [{"0": v["a"], "1": v["ra"], "2": net.values[0]["b"], "3": v["y"]} for v in net.values]
    assert net.inspect(net.dumps(values))["unpaired_targets"] == ["2"]


def test_two_sets_of_dumps_are_stages_or_get_a_question(tmp_path):
    net = small_cnn(tmp_path)
    rounded = net.run_device(encodings=net.calibrate())
    net.dumps(net.values, name="both/float_dumps"), net.dumps(rounded, name="both/dumps")
    result = net.inspect(tmp_path / "both")
    assert [stage["name"] for stage in result["stages"]] == ["float_dumps", "dumps"]
    due = oracle.sqnr_db([v["y"] for v in net.values], [v["y"] for v in rounded])
    assert rows(result)["y"]["sqnr_db"] == pytest.approx(due, abs=0.01)
    (tmp_path / "both" / "float_dumps").rename(tmp_path / "both" / "older")
    refused = layerscope("inspect", net.model, tmp_path / "both", "--input", net.sample_folder, status=2, cwd=tmp_path)
    assert "2 sets of dumps" in refused.stderr


@pytest.mark.parametrize("header", ["ground_truth, simulate_output", "Output;Golden", "Layer y\nOutput,Ground Truth,"])
def test_the_targets_column_is_taken_from_a_table_of_two(tmp_path, header):
    net = small_cnn(tmp_path, samples=1)
    truth = net.values[0]["y"].ravel()
    columns = [truth, truth * 1.01][:: 1 if header.startswith("ground") else -1]
    (tmp_path / "dumps").mkdir()
    delimiter = ", " if "," in header else ";"
    np.savetxt(tmp_path / "dumps" / "y.csv", np.stack(columns, 1), delimiter=delimiter, header=header, comments="")
    assert rows(net.inspect(tmp_path / "dumps"))["y"]["sqnr_db"] == pytest.approx(40, abs=0.01)


def test_custom_operators_need_their_library(tmp_path):
    net = small_cnn(tmp_path)
    model = onnx.load(net.model)
    model.graph.node[1].op_type, model.graph.node[1].domain = "Rectify", "example"
    model.opset_import.append(onnx.helper.make_opsetid("example", 1))
    onnx.save(model, tmp_path / "custom.onnx")
    arguments = net.model, tmp_path / "custom.onnx", "--input", net.sample_folder
    assert "--custom-ops" in layerscope("inspect", *arguments, status=2, cwd=tmp_path).stderr
    assert (
        "cannot be loaded"
        in layerscope("inspect", *arguments, "--custom-ops", net.model, status=2, cwd=tmp_path).stderr
    )
    library, source = (
        tmp_path / "librectify.so",
        Path(__file__).parents[1] / "stand_ins" / "custom_operator" / "rectify.cpp",
    )
    headers = Path(sys.prefix) / "include" / "onnxruntime"
    subprocess.run(["clang++", "-std=c++20", "-shared", "-fPIC", f"-I{headers}", source, "-o", library], check=True)
    assert rows(net.inspect(tmp_path / "custom.onnx", "--custom-ops", library))["y"]["status"] == "identical"
