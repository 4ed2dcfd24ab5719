"""Folders and files that Qualcomm's tools left behind, real ones first."""

import csv
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from support import oracle
from support.product import inspect, layerscope, rows, shared
from support.qualcomm import FIRST, device_values


def real(name):
    return shared(f"data/qualcomm/{name}")


def measured(layer):
    (timing,) = (t for t in layer["times"] if (t["source"], t["side"]) == ("measured", "target"))
    return timing


def test_a_real_npu_result_with_its_cycles(tmp_path):
    folder = real("qnn-matmul-w8a16")
    result = inspect(tmp_path, folder / "fp32_matmul.onnx", folder, "--input", folder / "lhs_float.raw")
    output = rows(result)["output"]
    assert output["sqnr_db"] == pytest.approx(48.16, abs=0.005)
    assert (output["encoding"]["dtype"], output["encoding"]["zero_point"]) == ("uint16", [31933])
    assert not {f["cause"] for f in result["findings"]} & {"mismatch", "input", "runtime"}
    table = list(csv.reader((folder / "profile_htp.csv").open()))
    layers = rows(result, "layers")
    for name in "MatMul", "lhs_nchw", "Input OpId_2", "Output OpId_3":
        counts = [int(row[2]) for row in table if row[-1].startswith(name) and "(cycles)" in row[-1]]
        assert measured(layers[name])["cycles"] == pytest.approx(np.mean(counts[1:]))
    assert (layers["MatMul"]["nodes"], layers["MatMul"]["placement"]) == (["MatMul"], "accelerator")


def test_real_dlc_info_of_two_releases(tmp_path):
    old = inspect(tmp_path / "old", real("dlc-info/ssd_mobilenet_snpe1.47.txt"))["layers"]
    assert len(old) == 155 and old[1]["inputs"] == ["Preprocessor/sub:0"]
    assert (old[1]["shape"], old[1]["macs"], old[1]["parameters"]) == ([1, 150, 150, 32], 19_000_000, 896)
    path = real("dlc-info/yolov5s_snpe2.5.txt")
    new = inspect(tmp_path / "new", path)["layers"]
    assert [layer["name"] for layer in new] == re.findall(r"^\| \d+ +\| (\S+)", path.read_text(), re.MULTILINE)
    assert (new[2]["inputs"], new[0]["bits"], new[0]["attributes"]["stride"]) == (["Conv_0", "Sigmoid_1"], 32, "[2, 2]")


def test_a_net_json_with_sorted_keys_keeps_its_order(tmp_path):
    network = json.loads(real("qnn-metadata/mini_custom_net.json").read_text())
    (tmp_path / "net.json").write_text(json.dumps(network, sort_keys=True))
    layers = inspect(tmp_path / "out", tmp_path / "net.json")["layers"]
    assert [(layer["name"], layer["inputs"]) for layer in layers] == [("_Relu", []), ("MyScale_0", ["_Relu"])]


def test_real_diagview_text_and_csv(tmp_path):
    result = inspect(tmp_path / "text", real("diagview/wav2vec2_cpu_then_dsp_snpe2.15.txt"))
    layer = rows(result, "layers")["/wav2vec2/feature_extractor/conv_layers.0/conv/Conv_2d"]
    assert (measured(layer)["cycles"], layer["placement"]) == (7466069, "accelerator")
    assert result["total_times"][0]["cycles"] == 38073052925 and "holds 2 runs" in " ".join(result["notes"])
    layers = inspect(tmp_path / "csv", real("diagview/migan_cpu_v1.csv"))["layers"]
    assert len(layers) == 398 and (measured(layers[-1])["time_us"], layers[-1]["placement"]) == (1982, "cpu")


def test_a_real_profile_from_onnx_runtime(tmp_path):
    result = inspect(tmp_path, real("qnn-profile/onnxruntime_resnet50_htp.csv"))
    total = result["total_times"][0]
    assert sum(measured(layer)["cycles"] for layer in result["layers"]) == pytest.approx(total["cycles"])
    assert total["runs"] == 4


