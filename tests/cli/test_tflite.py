"""TFLite files as the reference, as a target and as a stage. test_tflite_litert.py holds them to the real runtime."""

import csv
import json
import shutil

import numpy as np
import pytest
from support.oracle import load_samples, run_model
from support.product import inspect, layerscope, load_result, rows, shared
from support.tflite import examples
from support.tflite.operators import models
from support.tflite.writer import Model

ALARMS = {"mismatch", "overflow", "input"}


def causes(result):
    return {finding["cause"] for finding in result["findings"]}


def dumped(model, folder, samples):
    """Every tensor of each sample."""
    np.savez(folder / "samples.npz", x=np.float32(samples))
    layerscope("dump", model, "--input", folder / "samples.npz", "-o", folder / "dumps")
    entries = json.loads((folder / "dumps/manifest.json").read_text())["tensors"]
    return [{e["name"]: np.load(folder / f"dumps/{i}" / e["file"]) for e in entries} for i in range(len(samples))]


def inspect_case(out, name, model, *targets):
    zoo, case = shared(f"data/zoo/{model}"), shared(f"data/corpus/litert/{name}")
    return inspect(out, zoo / "float.onnx", *(case / t for t in targets), "--input", zoo / "inputs", "--limit", 4)


@pytest.fixture
def resnet():
    return shared("data/models/mlperf_resnet8")


def test_a_float_file_computes_what_its_onnx_form_does(resnet, tmp_path):
    samples = load_samples(resnet / "inputs")[:4]
    wanted = run_model(resnet / "pretrainedResnet.onnx", samples)
    np.save(tmp_path / "x.npy", np.concatenate([sample["input_1"] for sample in samples]).transpose(0, 2, 3, 1))
    layerscope("dump", resnet / "pretrainedResnet.tflite", "--input", tmp_path / "x.npy", "-o", tmp_path / "dumps")
    for index, outputs in enumerate(wanted):
        np.testing.assert_allclose(np.load(tmp_path / f"dumps/{index}/Identity.npy"), outputs["Identity"], atol=1e-5)


def test_either_form_of_the_reference_gives_the_same_figures(resnet, tmp_path):
    target = resnet / "pretrainedResnet_quant.tflite"
    by_onnx = inspect(tmp_path / "a", resnet / "pretrainedResnet.onnx", target, "--input", resnet / "inputs")
    by_tflite = inspect(tmp_path / "b", resnet / "pretrainedResnet.tflite", target, "--input", resnet / "inputs")
    assert any("taken as NCHW" in note for note in by_tflite["notes"])
    assert by_onnx["outputs"][0]["sqnr_db"] == pytest.approx(by_tflite["outputs"][0]["sqnr_db"], abs=0.01)
    for result in (by_onnx, by_tflite):
        assert not causes(result) & ALARMS
        assert result["coverage"]["unpaired"] == 0
        kernels = [row for row in result["weights"] if len(row["shape"]) == 4]
        assert len(kernels) == 9
        assert all(row["sqnr_db"] > 35 and row["encoding"]["dtype"] == "int8" for row in kernels)


def test_a_hybrid_target_rounds_its_layers_inputs(tmp_path):
    folder = shared("data/models/mlperf_kws")
    result = inspect(
        tmp_path, folder / "kws_ref_model_float32.onnx", folder / "kws_ref_model_float32.tflite", "--random", 4
    )
    first = next(row for row in result["tensors"] if row["op"] == "Conv")
    assert 35 < first["sqnr_db"] < 50  # The weights are the same on both sides.
    assert not causes(result) & ALARMS


def test_a_file_alone(resnet, tmp_path):
    images = ["--input", shared("data/models/images"), "--no-timing"]
    simulated = inspect(tmp_path / "a", resnet / "pretrainedResnet.tflite", *images)
    assert simulated["run"]["simulated"]
    assert simulated["acceleration"]["mac_share"] == 1
    quantized = inspect(tmp_path / "b", resnet / "pretrainedResnet_quant.tflite", *images)
    assert any("quantized already" in note for note in quantized["notes"])
    assert all(row["status"] == "identical" for row in quantized["weights"])
    assert 5 < quantized["outputs"][0]["sqnr_db"] < 40


def test_codes_that_are_copied_under_another_scale(tmp_path):
    result = inspect_case(tmp_path, "unet-direct-int8", "unet", "model.tflite")
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(0.9, abs=0.1)  # As LiteRT gives it.
    finding = result["findings"][0]
    assert (finding["cause"], finding["tensor"]) == ("mismatch", "/down3/down3.0/MaxPool_output_0")
    assert any("MAX_POOL_2D_4" in note and "copies" in note for note in result["notes"])


