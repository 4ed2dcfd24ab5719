"""`layerscope dump` and the manifest."""

import json
import shutil

import numpy as np
import pytest
from onnxruntime.quantization import QuantFormat
from support.dumps import small_cnn
from support.oracle import node, quantize_static, run_model, save_model, save_samples
from support.product import ROOT, inspect, layerscope, rows

STORED = ROOT / "tests" / "data" / "dump_format_1"


def dump(model, inputs, folder, *flags):
    layerscope("dump", model, "--input", inputs, "-o", folder, *flags)
    return json.loads((folder / "manifest.json").read_text())


def load(folder, sample, tensor):
    path = folder / sample["folder"] / tensor["file"]
    if path.suffix == ".npy":
        return np.load(path)
    flat = np.loadtxt(path, tensor["dtype"]) if path.suffix == ".txt" else np.fromfile(path, tensor["dtype"])
    return flat.reshape(sample.get("shapes", {}).get(tensor["name"], tensor["shape"]))


@pytest.fixture
def cnn(tmp_path):
    model, samples = small_cnn(tmp_path / "model.onnx")
    return model, samples, save_samples(tmp_path / "inputs", samples)


@pytest.mark.parametrize("file_format", ["npy", "raw", "text"])
def test_every_tensor_is_written_and_reads_back(tmp_path, cnn, file_format):
    model, samples, inputs = cnn
    manifest = dump(model, inputs, tmp_path / "d", "--format", file_format)
    assert manifest["format"] == 1
    for sample, given, run in zip(manifest["samples"], samples, run_model(model, samples, True), strict=True):
        assert {tensor["name"] for tensor in manifest["tensors"]} == {*run, "image"}
        for tensor in manifest["tensors"]:
            np.testing.assert_allclose(load(tmp_path / "d", sample, tensor), (run | given)[tensor["name"]], atol=1e-5)
    result = inspect(tmp_path / "out", model, tmp_path / "d", "--input", inputs)
    assert {row["status"] for row in result["tensors"]} == {"identical"}


def test_names_never_escape_or_collide(tmp_path):
    names = ["a/b", "a_b", "A_B", "../../up", "/root", ".hidden", "..", "con", "层", "字", "x" * 300, "x" * 301]
    nodes = [node("Add", [before, "one"], [after]) for before, after in zip(["x", *names], names)]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [2]}, names[-1:], {"one": np.float32(1)})
    inputs = save_samples(tmp_path / "inputs", [{"x": np.zeros(2, np.float32)}])
    folder = tmp_path / "deep" / "down" / "d"
    manifest = dump(model, inputs, folder)
    files = [path for path in (tmp_path / "deep").rglob("*.npy")]
    assert {path.parent for path in files} == {folder / "0"}
    assert len({path.name.lower() for path in files}) == len(names) + 1
    assert [load(folder, manifest["samples"][0], tensor)[0] for tensor in manifest["tensors"]] == list(range(13))
    (folder / "manifest.json").unlink()
    assert {row["status"] for row in inspect(tmp_path / "o", model, folder, "--input", inputs)["tensors"]} == {
        "identical"
    }


@pytest.mark.parametrize("quant_format", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_a_quantized_models_dump_stands_for_the_model(tmp_path, cnn, quant_format):
    model, samples, inputs = cnn
    quantized = quantize_static(model, tmp_path / "q.onnx", samples, quant_format=quant_format)
    dump(quantized, inputs, tmp_path / "d", "--format", "raw")
    direct = rows(inspect(tmp_path / "direct", model, quantized, "--input", inputs, "--no-timing"))
    dumped = rows(inspect(tmp_path / "dumped", model, tmp_path / "d", "--input", inputs))
    for name in ("/stem/relu", "/block/conv2", "/block/sum", "logits"):
        assert dumped[name]["sqnr_db"] == pytest.approx(direct[name]["sqnr_db"], abs=1e-6)
        assert dumped[name]["encoding"]["scale"] == direct[name]["encoding"]["scale"]
    assert dumped["/stem/conv"]["status"] == "fused"


def test_state_is_carried(tmp_path):
    model = save_model(tmp_path / "m.onnx", [node("Add", "x h", "sum")], {"x": [2], "h": [2]}, ["sum"])
    inputs = save_samples(tmp_path / "inputs", [{"x": np.ones(2, np.float32)}] * 3)
    dump(model, inputs, tmp_path / "d", "--state", "sum=h")
    assert [np.load(tmp_path / "d" / str(i) / "sum.npy")[0] for i in range(3)] == [1, 2, 3]


def test_sizes_that_vary(tmp_path):
    model = save_model(tmp_path / "m.onnx", [node("Tanh", "x", "y")], {"x": [1, "h", "w"]}, ["y"])
    shapes = [[1, 2, 3], [1, 4, 5]]
    inputs = save_samples(tmp_path / "inputs", [{"x": np.full(shape, 0.5, np.float32)} for shape in shapes])
    manifest = dump(model, inputs, tmp_path / "d", "--format", "raw", "--include", "y")
    assert [tensor["shape"] for tensor in manifest["tensors"]] == [[1, -1, -1]]
    assert [sample["shapes"]["y"] for sample in manifest["samples"]] == shapes
    assert rows(inspect(tmp_path / "out", model, tmp_path / "d", "--input", inputs))["y"]["status"] == "identical"


def test_only_an_earlier_dump_is_replaced(tmp_path, cnn):
    model, _, inputs = cnn
    dump(model, inputs, tmp_path / "d")
    dump(model, inputs, tmp_path / "d")
    mine = tmp_path / "other" / "2" / "logits.npy"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    assert "logits.npy" in layerscope("dump", model, "--input", inputs, "-o", tmp_path / "other", status=2).stderr
    assert [path for path in (tmp_path / "other").rglob("*") if path.is_file()] == [mine]
    assert mine.read_text() == "mine"


@pytest.fixture
def stored_case(tmp_path):
    """The model and input that tests/data/dump_format_1 was written for."""
    nodes = [node("Relu", "x", "act"), node("Neg", "act", "y")]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1, 2, 1, 3]}, ["y"])
    x = np.float32([-1, 0.5, 1, 2, 4, 6]).reshape(1, 2, 1, 3)
    return model, shutil.copytree(STORED, tmp_path / "d"), "--input", save_samples(tmp_path / "inputs", [{"x": x}])


def test_a_format_1_manifest_opens(tmp_path, stored_case):
    result = rows(inspect(tmp_path / "out", *stored_case))
    assert (result["act"]["status"], result["y"]["status"]) == ("identical", "identical")
    assert result["act"]["permutation"] == [0, 3, 1, 2]
    assert (result["act"]["encoding"]["scale"], result["act"]["encoding"]["axis"]) == ([0.5, 2], 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "update layerscope"),
        ('"y.txt"', '"../../m.onnx"', "inside the manifest's folder"),
        ('"name": "y"', '"name": "layer0"', "listed twice"),
        ("[0, 3, 1, 2]", "[0, 3, 3, 2]", "each of the 4 axes"),
        ("[1, 1, 3, 2]", "[1, 1, 3, 9]", "valid_shape"),
        ('"folder": "0"', '"folder": "7"', "missing"),
    ],
)
def test_a_bad_manifest_is_refused(tmp_path, stored_case, old, new, message):
    manifest = stored_case[1] / "manifest.json"
    manifest.write_text(manifest.read_text().replace(old, new))
    assert message in layerscope("inspect", *stored_case, "-o", tmp_path / "out", status=2).stderr