def test_real_qnn_files_are_joined_by_mangled_names(tmp_path):
    nodes = [
        oracle.node("Relu", "input", "/Relu_output_0", name="/Relu"),
        oracle.node("Add", ["/Relu_output_0"] * 2, "output"),
    ]
    model = oracle.save_model(tmp_path / "m.onnx", nodes, {"input": [1, 3]}, ["output"])
    run = tmp_path / "run"
    (run / "Result_0").mkdir(parents=True)
    for name, values in ("input", [-1, 2, 3]), ("Result_0/_Relu_output_0", [0, 2, 3]), ("Result_0/output", [0, 4, 6]):
        np.array(values, np.float32).tofile(run / f"{name}.raw")
    (run / "list.txt").write_text("input:=/data/local/tmp/input.raw\n")
    shutil.copy(real("qnn-metadata/debug_run.yaml"), run / "execution_metadata.yaml")
    named = [
        "--metadata",
        real("qnn-metadata/mini_custom_net.json"),
        "--metadata",
        real("qnn-profile/mini_cpu_qairt2.44.csv"),
    ]
    result = inspect(tmp_path / "out", model, run, "--input-list", run / "list.txt", *named)
    assert [row["status"] for row in result["tensors"]] == ["identical", "identical"]
    relu = rows(result, "layers")["_Relu"]
    assert (relu["nodes"], relu["placement"], measured(relu)["time_us"]) == (["/Relu"], "cpu", 3199)


def test_real_native_codes_are_decoded_with_an_encodings_file(tmp_path):
    numbers = json.loads(real("qnn-native/parameters.json").read_text())
    entry = {"bitwidth": 8, "scale": numbers["asymmetric_scale"], "offset": numbers["asymmetric_qnn_offset"]}
    (tmp_path / "e.json").write_text(json.dumps({"activation_encodings": {"asymmetric_uint8": [entry]}}))
    nodes = [oracle.node("Identity", "x", "asymmetric_uint8")]
    model = oracle.save_model(tmp_path / "m.onnx", nodes, {"x": [1, 32768]}, ["asymmetric_uint8"])
    values = real("qnn-native/Result_0/asymmetric_output.raw")
    result = inspect(tmp_path / "out", model, real("qnn-native"), "--input", values, "--metadata", tmp_path / "e.json")
    row = rows(result)["asymmetric_uint8"]
    codes = np.fromfile(real("qnn-native/Result_0/asymmetric_uint8_native.raw"), np.uint8).astype(int)
    error = np.abs((codes + entry["offset"]) * entry["scale"] - np.fromfile(values, np.float32)).max()
    assert row["max_abs_error"] == pytest.approx(error, abs=1e-6) and row["encoding"]["zero_point"] == [15]


def test_a_real_tree_with_gaps_and_unequal_files_is_not_cropped(tmp_path):
    name = "MobilenetV3/Predictions/Softmax"
    model = oracle.save_model(tmp_path / "m.onnx", [oracle.node("Identity", "x", name)], {"x": [1, 250]}, [name])
    first = np.fromfile(real(f"snpe-net-run/output/Result_0/{name}.raw"), np.float32)[None]
    inputs = oracle.save_samples(tmp_path / "in", [{"x": first}] * 4)
    result = inspect(tmp_path / "out", model, real("snpe-net-run"), "--input", inputs)
    assert rows(result)[name]["samples"] <= 1 and rows(result)[name]["flags"]
    assert "has no 'Result_1'" in " ".join(result["notes"])


def test_a_binary_log_without_its_viewer_is_explained(tmp_path):
    done = layerscope("inspect", real("snpe-diaglog/migan_cpu_qairt2.49.log"), "-o", tmp_path, status=2)
    assert "snpe-diagview" in done.stderr


@pytest.fixture
def recorded(board, models):
    """What a user gets from running the tools by hand."""
    (board.folder / "raw").mkdir()
    for number, sample in enumerate(models.samples[:3]):
        sample["images"].transpose(0, 2, 3, 1).tofile(board.folder / "raw" / f"{number}.raw")
        for folder in "a", "model.0/conv":
            (board.folder / "run" / f"Result_{number}" / folder).mkdir(parents=True)
    (board.folder / "list.txt").write_text("".join(f"images:=raw/{number}.raw\n" for number in range(3)))
    run = f"snpe-net-run --container {models.dlc} --input_list list.txt --output_dir run --debug"
    subprocess.run(
        f"{run} && snpe-dlc-info -i {models.dlc} -s info.csv > info.txt", shell=True, check=True, **board.options()
    )
    (board.folder / "list.txt").write_text("%output0\r\n" + (board.folder / "list.txt").read_text())
    return board.folder


