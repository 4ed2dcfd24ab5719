"""`layerscope tidl inspect`, in simulation and through a stand-in for tidlrunner-cli."""

import json
import os
import shutil
import wave

import numpy as np
import onnx
import openpyxl
import pytest
import yaml
from PIL import Image
from support.oracle import run_model
from support.product import layerscope, load_result, rows, shared
from support.tidl import models, runner

NECK = "/neck/Relu_output_0"


def write_wavs(folder, count=2):
    folder.mkdir(parents=True)
    for index in range(count):
        time = np.arange(40000) / 16000
        signal = 0.05 * np.sin(2000 * (index + 1) * time * (1 + time)) + np.random.default_rng(index).normal(
            0, 0.02, time.size
        )
        with wave.open(str(folder / f"clip{index}.wav"), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes((signal * 32767).astype(np.int16).tobytes())


def write_images(folder, count=7):
    folder.mkdir(parents=True)
    for index in range(count):
        Image.fromarray(np.random.default_rng(index).integers(0, 256, (12, 20, 3), np.uint8)).save(
            folder / f"{index}.png"
        )


def write_config(folder, model, config):
    (folder / "models" / "set").mkdir(parents=True)
    onnx.save(model, folder / "models" / "set" / config["session"]["model_path"])
    (folder / "models" / "set" / "config.yaml").write_text(yaml.safe_dump(config))


def tidl_inspect(folder, *flags, stand_in=None, status=0):
    """Runs in `folder`. `stand_in` puts the stand-in on PATH, with these faults."""
    environment = os.environ
    if stand_in is not None:
        environment = runner.install(folder / "bin") | {"TIDL_STAND_IN": json.dumps(stand_in)}
    arguments = ["tidl", "inspect", "--config_path", "models/set/config.yaml", *flags]
    return layerscope(*arguments, cwd=folder, env=environment, status=status)


def only_result(folder):
    (report,) = folder.glob("work_dirs/compile/*/*/*/inspect/modelinspector.html")
    return load_result(report.parent)


def on_cpu(result):
    return [node for layer in result["layers"] if layer["placement"] == "cpu" for node in layer["nodes"]]


@pytest.fixture
def vision(tmp_path):
    write_images(tmp_path / "images")
    session = {
        "session_name": "onnxrt",
        "model_path": "net.onnx",
        "input_mean": [120, 110, 100],
        "input_scale": [0.02] * 3,
    }
    config = {"task_type": "classification", "dataloader": {"name": "image_files_dataloader", "path": "./images"}}
    write_config(tmp_path, models.classifier(), config | {"preprocess": {"data_layout": "NCHW"}, "session": session})
    return tmp_path


@pytest.fixture
def speech(tmp_path):
    """TI's own GCRN config, changed as the AM62D guide has it."""
    config = yaml.safe_load(shared("data/tidl/configs/gcrn_fixed_4sec_config.yaml").read_text())
    config["session"] |= {"session_name": "tvmrt", "tidl_offload": True, "runtime_options": {"tensor_bits": 16}}
    write_wavs(tmp_path / config["dataloader"]["path"] / "test" / "noisy")
    write_config(tmp_path, models.gcrn(), config)
    return tmp_path


@pytest.mark.parametrize(("stand_in", "source"), [(None, "roofline"), ({}, "compiler_estimate")])
def test_gcrn_goes_from_wav_files_to_one_subgraph(speech, stand_in, source):
    done = tidl_inspect(speech, "--target_device", "AM62D", stand_in=stand_in)
    folder = speech / "work_dirs/compile/AM62D/16bits/ase-0200_tvmrt_models_set_gcrn_fixed_4sec_onnx/inspect"
    result, simulated = load_result(folder), stand_in is None
    assert result["run"]["simulated"] == simulated == result["notes"][0].startswith("Simulated because")
    assert (done.stdout + done.stderr).count("SIMULATION") == simulated
    assert "modelinspector.html" in done.stdout + done.stderr
    assert (folder / "modelinspector.html").read_bytes() == (folder / "report.html").read_bytes()
    assert [subgraph["bits"] for subgraph in result["subgraphs"]] == [16] and result["device"] == "AM62D"
    mapped = [node for layer in result["layers"] if layer["subgraph"] == 0 for node in layer["nodes"]]
    assert mapped == [node.name for node in models.gcrn().graph.node]
    assert "by type, size and order" not in " ".join(result["notes"])
    (lstm,) = (layer for layer in result["layers"] if "/lstm/LSTM" in layer["nodes"])
    (time,) = (time for time in lstm["times"] if time["source"] == source)
    assert min(time["cycles"], time["io_cycles"], time["kernel_cycles"], time["memory_bytes"]["DDR"]) > 0
    assert set(time["memory_bytes"]) == {"DDR", "L2", "MSMC"}
    assert result["outputs"][0]["encoding"]["dtype"].endswith("int16")
    assert result["inputs"][0]["shape"] == [1, 2, 401, 161] and 50 < result["outputs"][0]["sqnr_db"] < 100


@pytest.mark.parametrize(("stand_in", "flags"), [(None, []), ({}, []), ({}, ["--no-simulate"])])
def test_gcrn_without_offload_is_all_on_the_arm(speech, stand_in, flags):
    tidl_inspect(speech, "--target_device", "AM62D", "--tidl_offload", "False", *flags, stand_in=stand_in)
    result = only_result(speech)
    assert result["subgraphs"] == [] and on_cpu(result) == [node.name for node in models.gcrn().graph.node]
    assert {layer["reason"] for layer in result["layers"]} == {"tidl_offload is false"}


@pytest.mark.parametrize(
    ("name", "shape", "place", "ignored"),
    [
        ("gcrn_fixed_4sec", [1, 2, 401, 161], "ase-0200_onnxrt", "model_surgery"),
        ("gtcrn_dns3", [1, 257, "frames", 2], "ase-0100_onnxrt", "model_info"),
        ("vggish11_20250324-1807", [1, 1, 64, 126], "ac-0100_onnxrt", "advanced_options:calibration_iterations"),
        ("mobilenet_v2_tv", [1, 3, 224, 224], "cl-6090_onnxrt", "advanced_options:bias_calibration"),
        ("mobilenet_v2_tv_tvmrt", [1, 3, 224, 224], "cl-3090_tvmrt", "session.input_optimization"),
    ],
)
def test_tis_own_configs_run_unchanged(tmp_path, name, shape, place, ignored):
    original = shared(f"data/tidl/configs/{name}_config.yaml")
    write_config(tmp_path, models.pointwise(shape), yaml.safe_load(original.read_text()))
    shutil.copyfile(original, tmp_path / "models/set/config.yaml")
    data = tmp_path / "data" / "datasets"
    write_wavs(data / "VoiceBank-DEMAND-16k/test/noisy", 1)
    write_wavs(data / "UrbanSound8K/audio/fold10", 1)
    (data / "UrbanSound8K/metadata").mkdir()
    (data / "UrbanSound8K/metadata/UrbanSound8K.csv").write_text("slice_file_name,fold\nabsent.wav,3\nclip0.wav,10\n")
    for images in ("imagenet/val", "imagenetv2c/val/7"):
        write_images(data / images, 1)
    tidl_inspect(tmp_path)
    (folder,) = tmp_path.glob(f"work_dirs/compile/AM62A/8bits/{place}_models_set_*_onnx/inspect")
    result = load_result(folder)
    assert result["samples"] == 1 and len(result["subgraphs"]) == (0 if "crn" in name else 1)
    assert result["inputs"][0]["shape"] == [155 if size == "frames" else size for size in shape]
    assert ignored in result["notes"][1] and "tensor_bits" not in result["notes"][1]


def test_deny_lists_and_16_bit_lists_reach_the_simulation(vision):
    tidl_inspect(
        vision,
        *("--deny_list_layer_type", "MaxPool, Tile", "--deny_list_layer_name", "/head/Softmax"),
        *("--deny_list_layer_name_search", "/block/Conv:/block/Add", "--output_feature_16bit_names_list", NECK),
        *("--quantization_scale_type", "1", "--num_frames", "3", "--act_data", "false"),
    )
    result = only_result(vision)
    assert on_cpu(result) == [
        "/block/Conv",
        "/block/Relu",
        "/block/Add",
        "/gate/Softsign",
        "/neck/MaxPool",
        "/head/Softmax",
    ]
    assert rows(result)[NECK]["encoding"]["dtype"].endswith("int16")
    assert np.log2(rows(result)["/head/Relu_output_0"]["encoding"]["scale"][0]) % 1 == 0
    assert result["samples"] == 3 and "--act_data" in result["notes"][1] and "'Tile'" in result["notes"][2]


@pytest.mark.parametrize("device", ["AM62", "AM62A", "AM62D", "AM67A", "AM68A", "AM69A", "TDA4VM"])
def test_every_device_has_a_profile(vision, device):
    tidl_inspect(vision, "--target_device", device, "--quantization_scale_type", "4")
    result = only_result(vision)
    assert (result["device"], len(result["subgraphs"])) == (device, 0 if device == "AM62" else 2)


def test_tis_tools_are_driven_and_their_traces_diagnosed(vision):
    done = tidl_inspect(vision, "--num_frames", "3", "--calibration_iterations", "2", stand_in={"narrow": {NECK: 4}})
    assert "TIDL traces generated" in done.stderr
    (work,) = vision.glob("work_dirs/compile/AM62A/8bits/cl-????????_onnxrt_models_set_net_onnx")
    assert json.loads((work / "arguments.json").read_text())[-2:] == ["--calibration_iterations", "2"]
    assert "TI's own report" in (work / "inspect" / "modelinspector_ti.html").read_text()
    result = load_result(work / "inspect")
    assert (result["samples"], len(result["stages"]), result["run"]["simulated"]) == (3, 2, False)
    assert (result["findings"][0]["tensor"], result["findings"][0]["cause"]) == (NECK, "clipping")


def test_frames_follow_tis_order_where_the_inputs_were_not_traced(vision):
    tidl_inspect(vision, "--num_frames", "5", "--deny_list_layer_type", "Conv", stand_in={})
    result = only_result(vision)
    assert "made again" in " ".join(result["notes"]) and result["samples"] == 5
    assert rows(result)["/stem/Relu_output_0"]["sqnr_db"] > 30


def test_either_way_can_be_forced(vision):
    tidl_inspect(vision, "--simulate", stand_in={"fail": "import"})
    assert only_result(vision)["run"]["simulated"]
    assert "not on PATH" in tidl_inspect(vision, "--no-simulate", status=3).stderr


def test_a_failure_of_tis_tools_shows_their_words(vision):
    message = tidl_inspect(vision, stand_in={"fail": "import"}, status=3).stderr
    assert "TIDL Compute Import Failed" in message and "tidlrunner.log" in message
    assert not list(vision.rglob("modelinspector.html"))


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--tensor_bits", "4"], "expected 8, 16 or 32"),
        (["--target_device", "AM99"], "am62d"),
        (["--tidl_offload", "perhaps"], "expected true or false"),
        (["--data_path", "absent"], "no such data set"),
        (["--model_path", "absent.onnx"], "no such model"),
        (["--num_frames", "0"], "1 or more"),
    ],
)
def test_bad_values_are_refused(vision, flags, complaint):
    assert complaint in tidl_inspect(vision, *flags, status=2).stderr
    assert not (vision / "work_dirs").exists()


