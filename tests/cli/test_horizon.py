"""Horizon's logs, which are real, and its dumps, which follow the vendor's documentation."""

import shutil
from collections import Counter

import numpy as np
import pytest
from support.dumps import nhwc, small_cnn, write_dumps
from support.oracle import node, run_model, save_model, save_samples
from support.product import inspect, layerscope, rows, shared


def log(name):
    return shared(f"data/horizon/{name}")


def folder_with(folder, *names):
    folder.mkdir()
    for name in names:
        shutil.copy(log(name), folder)
    return folder


@pytest.mark.parametrize(
    ("name", "bpu", "cpu", "subgraphs", "shortened"),
    [
        ("hb_mapper_log_yolo11n.txt", 243, 0, 1, 2),
        ("hb_mapper_log_yolov8n_cls.txt", 79, 1, 1, 0),
        ("hb_mapper_makertbin_rwkv_x3.log", 10, 81, 6, 0),
    ],
)
def test_real_logs(tmp_path, name, bpu, cpu, subgraphs, shortened):
    result = inspect(tmp_path / "out", folder_with(tmp_path / "logs", name))
    layers = result["layers"]
    assert Counter(layer["placement"] for layer in layers) == Counter(accelerator=bpu, cpu=cpu)
    assert len({layer["subgraph"] for layer in layers} - {None}) == len(result["subgraphs"]) == subgraphs
    assert sum(layer["name"].startswith("...") for layer in layers) == shortened
    assert result["samples"] == 0


def test_the_vendors_figures(tmp_path):
    result = inspect(tmp_path, log("hb_mapper_log_yolo11n.txt"))
    attributes = rows(result, "layers")["/model.0/conv/Conv"]["attributes"]
    assert attributes == {"vendor_cosine": "0.999393", "threshold": "1.11671", "data_type": "int8"}
    (total,) = result["total_times"]
    assert (total["source"], total["time_us"], total["memory_bytes"]) == (
        "compiler_estimate",
        5167.5,
        {"DDR": 14326256},
    )
    assert result["device"] == "Horizon BPU bayes-e"
    assert any("output0 0.999790" in note for note in result["notes"])


def test_blank_cells_and_other_encodings(tmp_path):
    text = log("hb_mapper_makertbin_rwkv_x3.log").read_text()
    (tmp_path / "saved.txt").write_bytes((text + text).replace("\n", "\r\n").encode("utf-16"))
    layers = rows(inspect(tmp_path / "out", tmp_path / "saved.txt"), "layers")
    assert len(layers) == 91
    assert layers["/Concatstate_out_Reshape_0"]["attributes"] == {"data_type": "float/float"}


def test_logs_that_cannot_be_used_say_why(tmp_path):
    done = layerscope("inspect", log("hb_mapper_makertbin_no_table.log"), "-o", tmp_path, status=2)
    assert "stops before its node table" in done.stderr
    assert "several" in layerscope("inspect", shared("data/horizon"), "-o", tmp_path, status=2).stderr


def test_model_info_alone(tmp_path):
    layers = rows(inspect(tmp_path, log("hrt_model_exec_log_yolo11n.txt")), "layers")
    assert layers["images"]["attributes"]["data_type"] == "NV12"
    assert (layers["480"]["shape"], layers["480"]["attributes"]["layout"]) == ([1, 80, 80, 64], "NHWC")


def test_rows_are_linked_to_the_models_nodes(tmp_path):
    nodes = [
        node("MatMul", "x w", "a", name="/MatMul"),
        node("Relu", "a", "b", name="/fused_away"),
        node("MatMul", "b w", "c", name="/MatMul_1"),
        node("Div", "c c", "y", name="/Div"),
    ]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1, 2]}, ["y"], {"w": np.eye(2, dtype=np.float32)})
    layers = rows(inspect(tmp_path / "out", model, log("hb_mapper_makertbin_rwkv_x3.log")), "layers")
    assert (layers["/MatMul_gemm"]["nodes"], layers["/MatMul_gemm"]["tensor"]) == (["/MatMul", "/fused_away"], "b")
    assert layers["/MatMul_1_gemm"]["nodes"] == ["/MatMul_1"]
    assert layers["/MatMul_2_gemm"]["nodes"] == []
    assert layers["/Div_reciprocal"]["nodes"] == ["/Div"]


MODEL_INFO = """
output[0]:
name: /block/sum
valid shape: (1,7,7,5,)
aligned shape: (1,7,7,6,)
tensor type: HB_DNN_TENSOR_TYPE_S32
tensor layout: HB_DNN_LAYOUT_NHWC
quanti type: SCALE
scale data: 0.001,0.002,0.003,0.004,0.005,
"""


@pytest.mark.parametrize(
    ("file", "padding"),
    [
        ("layer-0-bpu-net-1_subgraph_0-output-0-_block_sum.data.bin", 1),
        ("layer-0-bpu-net-1_subgraph_0-output-0-_block_sum.data.txt", 0),
        ("model_infer_output_0__block_sum.bin", 1),
    ],
)
def test_board_dumps_with_model_info(tmp_path, file, padding):
    model, samples = small_cnn(tmp_path / "m.onnx", channels=5, size=7)
    scales = np.arange(1, 6) / 1000
    codes = [np.round(nhwc(run["/block/sum"]) / scales).astype(np.int32) for run in run_model(model, samples, True)]
    padded = [{"sum": np.pad(value, [(0, 0)] * 3 + [(0, padding)])} for value in codes]
    board = write_dumps(tmp_path / "board", padded, lambda *_: file)
    (board / "info.txt").write_text(MODEL_INFO)
    result = inspect(tmp_path / "out", model, board, "--input", save_samples(tmp_path / "inputs", samples))
    row = rows(result)["/block/sum"]
    assert result["stages"][0]["kind"] == "horizon"
    assert row["max_abs_error"] < scales.max() / 2 + 1e-5
    assert (row["encoding"]["scale"], row["encoding"]["axis"]) == (pytest.approx(scales), 1)
    assert "not_dequantized" not in row["flags"]


def test_hb_mapper_infer_dumps_are_named_after_nodes(tmp_path):
    model, samples = small_cnn(tmp_path / "m.onnx")
    run = run_model(model, samples[:1], True)[0]
    layers = {"Conv_/stem/conv": nhwc(run["/stem/relu"]), "Conv_/block/conv2": nhwc(run["/block/conv2"])}
    dumps = write_dumps(tmp_path / "d", [layers], lambda _, name: name.replace("/", "_") + "_float.bin", ".")
    result = rows(inspect(tmp_path / "out", model, dumps, "--input", save_samples(tmp_path / "inputs", samples[:1])))
    assert result["/stem/relu"]["target"] == "Conv__stem_conv_float"
    assert result["/block/conv2"]["target"] == "Conv__block_conv2_float"