@pytest.mark.parametrize("rename", [str, lambda name: name.split("_")[0] + ".npy", lambda name: name.split("_", 1)[1]])
def test_dumps_take_their_encodings_from_the_stage_before(rename, tmp_path):
    case = shared("data/corpus/litert/unet-int8")
    for path in (case / "dumps").glob("*/*.npy"):
        (tmp_path / "dumps" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "dumps" / path.parent.name / rename(path.name))
    result = inspect_case(tmp_path / "out", "unet-int8", "unet", "model.tflite", tmp_path / "dumps")
    truth = json.loads((case / "case.json").read_text())["output_sqnr_db"]["classes"]
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(truth, abs=0.01)
    assert result["outputs"][0]["encoding"]["zero_point"] == [2]
    assert not causes(result) & ALARMS
    assert result["layers"]


@pytest.mark.parametrize(("name", "model"), [("detector-int8", "detector"), ("mobile-int8", "mobile")])
def test_velas_cycles_go_to_operators_of_their_type(name, model, tmp_path):
    result = inspect_case(tmp_path, name, model, "model.tflite")
    with shared(f"data/corpus/litert/{name}/model_per-layer.csv").open() as file:
        table = list(csv.DictReader(file))
    for source, kind in (("Conv2D", "CONV_2D"), ("Softmax", "SOFTMAX"), ("Mul", "MUL"), ("Mean", "MEAN")):
        layers = [layer for layer in result["layers"] if layer["type"] == kind]
        assert sum(layer["times"][0]["cycles"] for layer in layers) == sum(
            int(row["Op Cycles"]) for row in table if row["Original Operator"] == source
        )
    macs = [
        int(row["MAC Count"]) for row in table if (row["Original Operator"], row["NNG Operator"]) == ("Conv2D",) * 2
    ]
    assert sorted(layer["macs"] for layer in result["layers"] if layer["type"] == "CONV_2D") == sorted(macs)
    [total] = result["total_times"]
    assert total["time_us"] == pytest.approx(sum(int(row["Op Cycles"]) for row in table) / 500)
    assert (result["device"], total["source"]) == ("Ethos_U55_128", "compiler_estimate")


def test_velas_table_as_a_spreadsheet_saves_it(tmp_path):
    case = shared("data/corpus/litert/unet-int8")
    shutil.copy(case / "model.tflite", tmp_path)
    with (case / "model_per-layer.csv").open() as file:
        header, *table = csv.reader(file)
    total = sum(int(row[5]) for row in table)
    saved = [[f"{int(cell):,}".replace(",", ".") if cell.isdigit() else cell for cell in row] for row in table]
    with (tmp_path / "model_per-layer.csv").open("w") as file:
        csv.writer(file, delimiter=";").writerows([["Vela"], [], header, *saved, ["Total", "", "", "", "", total]])
    result = inspect(tmp_path / "out", tmp_path / "model.tflite", "--random", 1, "--no-diagnose")
    assert result["total_times"][0]["cycles"] == total


def test_velas_cpu_rows_and_another_models_table(tmp_path):
    case = shared("data/corpus/litert/unet-int8")
    shutil.copy(case / "model.tflite", tmp_path)
    (tmp_path / "output").mkdir()
    table = tmp_path / "output/model_per-layer.csv"
    table.write_text((case / table.name).read_text().replace("MaxPool,MaxPool,NPU", "MaxPool,Passthrough,CPU"))
    result = inspect_case(tmp_path / "a", "unet-int8", "unet", tmp_path / "model.tflite")
    assert [layer["type"] for layer in result["layers"] if layer["placement"] == "cpu"] == ["MAX_POOL_2D"] * 2
    assert len(result["subgraphs"]) == 3
    table.write_text(shared("data/corpus/litert/mobile-int8/model_per-layer.csv").read_text())
    result = inspect_case(tmp_path / "b", "unet-int8", "unet", tmp_path / "model.tflite")
    assert not any(layer["times"] or layer["placement"] for layer in result["layers"])
    assert any("Vela's estimates were left out" in note for note in result["notes"])


def test_every_operator_runs_and_has_the_shape_that_the_file_states(tmp_path):
    for name, model in models().items():
        if model.kind != "float32":
            continue
        out = tmp_path / name
        layerscope("dump", model.save(tmp_path / "model.tflite"), "--random", 1, "-o", out)
        for tensor in (model.tensors[index] for index in model.graph()["outputs"]):
            if "shape_signature" not in tensor and tensor["shape"]:
                assert list(np.load(out / f"0/{tensor['name']}.npy").shape) == tensor["shape"], (name, tensor)


@pytest.mark.parametrize(
    ("make", "formula"),
    [
        (examples.sparse, lambda x: x @ examples.SPARSE.T),
        (examples.running_sum, lambda x: np.cumsum(x, 0)),
        (examples.loop, lambda x: 8 * x),
        (examples.composite, lambda x: np.sin(x) ** 2),
    ],
)
def test_rarer_features(make, formula, tmp_path):
    (tmp_path / "model.tflite").write_bytes(make())
    x = np.random.default_rng(0).normal(size=(3, 1, 4))
    found = [tensors["y"] for tensors in dumped(tmp_path / "model.tflite", tmp_path, x)]
    np.testing.assert_allclose(found, formula(x), atol=1e-5)