def test_a_config_cannot_lead_the_report_out_of_the_work_folder(vision):
    path = vision / "models/set/config.yaml"
    config = yaml.safe_load(path.read_text())
    config["session"] |= {"model_id": "../../../up", "run_dir": str(vision / "there")}
    path.write_text(yaml.safe_dump(config | {"run_dir": str(vision / "there")}))
    tidl_inspect(vision)
    assert only_result(vision)["samples"] == 1 and not (vision / "there").exists()


def test_the_default_means_do_not_fit_a_grey_model(vision):
    onnx.save(models.classifier((1, 1, 12, 20)), vision / "grey.onnx")
    command = ["tidl", "inspect", "--model_path", "grey.onnx", "--data_path", "images"]
    assert "--input_mean" in layerscope(*command, cwd=vision, status=2).stderr
    layerscope(*command, "--input_mean", "0", "--input_scale", "0.004", cwd=vision)
    assert only_result(vision)["inputs"][0]["shape"] == [1, 1, 12, 20]


@pytest.mark.parametrize(
    ("flags", "stand_in", "words", "holds"),
    [
        ([], {"fail": "import"}, "Import Failed", "an earlier run"),
        (["--no_such_flag", "1"], {}, "unknown arguments", "an earlier run"),
        ([], {"fail": "inference"}, "the inference failed", "no results"),
    ],
)
def test_an_earlier_run_is_never_taken_for_a_failed_one(vision, flags, stand_in, words, holds):
    tidl_inspect(vision, stand_in={})
    message = tidl_inspect(vision, *flags, stand_in=stand_in, status=3).stderr
    assert words in message and holds in message