@pytest.mark.parametrize("description", ["info.csv", "info.txt", None])
def test_a_debug_tree_with_its_input_list(board, models, recorded, description):
    if description:
        shutil.copy(recorded / description, recorded / "run")
    result = inspect(recorded / "out", models.reference, "run", "--input-list", "list.txt", **board.options())
    reference = oracle.run_model(models.reference, models.samples[:3], every_tensor=True)
    device = device_values(models, models.samples[:3])
    for name in FIRST, "/a/b", "/a.b", "output0":
        expected = oracle.sqnr_db([s[name] for s in reference], [s[name] for s in device])
        assert rows(result)[name]["sqnr_db"] == pytest.approx(expected, abs=0.01)
    assert measured(rows(result, "layers")["head"])["runs"] == 2
    if description:
        assert rows(result)["/a.b"]["encoding"]["dtype"] == "uint8"
    else:
        assert "read as 1x8x8x3" in " ".join(result["notes"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.raw", "line 1: cannot find absent.raw"),
        ("a.raw a.raw", "found 2 files"),
        ("other:=a.raw", "no input 'other'"),
        ("a.raw", "has 192 bytes"),
        ("#only_outputs", "lists no inputs"),
    ],
)
def test_a_bad_input_list(models, tmp_path, line, message):
    (tmp_path / "a.raw").write_bytes(bytes(192))
    (tmp_path / "list.txt").write_text(line)
    arguments = [models.reference, models.qdq, "--input-list", tmp_path / "list.txt", "-o", tmp_path / "out"]
    assert message in layerscope("inspect", *arguments, status=2).stderr


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("bare_paths", ["x"]),
        ("two_unnamed_inputs", ["image", "mask"]),
        ("three_named_inputs", ["past_value", "hidden_states", "past_key"]),
        ("percent_line_and_colons", ["attention_mask:0", "input_ids:0", "token_type_ids:0"]),
    ],
)
def test_real_input_lists(tmp_path, name, inputs):
    lines = [
        line.split() for line in real(f"input-lists/{name}.txt").read_text().splitlines() if line and line[0] != "%"
    ]
    random = np.random.default_rng(0)
    for number, entries in enumerate(lines):
        values = {}
        for position, entry in enumerate(entries):
            key, _, path = entry.rpartition(":=")
            (tmp_path / path).parent.mkdir(exist_ok=True)
            values[key or inputs[position]] = random.normal(size=8).astype(np.float32)
            values[key or inputs[position]].tofile(tmp_path / path)
        (tmp_path / f"run/Result_{number}").mkdir(parents=True)
        np.concatenate([values[key] for key in inputs]).tofile(tmp_path / f"run/Result_{number}/y.raw")
    model = oracle.save_model(
        tmp_path / "m.onnx", [oracle.node("Concat", inputs, "y", axis=0)], {key: [8] for key in inputs}, ["y"]
    )
    result = inspect(tmp_path / "out", model, "run", "--input-list", real(f"input-lists/{name}.txt"), cwd=tmp_path)
    assert (result["samples"], rows(result)["y"]["status"]) == (len(lines), "identical")


def test_the_mean_of_two_partitions_is_not_the_models_total(tmp_path):
    header, *lines = real("qnn-profile/onnxruntime_resnet50_htp.csv").read_text().splitlines()
    second = [line.replace("/resnet/", "/second/") for line in lines]
    (tmp_path / "profile.csv").write_text("\n".join([header, *lines, *second]))
    result = inspect(tmp_path / "out", tmp_path / "profile.csv")
    assert result["total_times"] == [] and "several graphs" in " ".join(result["notes"])
    stems = [measured(layer) for layer in result["layers"] if "embedder/convolution" in layer["name"]]
    assert len(stems) == 2 and stems[0]["cycles"] == stems[1]["cycles"] > 0
