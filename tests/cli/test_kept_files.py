"""No command loses a file, mixes two versions of one, or passes a damaged one."""

import json
import os
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from support.oracle import node, save_model
from support.product import BINARY, inspect, layerscope

QUICK = ["--no-timing", "--threads", 1]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def two_layers(path, middle="h", gain=1):
    nodes = [node("MatMul", ["x", "w"], [middle]), node("MatMul", [middle, "v"], "y")]
    return save_model(path, nodes, {"x": [1, 32]}, ["y"], {"w": normal(32, 32) * gain, "v": normal(32, 32, seed=1)})


@pytest.fixture(autouse=True)
def in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    two_layers("m.onnx")
    np.save("x.npy", normal(6, 32, seed=2))


@pytest.mark.parametrize(("command", "name"), [("fix", "fixed.onnx"), ("inspect", "quantized.onnx")])
def test_the_reference_is_never_overwritten(tmp_path, command, name):
    model = onnx.load("m.onnx")
    model.producer_name = "layerscope"
    onnx.save(model, name)
    os.symlink(name, "link.onnx")
    before = (tmp_path / name).read_bytes()
    done = layerscope(command, "link.onnx", "--input", "x.npy", "--min-sqnr", 30, "-o", ".", status=2)
    assert "the reference model's own file" in done.stderr
    assert (tmp_path / name).read_bytes() == before


def test_written_models_keep_their_metadata():
    model = onnx.load("m.onnx")
    onnx.helper.set_model_props(model, {"names": "cat,dog"})
    model.model_version, model.doc_string, model.domain = 7, "Tells pets apart", "org.example"
    model.opset_import[0].version = 12
    onnx.save(model, "m.onnx")
    layerscope("inspect", "m.onnx", "--input", "x.npy", *QUICK, "-o", "out")
    layerscope("fix", "m.onnx", "out/quantized.onnx", "--input", "x.npy", "--min-sqnr", 50, "-o", "out")
    for written in map(onnx.load, ("out/quantized.onnx", "out/fixed.onnx")):
        for field in ("metadata_props", "model_version", "doc_string", "domain"):
            assert getattr(written, field) == getattr(model, field)


@pytest.mark.parametrize("rows_left", [1, 100_000], ids=["shorter", "as long"])
def test_an_input_that_is_saved_again_during_a_run(tmp_path, rows_left):
    np.save("x.npy", normal(100_000, 32))
    os.mkfifo("labels.txt")
    command = ["inspect", "m.onnx", "m.onnx", "--input=x.npy", "--labels=labels.txt", "--limit=500", "-o", "out"]
    with subprocess.Popen([BINARY, *command], stderr=subprocess.PIPE, text=True) as process:
        with open("labels.txt", "w") as labels:  # The program opens these once it has opened its inputs.
            np.save("x.npy", normal(rows_left, 32, seed=1))
            labels.write("0\n" * 500)
        assert "x.npy: it changed while it was being read" in process.stderr.read()
    assert process.returncode == 2 and not (tmp_path / "out/result.json").exists()


def test_a_dump_that_stopped_halfway_is_refused_until_it_is_made_again(tmp_path):
    dump = ["dump", "m.onnx", "--input", "x.npy", "-o", "dumps"]
    layerscope(*dump)
    shutil.rmtree("dumps/0")
    np.save("x.npy", normal(2000, 32))
    with subprocess.Popen([BINARY, *dump], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not os.path.exists("dumps/0/y.npy"):
            pass
        process.kill()
    if os.path.exists("dumps/1999/y.npy"):
        pytest.skip("the dump was whole before it could be killed")
    compare = ["m.onnx", "dumps", "--input", "x.npy", "--limit", 3, *QUICK]
    assert "interrupted" in layerscope("inspect", *compare, "-o", "out", status=2).stderr
    layerscope(*dump, "--limit", 3)
    assert inspect("out", *compare)["outputs"][0]["status"] == "identical"


@pytest.mark.parametrize("sample", [0, 5])
@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_truncated_dump_fails_the_gate_and_blames_no_layer(sample, has_manifest):
    layerscope("dump", "m.onnx", "--input", "x.npy", "--format", "raw", "-o", "dumps")
    os.truncate(f"dumps/{sample}/h.raw", 64)
    if not has_manifest:
        os.remove("dumps/manifest.json")
    result = inspect("out", "m.onnx", "dumps", "--input", "x.npy", "--min-sqnr", 30, *QUICK, status=1)
    assert "'h'" in result["gates"][0]["detail"] and not result["findings"]


def test_shards_of_other_external_weights_do_not_merge():
    for shard in (1, 2):
        os.mkdir(f"model{shard}")
        path = f"model{shard}/m.onnx"
        onnx.save(onnx.load(two_layers(path, gain=shard)), path, save_as_external_data=True, location="weights")
        layerscope("inspect", "m.onnx", path, "--input", "x.npy", "--shard", f"{shard}/2", "-o", f"shard{shard}")
    assert "other external weights" in layerscope("merge", "shard1", "shard2", "-o", "out", status=2).stderr


def test_shards_merge_where_names_are_not_utf8(tmp_path):
    inputs = os.fsdecode(b"donn\xe9es.npy")
    os.rename("x.npy", inputs)
    model = two_layers(tmp_path / "m.onnx", middle="aQQb")
    model.write_bytes(model.read_bytes().replace(b"aQQb", b"a\xb2\xe3b"))
    for shard in (1, 2):
        layerscope("inspect", model, model, "--input", inputs, "--shard", f"{shard}/2", "-o", f"shard{shard}")
    layerscope("merge", "shard1", "shard2", "-o", "out")
    assert json.loads((tmp_path / "out/result.json").read_text())["coverage"]["compared"] == 2


def test_an_archive_may_hold_more_than_numbers():
    np.savez("x.npz", x=np.load("x.npy"), files=np.array(["a.jpg"]), meta={"seed": 1})
    result = inspect("out", "m.onnx", "--input", "x.npz", *QUICK)
    assert result["samples"] == 6 and "'files', 'meta'" in " ".join(result["notes"])


@pytest.mark.parametrize("arguments", [["inspect"], ["inspect", "m.onnx"], ["dump"], ["fix", "--min-sqnr", 9]])
def test_the_sample_that_makes_a_model_fail_is_named(arguments):
    save_model("m.onnx", [node("Gather", "table x", "y")], {"x": (np.int64, [1])}, ["y"], {"table": normal(8, 8)})
    np.save("x.npy", np.int64([0, 1, 2, 3, 4, 99, 5]))
    done = layerscope(arguments[0], "m.onnx", *arguments[1:], "--input", "x.npy", "-o", "out", status=2)
    assert "on the sample 'x.npy[5]'" in done.stderr


def test_what_is_no_model_is_refused_for_what_it_is(tmp_path):
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    assert "an unknown kind of file" in layerscope("inspect", "notes.csv", "-o", "out", status=2).stderr
    os.truncate("m.onnx", 2**31 + 5)
    assert "limit of 2 GB" in layerscope("inspect", "m.onnx", "--input", "x.npy", "-o", "out", status=2).stderr
    (tmp_path / "word.txt").write_text("1" * 300_000)
    assert "expected a number" in layerscope("diff", "word.txt", "word.txt", status=2).stderr