@pytest.mark.parametrize("crop", [11, 7])
def test_the_centre_crop_rounds_halves_up(vision, crop):
    onnx.save(models.classifier((1, 3, crop, crop)), vision / "models/set/net.onnx")
    tidl_inspect(vision, "--crop", crop, "--deny_list_layer_type", "Conv", stand_in={})
    result = only_result(vision)
    assert "made again" in " ".join(result["notes"])
    assert rows(result)["/stem/Relu_output_0"]["sqnr_db"] > 30


def test_a_crop_of_four_numbers_is_left_top_width_and_height(vision):
    shutil.rmtree(vision / "images")
    write_images(vision / "images", 1)
    onnx.save(models.pointwise([1, 3, 2, 4]), vision / "models/set/net.onnx")
    tidl_inspect(vision, "--crop", 9, 0, 4, 2, "--tensor_bits", 32)
    pixels = (np.asarray(Image.open(vision / "images/0.png"))[0:2, 9:13] - [120, 110, 100]) * 0.02
    (row,) = only_result(vision)["inputs"]
    assert sorted(set(row["scatter"]["reference"])) == pytest.approx(np.unique(pixels.round(6)), abs=1e-4)


def test_a_model_and_a_folder_alone_do_not_run_on_random_data(vision):
    flags = ["--model_path", "models/set/net.onnx", "--data_path", "images", "--deny_list_layer_type", "Conv", "Tile"]
    flags += ["--deny_list_layer_name_search", "a:b", "c:d"]
    layerscope("tidl", "inspect", *flags, cwd=vision, env=runner.install(vision / "bin"))
    (arguments,) = (json.loads(path.read_text()) for path in vision.glob("work_dirs/*/*/*/*/arguments.json"))
    assert {"image_files_dataloader", "Conv,Tile", "a:b,c:d"} <= set(arguments)
    assert rows(only_result(vision))["/stem/Relu_output_0"]["sqnr_db"] > 30


