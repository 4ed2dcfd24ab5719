"""What hb_mapper 1.24.3 really wrote: build folders, its emulator's dumps and vec_diff's tables."""

import csv
import json
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
import yaml
from support.product import BINARY, inspect, layerscope, load_result, rows, shared

CASES = ["detector-nv12", "detector-rgb", "unet-featuremap"]
CASES += [f"mobile-{variant}" for variant in ("featuremap", "nv12", "percentile", "plain")]


def case(name):
    return shared(f"data/corpus/horizon/{name}")


def vec_diff(*arguments, cwd):
    command = [BINARY.with_name("vec_diff"), *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout


def table_of(text):
    header, *lines = text.splitlines()
    return header, {tuple(row[:2]): [float(cell) for cell in row[2:]] for row in csv.reader(lines)}


@pytest.mark.parametrize("name", CASES)
def test_the_real_vec_diffs_tables_are_reproduced(name):
    folder = case(name)
    files = sorted(folder.rglob("*"))
    for sample in "01":
        ours = vec_diff(f"float_dumps/{sample}", f"dumps/{sample}", "--columns", "hb_mapper", "-o", "-", cwd=folder)
        header, theirs = table_of((folder / f"vec_diff/{sample}.csv").read_text())
        assert table_of(ours) == (header, {pair: pytest.approx(row, rel=1e-5) for pair, row in theirs.items()})
    assert sorted(folder.rglob("*")) == files


def test_vec_diff_writes_its_file_unasked_and_diff_does_not(tmp_path):
    sides = {"l": {"a": [1, 2, 3, -4], "zero": [1], "long": [1], "nan": [1]}}
    sides["r"] = {"a": [9] * 4, "a_calibrated": [1.5, 2, 2, -4.25], "zero": [0], "long": [1, 2], "nan": [np.nan]}
    for side, files in sides.items():
        (tmp_path / side).mkdir()
        for name, values in files.items():
            np.float32(values).tofile(tmp_path / side / f"{name}.bin")
    assert "Reference: right" in layerscope("diff", "r", "l", cwd=tmp_path).stdout
    assert not list(tmp_path.glob("*.csv"))
    assert "a.bin (its calibrated form stands for it)" in vec_diff("l", "r", cwd=tmp_path)
    assert (tmp_path / "vec_diff_result.csv").read_text().startswith("Left Files,")
    vec_diff("l", "r", "--columns", "hb_mapper", cwd=tmp_path)
    header, table = table_of((tmp_path / "vec_diff_result.csv").read_text())
    assert header == "l, r, Cosin Similarity,Euclidean Distance,MAE,MSE"
    assert table == {
        ("a.bin", "a.bin"): pytest.approx([0.9779015, 1.145644, 1.0, 0.328125]),
        ("nan.bin", "nan.bin"): pytest.approx([np.nan] * 4, nan_ok=True),
    }
    shutil.copytree(tmp_path / "r", tmp_path / "copy")
    for _ in range(2):
        assert "Exact match" in vec_diff(".", "../copy", "--exact", cwd=tmp_path / "r")


def calibrations(folder):
    """Each rounded tensor's type and scale, from the one file that we do not read them from."""
    (model,) = folder.glob("model_output/*_calibrated_model.onnx")
    found = {}
    for node in onnx.load(model).graph.node:
        if node.op_type == "HzCalibration":
            stated = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            found[node.input[0]] = (stated["qtype"].decode(), pytest.approx(np.ravel(stated["scales"])[0], rel=1e-4))
    return found


@pytest.mark.parametrize("name", CASES)
def test_a_build_folder_describes_its_dumps(tmp_path, name):
    folder = case(name)
    facts = json.loads((folder / "case.json").read_text())
    zoo = shared(f"data/zoo/{facts['model']}")
    inputs = ["--input", zoo / "inputs", "--limit", facts["samples"]]
    result = inspect(tmp_path, zoo / "float.onnx", folder / "model_output", folder / "dumps", *inputs)
    assert {row["name"]: row["sqnr_db"] for row in result["outputs"]} == pytest.approx(facts["output_sqnr_db"], abs=0.2)
    compared = {name: row for name, row in rows(result).items() if name in facts["pairs"]}
    assert {name: row["target"] + ".bin" for name, row in compared.items()} == facts["pairs"]

    stated = calibrations(folder)
    encodings = {layer["tensor"]: layer["encoding"] for layer in result["layers"] if layer["tensor"] in stated}
    encodings |= {name: row["encoding"] for name, row in compared.items() if row["target"].endswith("_calibrated")}
    assert len(encodings) > 10
    assert {t: e and (e["dtype"], e["scale"][0]) for t, e in encodings.items()} == {t: stated[t] for t in encodings}

    on_cpu = [node for layer in result["layers"] if layer["placement"] == "cpu" for node in layer["nodes"]]
    assert on_cpu == (["/Softmax"] if facts["model"] == "detector" else [])
    nodes = len(result["graph"]["nodes"])
    assert (result["acceleration"]["nodes"], result["acceleration"]["accelerated_nodes"]) == (
        nodes,
        nodes - len(on_cpu),
    )
    estimates = [json.loads(path.read_text())["summary"] for path in folder.glob("model_output/*_subgraph_*.json")]
    assert result["total_times"][0]["time_us"] == pytest.approx(sum(part["latency (us)"] for part in estimates))
    assert sum(bool(layer["times"]) for layer in result["layers"]) == sum(
        len(e["layer details"]) - 1 for e in estimates
    )
    assert ("takes NV12" in " ".join(result["notes"])) == name.endswith("nv12")

    findings = result["findings"]
    assert {finding["cause"] for finding in findings} <= {
        "accumulation",
        "unknown",
        "clipping",
        "resolution",
        *facts.get("allowed", []),
    }
    if "finding" in facts:
        assert any(re.search(facts["finding"]["says"], f"{one['cause']} {one['evidence']}") for one in findings[:2])
    assert not result["run"]["simulated"]


def test_a_build_folder_alone(tmp_path):
    result = inspect(tmp_path, case("detector-nv12") / "model_output")
    layers = rows(result, "layers")
    assert result["compiler"] == "hb_mapper 1.24.3" and len(result["subgraphs"]) == 2
    assert layers["/Softmax"]["placement"] == "cpu" and "/Softmax" in layers["/dfl/Conv"]["inputs"]
    assert layers["/dfl/Conv"]["macs"] == 11520 // 2
    assert layers["/dfl/Conv"]["times"][0]["time_us"] == pytest.approx(0.051 * 43.3)
    assert layers["/Sub_1_NHWC2NCHW_LayoutConvert_Output0_reshape"]["times"][0]["time_us"] == pytest.approx(16, abs=0.5)
    assert "debug: true" not in " ".join(result["notes"])


@pytest.mark.parametrize("target", [".", "model_output", "hb_mapper_makertbin.log"])
def test_shortened_names_are_linked(tmp_path, target):
    folder = shared("data/horizon/long-names")
    layers = inspect(tmp_path, folder / "float.onnx", folder / target)["layers"]
    whole = json.loads((folder / "model_output/mobile_quant_info.json").read_text())
    assert len(layers) == 43 and [layer["placement"] for layer in layers if not layer["nodes"]] == ["cpu"]
    for layer in layers[:-1]:
        (own,) = (name for name in layer["nodes"] if name.endswith(layer["name"].removeprefix("...").split(" (")[0]))
        assert whole[own]["cosine_similarity"] == layer["attributes"]["vendor_cosine"]
    (fused,) = (layer for layer in layers if layer["tensor"] == "/2/Add_output_0")
    assert fused["nodes"][0].endswith("project/conv/Conv")


def test_a_log_from_another_build_is_left_out(tmp_path):
    shutil.copytree(
        case("mobile-featuremap") / "model_output", tmp_path / "work", ignore=shutil.ignore_patterns("*.onnx")
    )
    shutil.copy(case("mobile-percentile") / "hb_mapper_makertbin.log", tmp_path)
    result = inspect(tmp_path / "out", tmp_path / "work")
    assert "another build" in " ".join(result["notes"])
    assert not any(layer["encoding"] for layer in result["layers"])
    assert sum(layer["placement"] == "accelerator" for layer in result["layers"]) == 42


@pytest.mark.parametrize("text", ["", "[]", '{"a": {"type": 1}}'])
def test_damaged_files(tmp_path, text):
    (tmp_path / "m_quant_info.json").write_text(text)
    assert "m_quant_info.json" in layerscope("inspect", tmp_path, "-o", tmp_path / "out", status=2).stderr
    shutil.copy(case("unet-featuremap") / "hb_mapper_makertbin.log", tmp_path)
    assert "m_quant_info.json" in " ".join(inspect(tmp_path / "out", tmp_path)["notes"])
    shutil.copyfile(case("unet-featuremap") / "model_output/unet_quant_info.json", tmp_path / "m_quant_info.json")
    (tmp_path / "g_subgraph_0.json").write_text(text)
    assert "g_subgraph_0.json" in " ".join(inspect(tmp_path / "out", tmp_path)["notes"])


@pytest.mark.parametrize("name", ["mobile-plain", "mobile-nv12"])
def test_fix_starts_from_a_build_folder_with_its_calibration_data(tmp_path, name):
    source, zoo = case(name), shared("data/zoo/mobile")
    build = shutil.copytree(source, tmp_path / "build", ignore=shutil.ignore_patterns("*dumps", "vec_diff"))
    (build / "calibration_f32").mkdir()
    for path in sorted((zoo / "calibration").iterdir()):
        np.load(path)["image"].tofile(build / "calibration_f32" / f"{path.stem}.bin")
    flags = ["--input", zoo / "inputs", "--limit", 12, "--min-sqnr", 32, "--no-diagnose", "--no-timing"]
    layerscope("fix", zoo / "float.onnx", build, *flags, "-o", tmp_path / "out")
    result = load_result(tmp_path / "out")
    assert any("loses colour" in note for note in result["notes"]) == ("nv12" in name)
    changes = result["repair"]["changes"]
    assert {change["kind"] for change in changes} <= {"calibration", "equalisation", "rounding", "16_bits"}
    assert not any(change["description"].startswith("Weights raised") for change in changes)
    nodes = yaml.safe_load((tmp_path / "out/horizon_node_info.yaml").read_text())["model_parameters"]["node_info"]
    assert nodes and not any("GlobalAveragePool" in name for name in nodes)
    assert all(key.startswith("InputType") for keys in nodes.values() for key in keys)
