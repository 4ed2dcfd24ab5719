"""The drop-in for `modelconverter analyze` and `visualize`, against NumPy and Pillow."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from onnxruntime.quantization import QuantType
from PIL import Image
from stand_ins.qualcomm.converter import convert
from support import oracle
from support.product import layerscope, load_result
from support.qualcomm import FIRST, SERIAL, build_models, device_values
from support.sshd import write_script

CLEANED = {FIRST: "model_0_conv_Conv", "/a/b": "a_b", "/a.b": "a_b_2", "onnx::Conv_9": "onnx::Conv_9"}
CLEANED["output0"] = "output0"


@pytest.fixture
def images(tmp_path):
    folder = tmp_path / "images"
    (folder / "deeper").mkdir(parents=True)
    random = np.random.default_rng(2)
    for name in "1.png", "10.PNG", "2.png", "3.png", "deeper/0.png":
        Image.fromarray(random.integers(0, 256, (11, 14, 3), np.uint8)).save(folder / name, "png")
    (folder / "labels.txt").write_text("cat")
    return folder


def preprocess(path):
    pixels = np.array(Image.open(path).resize((8, 8)))[:, :, ::-1]
    return {"images": pixels.transpose(2, 0, 1)[None].astype(np.float32)}


def analyze(board, models, *arguments, dlc=None, status=0):
    paths = ["--dlc-model-path", dlc or models.dlc, "--onnx-model-path", models.reference]
    return board.run("rvc4", "analyze", *paths, *arguments, status=status)


def read_table(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def figures(reference, device):
    r, d = (values.ravel().astype(np.float64) for values in (reference, device))
    cosine = r @ d / (np.linalg.norm(r) * np.linalg.norm(d))
    return np.abs(r - d).max(), np.mean((r - d) ** 2), cosine, np.mean(np.abs((r - d) / (r + 1e-8)))


@pytest.mark.parametrize("transport", ["adb", "ssh"])
def test_both_tables_follow_the_formulas(board, models, images, tmp_path, transport):
    dlc = shutil.copy(models.dlc, tmp_path / "a b;$(x).dlc")
    board.attach("other", SERIAL)
    device = ["--device-id", int(SERIAL, 16)] if transport == "adb" else ["--device-ip", board.address("ssh")[4:]]
    done = analyze(board, models, "--image-dirs", images, "--image-subset", 3, "--device-batch", 2, *device, dlc=dlc)
    out = board.folder / "output" / "analysis" / "a b;$(x)"

    samples = [preprocess(images / name) for name in ("1.png", "10.PNG", "2.png")]
    pairs = list(zip(oracle.run_model(models.reference, samples, every_tensor=True), device_values(models, samples)))
    header, *table = read_table(out / "layer_comparison.csv")
    assert header == ["layer_name", "max_abs_diff", "MSE", "cos_sim", "mean_absolute_percentage_error"]
    assert [row[0] for row in table] == list(CLEANED.values())
    for name, row in zip(CLEANED, table):
        means = np.mean([figures(r[name], d[name]) for r, d in pairs], axis=0)
        for cell, mean, decimals in zip(row[1:], means, (6, 6, 6, 4)):
            assert float(cell) == round(float(cell), decimals)
            assert float(cell) == pytest.approx(mean, rel=1e-6, abs=10**-decimals)

    warm = [counts for log in board.log("timings") for counts in log["cycles"][1:]]
    means = np.round(np.mean(warm, axis=0)).astype(int)
    names = ["Input OpId_2 ", "model_0_conv_Conv", "a_Conv", "a_Conv_2", "Add_4", "head", "Output OpId_3 "]
    header, *table = read_table(out / "layer_cycles.csv")
    assert len(warm) == 3 and header == ["layer_id", "time_mean", "layer_name", "unit", "Percentage_of_Total_Time"]
    assert [row[:4] for row in table] == [[str(i), str(means[i]), name, "cycles"] for i, name in enumerate(names)]
    assert [float(row[4]) for row in table] == list(np.round(means / means.sum(), 6))

    assert "'/a/raw'" in done.stdout and "a_b_2" in done.stdout
    assert load_result(out)["samples"] == 3 and (out / "report.html").exists() and board.is_clean()


@pytest.mark.parametrize(("switch", "table"), [("outputs", "layer_cycles.csv"), ("cycles", "layer_comparison.csv")])
def test_the_switches(board, models, images, switch, table):
    analyze(board, models, "--image-dirs", "images", images, f"--no-analyze-{switch}")
    out = board.folder / "output" / "analysis" / "model"
    assert [path.name for path in out.glob("layer_*.csv")] == [table]
    assert len(load_result(out)["layers"]) >= 5 and bool(board.log("timings")) == (switch == "outputs")


def test_two_inputs_with_grey_images_and_arrays(board, tmp_path):
    nodes = [oracle.node("Mul", "picture gain", "y")]
    model = oracle.save_model(tmp_path / "two.onnx", nodes, {"picture": [1, 1, 4, 6], "gain": [1, 2, 4, 6]}, ["y"])
    random = np.random.default_rng(3)
    for name in "picture", "gain":
        (tmp_path / name).mkdir()
    for number in range(2):
        Image.fromarray(random.integers(0, 256, (9, 9), np.uint8)).save(tmp_path / "picture" / f"{number}.png")
        np.save(tmp_path / "gain" / f"g{number}.npy", random.normal(size=(1, 2, 4, 6)))
    paths = ["--dlc-model-path", convert(model, model, tmp_path / "two.dlc"), "--onnx-model-path", model]
    folders = ["--image-dirs", "gain", tmp_path / "gain", "picture", tmp_path / "picture"]
    for switch in "outputs", "cycles":
        board.run("rvc4", "analyze", *paths, *folders, f"--no-analyze-{switch}", "-o", "out")
    assert read_table(board.folder / "out" / "layer_comparison.csv")[1:] == [["y", "0.0", "0.0", "1.0", "0.0"]]
    assert len(read_table(board.folder / "out" / "layer_cycles.csv")) == 4


def test_images_in_a_bucket_and_an_id_that_only_ssh_reaches(board, models, images):
    write_script(board.programs / "aws", f'[ "$1 $2 $3" = "s3 sync s3://bucket/images/" ] && cp -R {images}/. "$4"')
    device = ["--device-id", "123", "--device-ip", board.address("ssh").removeprefix("ssh:")]
    done = analyze(board, models, "--image-dirs", "s3://bucket/images/", *device, "--no-analyze-cycles", "-o", "out")
    assert "Using ssh" in done.stderr and load_result(board.folder / "out")["samples"] == 4


def test_a_partial_table_has_another_name(board, models, images):
    board.misbehave(fail_at=2)
    done = analyze(board, models, "--image-dirs", images, "--device-batch", 1, "-o", "out", status=3)
    assert [path.name for path in (board.folder / "out").glob("layer_*.csv")] == ["layer_comparison.partial.csv"]
    assert "DSP runtime crashed" in done.stderr


@pytest.mark.parametrize(
    ("serials", "arguments", "status", "message"),
    [
        ([SERIAL], ["--device-id", "123"], 3, "no device '7b', '123'"),
        (["7b", "123"], ["--device-id", "123"], 2, "more than one"),
        ([SERIAL, "other"], [], 2, "several devices"),
        ([SERIAL], ["--image-subset", "0"], 2, "1 or more"),
    ],
)
def test_refusals(board, models, images, serials, arguments, status, message):
    board.attach(*serials)
    assert message in analyze(board, models, "--image-dirs", images, *arguments, status=status).stderr
    assert not board.log("runs")


def save_tables(folder, layer):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "layer_comparison.csv").write_text(f"layer_name,max_abs_diff,MSE,cos_sim\n{layer},0.5,1e-6,NaN\n")
    (folder / "layer_cycles.csv").write_text(
        f"layer_id,time_mean,layer_name,unit,Percentage_of_Total_Time\n0,1234,{layer},cycles,1.0\n"
    )


def embedded_results(page):
    blocks = re.findall(r'<script type="application/json" id="[^"]*">(.*?)</script>', page.read_text())
    return [data for data in map(json.loads, blocks) if "tensors" in data]


def test_visualize_says_what_is_wrong(tmp_path):
    assert "holds no layer_comparison.csv" in layerscope("rvc4", "visualize", tmp_path, status=2).stderr
    save_tables(tmp_path / "model", "stem,extra")
    assert "expected 4 cells" in layerscope("rvc4", "visualize", tmp_path, status=2).stderr
    assert not list(tmp_path.glob("*.html"))


def test_visualize_overlays_every_model(tmp_path):
    names = {"int8": "stem", "variants/a/int16": "</script>head", "variants/b/int16": "neck"}
    for folder, layer in names.items():
        save_tables(tmp_path / folder, layer)
    layerscope("rvc4", "visualize", tmp_path)
    outputs, cycles = (embedded_results(tmp_path / f"layer_{kind}_visual.html") for kind in ("outputs", "cycles"))
    assert [
        [(t["name"], t["max_abs_error"], t["mse"], t.get("cosine")) for t in run["tensors"]] for run in outputs
    ] == [[(layer, 0.5, 1e-6, None)] for layer in names.values()]
    assert [run["layers"][0]["times"][0]["cycles"] for run in cycles] == [1234] * 3


def test_visualize_takes_renamed_tables(tmp_path):
    for name in "b_layer_comparison_v2", "a_layer_comparison":
        save_tables(tmp_path / "model", name)
        (tmp_path / "model/layer_comparison.csv").rename(tmp_path / f"model/{name}.csv")
    layerscope("rvc4", "visualize", tmp_path / "model")
    runs = embedded_results(tmp_path / "model/layer_outputs_visual.html")
    assert [run["tensors"][0]["name"] for run in runs] == ["a_layer_comparison", "b_layer_comparison_v2"]
    assert len({run["label"] for run in runs}) == 2


def test_one_input_takes_any_name_and_small_figures_have_no_exponent(board, tmp_path, images):
    fine = build_models(tmp_path, activation_type=QuantType.QUInt16, weight_type=QuantType.QInt8, per_channel=True)
    analyze(board, fine, "--image-dirs", "default", images, "--no-analyze-cycles")
    cells = [
        cell for row in read_table(board.folder / "output/analysis/model/layer_comparison.csv")[1:] for cell in row[1:]
    ]
    assert any(0 < float(cell) < 1e-4 for cell in cells)
    assert all(re.fullmatch(r"\d+\.\d+", cell) for cell in cells)