@pytest.mark.parametrize("stand_in", [None, {}])
@pytest.mark.parametrize("place", [".", "models/set"])
def test_a_model_flag_overrides_the_configs(vision, stand_in, place):
    (vision / "models/set/net.onnx").rename(vision / place / "other.onnx")
    tidl_inspect(vision, "--model_path", "other.onnx", stand_in=stand_in)
    assert only_result(vision)["run"]["models"][0]["path"].endswith("other.onnx")


def test_imagenet_means_its_small_relative(vision):
    path = vision / "models/set/config.yaml"
    config = yaml.safe_load(path.read_text())
    del config["dataloader"]
    path.write_text(yaml.safe_dump(config | {"input_dataset": "imagenet"}))
    assert "imagenetv2c/val: no such data set" in tidl_inspect(vision, status=2).stderr
    for folder, count in ("imagenet/val", 2), ("imagenetv2c/val/7", 3):
        write_images(vision / "data/datasets" / folder, count)
        tidl_inspect(vision, "--num_frames", 5)
        assert only_result(vision)["samples"] == count


@pytest.mark.parametrize(
    ("alias", "device"), [("J722S", "AM67A"), ("j721e", "TDA4VM"), ("TDA4VH", "AM69A"), ("AM68PA", "TDA4VM")]
)
def test_chips_have_aliases(vision, alias, device):
    tidl_inspect(vision, "--target_device", alias)
    assert only_result(vision)["device"] == device