def test_sizes_that_are_not_fixed(tmp_path):
    m = Model()
    x = m.input([1, 1, 1, 2], name="x", shape_signature=[1, -1, -1, 2])
    y = m.tensor([1, 1, 1, 2], name="y", shape_signature=[1, -1, -1, 2])
    m.add("MAX_POOL_2D", [x], y, "Pool", stride_w=2, stride_h=2, width=2, height=2)
    x = np.random.default_rng(0).normal(size=(1, 1, 5, 4, 2)).astype(np.float32)
    [tensors] = dumped(m.save(tmp_path / "model.tflite"), tmp_path, x)
    padded = np.pad(x[0], [(0, 0), (0, 1), (0, 0), (0, 0)], constant_values=-np.inf)
    np.testing.assert_array_equal(tensors["y"], padded.reshape(1, 3, 2, 2, 2, 2).max((2, 4)))


def test_a_detector_ends_before_its_box_decoder(tmp_path):
    m = Model()
    x = m.input([1, 5, 4])
    parts = [
        m.add(code, [x], m.tensor([1, 5, 4], name=name)) for code, name in (("NEG", "boxes"), ("LOGISTIC", "scores"))
    ]
    m.add("TFLite_Detection_PostProcess", [*parts, m.data([5, 4])], tuple(m.tensor([]) for _ in range(4)))
    result = inspect(tmp_path, m.save(tmp_path / "model.tflite"), "--random", 2, "--no-timing")
    assert list(rows(result, "outputs")) == ["boxes", "scores"]
    assert any("TFLite_Detection_PostProcess is left out" in note for note in result["notes"])


def test_every_unknown_operator_is_named(tmp_path):
    m = Model()
    m.add("ethos-u", [m.add("SVDF", [m.add("RELU", [m.input([4])], [4])], [4])], [4])
    message = layerscope("inspect", m.save(tmp_path / "model.tflite"), "--random", 1, status=2, cwd=tmp_path).stderr
    assert "'SVDF'" in message and "'ethos-u'" in message and "RELU" not in message


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m.operators[0].update(inputs=[7]), "damaged"),
        (lambda m: m.operators[0].update(inputs=[0]), "lacks its input 1"),
        (lambda m: m.tensors[1].update(shape=[4, 40]), "needs"),
        (lambda m: m.tensors[1]["quantization"].update(scale=[1, 2]), "2 scales"),
        (lambda m: m.tensors[0]["quantization"].update(scale=[-1]), "positive"),
        (lambda m: m.tensors[1].pop("buffer"), "no operator makes it"),
    ],
)
def test_damage_is_named(damage, message, tmp_path):
    m = Model("int8")
    m.add("FULLY_CONNECTED", [m.input([1, 4]), m.weights([3, 4])], [1, 3], "FullyConnected")
    damage(m)
    done = layerscope("inspect", m.save(tmp_path / "model.tflite"), "--random", 1, status=2, cwd=tmp_path)
    assert message in done.stderr and "model.tflite" in done.stderr


def test_tidl_inspect_takes_a_tflite_config(resnet, tmp_path):
    session = {
        "model_path": str(resnet / "pretrainedResnet.tflite"),
        "session_name": "tflitert",
        "target_device": "AM68A",
    }
    session |= {"input_mean": [0, 0, 0], "input_scale": [1, 1, 1], "runtime_options": {"deny_list:layer_type": "1"}}
    config = {"session": session, "preprocess": {"resize": 32, "crop": 32, "data_layout": "NHWC"}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    flags = ["--config_path", "config.yaml", "--data_path", shared("data/models/images"), "--run_dir", "run"]
    layerscope("tidl", "inspect", *flags, "--simulate", cwd=tmp_path)
    result = load_result(tmp_path / "run/inspect")
    assert [layer["name"] for layer in result["layers"] if layer["placement"] == "cpu"] == ["AVERAGE_POOL_2D_12"]
    assert result["outputs"][0]["sqnr_db"] > 10


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        ("rknn/mobile-int8/*.rknn", "accuracy_analysis"),
        ("openvino/mobile-int8/*.xml", "layerscope.OpenVINO"),
        ("ncnn/mobile-fp16/*.param", "set_light_mode"),
        ("mnn/*/*.mnn", "runSessionWithCallBackInfo"),
        ("nncase/*/*.kmodel", "dump_quant_error"),
    ],
)
def test_other_model_files_say_how_to_get_dumps(pattern, advice, tmp_path):
    [model], zoo = shared("data/corpus").glob(pattern), shared("data/zoo/mobile")
    for models_given in ([zoo / "float.onnx", model], [model], [model, tmp_path]):
        done = layerscope("inspect", *models_given, "--input", zoo / "inputs", status=2, cwd=tmp_path)
        assert advice in done.stderr and "dumps" in done.stderr