def test_search_flags_take_comma_lists(vision):
    tidl_inspect(vision, "--deny_list_layer_name_search", "/block/Conv:/block/Relu,/neck/MaxPool:/neck/MaxPool")
    assert on_cpu(only_result(vision)) == ["/block/Conv", "/block/Relu", "/gate/Softsign", "/neck/MaxPool"]


def test_the_params_list_raises_only_weights(vision):
    tidl_inspect(vision, "--params_16bit_names_list", NECK)
    result = only_result(vision)
    (wide,) = (row for row in result["weights"] if row["encoding"] and row["encoding"]["dtype"] == "int16")
    assert wide["node"] == "/neck/Conv" and wide["sqnr_db"] > 80
    assert rows(result)[NECK]["encoding"]["dtype"].endswith("int8") and rows(result)[NECK]["sqnr_db"] > 25


def test_tis_own_spreadsheet_and_json_are_kept(vision):
    tidl_inspect(vision, stand_in={})
    (work,) = vision.glob("work_dirs/compile/*/*/*")
    assert "TI's own" in (work / "analyze.xlsx").read_text()
    for _ in range(2):
        tidl_inspect(vision, "--simulate")
    assert "TI's own" in (work / "analyze_ti.xlsx").read_text()
    assert json.loads((work / "inspect/modelinspector.json").read_text()) == {"from": "TI"}


def test_a_simulation_writes_tis_spreadsheet(vision):
    tidl_inspect(vision, "--num_frames", 2)
    (work,) = vision.glob("work_dirs/compile/*/*/*")
    book = openpyxl.load_workbook(work / "analyze.xlsx")
    assert book.sheetnames == ["diff_outputs", "diff_notidl_tidl_0", "diff_notidl_tidl_1"]
    image = np.asarray(Image.open(vision / "images" / os.listdir(vision / "images")[1]))
    model = vision / "models/set/net.onnx"
    name = onnx.load(model).graph.input[0].name
    frame = {name: ((image - [120, 110, 100]) * 0.02).transpose(2, 0, 1)[None].astype(np.float32)}
    ((output, wanted),) = run_model(model, [frame])[0].items()
    errors = np.abs(run_model(work / "inspect/quantized.onnx", [frame])[0][output] - wanted)
    header, _, second = book["diff_outputs"].values
    assert header[:3] == ("FrameNum", "RefLayer(notidl)", "TIDLONNXLayer(tidl)") and second[0] == "1"
    assert dict(zip(header[3:], second[3:])) == pytest.approx(
        {
            "SNR_dB": 10 * np.log10(np.mean(wanted**2) / np.mean(errors**2)) if np.mean(errors**2) > 1e-6 else 100,
            "MeanAbsRelDiff": errors.mean() / np.abs(wanted).mean(),
            "MeanAbsDiff": errors.mean(),
            "MedianAbsDiff": np.median(errors),
            "MaxAbsDiff": errors.max(),
        },
        rel=1e-3,
    )
    header, *layers = book["diff_notidl_tidl_1"].values
    columns = dict(zip(header, zip(*layers)))
    assert header[:5] == ("Subgraph", "SerialNum", "ONNXLayer", "TIDLDataID", "SNR_dB") and NECK in columns["ONNXLayer"]
    assert columns["MaxAbsDiff_Median%"] == pytest.approx(
        100 * np.divide(columns["MaxAbsDiff"], np.median(columns["MaxAbsDiff"]))
    )
