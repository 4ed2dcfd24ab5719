"""`layerscope report`, the result's schema, and results saved in format 1."""

import base64
import json
import re
import shutil
import zlib

import jsonschema
import pytest
from support.product import DIGITS, ROOT, inspect, layerscope, shared

SAVED = ROOT / "tests/data/format-1/result.json"
SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/result.schema.json").read_text()))
PLOTS = {"histogram", "scatter", "by_channel", "by_sample"}


def inspect_pair(out, name):
    pair = shared(f"data/onnx-pairs/{name}")
    return inspect(out, pair / "reference.onnx", pair / "target.onnx", "--input", pair / "inputs")


def embedded_results(page):
    text = page.read_text(encoding="utf-8")
    return [json.loads(data) for data in re.findall(r'<script type="application/json" id="run-\d+">([^<]*)<', text)]


def copy_saved(folder):
    folder.mkdir(parents=True)
    shutil.copy(SAVED, folder)
    return folder


def assert_holds(whole, part, where="result"):
    """Members may be added to the format, but none may be lost or changed."""
    if isinstance(part, dict):
        for key in part.keys() - PLOTS:
            assert_holds(whole[key], part[key], f"{where}.{key}")
    elif isinstance(part, list):
        for at, (mine, theirs) in enumerate(zip(whole, part, strict=True)):
            assert_holds(mine, theirs, f"{where}[{at}]")
    else:
        assert whole == part, where


def test_rebuilds_the_page_that_inspect_wrote(tmp_path):
    inspect_pair(tmp_path, "01_qdq_relu_removed")
    page = tmp_path / "report.html"
    written = page.read_bytes()
    page.unlink()
    assert layerscope("report", tmp_path).stdout.strip() == str(page)
    assert page.read_bytes() == written


def test_opens_a_format_1_result_whole(tmp_path):
    saved = json.loads(SAVED.read_text())
    SCHEMA.validate(saved)
    layerscope("report", SAVED, "-o", tmp_path)
    (shown,) = embedded_results(tmp_path / "report.html")
    assert_holds(shown, saved)
    assert ["plots_at" in row for row in shown["tensors"]] == [bool(row["histogram"]) for row in saved["tensors"]]


@pytest.mark.parametrize(
    ("folders", "labels"), [(["a/old", "a/new"], ["old", "new"]), (["a/out", "b/out"], ["a/out", "b/out"])]
)
def test_compared_runs_get_distinct_labels(tmp_path, folders, labels):
    for folder in folders:
        copy_saved(tmp_path / folder)
    layerscope("report", *folders, cwd=tmp_path)
    assert [result["label"] for result in embedded_results(tmp_path / "comparison.html")] == labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no result.json"),
        ('{"format": 1, "run"', "result.json"),
        ("[1]", "not a layerscope result"),
        ('{"format": 2, "run": {}}', "upgrade"),
        ('{"format": 1, "run": {}, "tensors": [{"sqnr_db": "high"}]}', "sqnr_db"),
    ],
)
def test_refuses_what_is_no_result(tmp_path, text, message):
    if text:
        (tmp_path / "result.json").write_text(text)
    assert message in layerscope("report", tmp_path, status=2).stderr
    assert not (tmp_path / "report.html").exists()


def test_never_replaces_the_result(tmp_path):
    run = copy_saved(tmp_path / "run")
    assert "would replace" in layerscope("report", run, "-o", run / "result.json", status=2).stderr
    assert (run / "result.json").read_bytes() == SAVED.read_bytes()


@pytest.mark.parametrize("name", ["09_fp16_overflow", "13_non_float_values", "16_extreme_values"])
def test_results_of_pairs_follow_the_schema(tmp_path, name):
    SCHEMA.validate(inspect_pair(tmp_path, name))


def test_results_of_artifacts_follow_the_schema(tmp_path):
    SCHEMA.validate(inspect(tmp_path, shared("data/tidl/fcnn-3-subgraphs")))


def test_results_of_fix_follow_the_schema(tmp_path):
    pair = shared("data/onnx-pairs/01_qdq_relu_removed")
    arguments = [pair / "reference.onnx", "--input", pair / "inputs", "--min-sqnr", 45, "-o", tmp_path]
    layerscope("fix", *arguments, status=None)
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["repair"]["changes"]
    SCHEMA.validate(result)


def test_the_schema_refuses_a_broken_result():
    SCHEMA.check_schema(SCHEMA.schema)
    result = json.loads(SAVED.read_text())
    result["tensors"][0]["sqnr_db"] = "NaN"
    del result["tensors"][1]["status"]
    assert len(list(SCHEMA.iter_errors(result))) == 2


def test_a_huge_result_keeps_fewer_scatter_points_and_the_worst(tmp_path):
    scatter = {"reference": list(range(200)), "target": [value + 50 * (value == 7) for value in range(200)]}
    rows = [{"name": "plotted", "scatter": scatter}, *({"name": str(at)} for at in range(7000))]
    (tmp_path / "result.json").write_text(json.dumps({"format": 1, "run": {}, "tensors": rows}))
    layerscope("report", tmp_path)
    packed = re.search(r'id="plots-0-0">([^<]*)<', (tmp_path / "report.html").read_text(encoding="utf-8"))[1]
    kept = json.loads(zlib.decompress(base64.b64decode(packed)))[0]["scatter"]
    points = set(zip(kept["reference"], kept["target"], strict=True))
    assert len(points) == 100 and (7, 57) in points
    assert points < set(zip(*scatter.values(), strict=True))


def test_two_runs_print_what_differs(tmp_path):
    models, samples = [DIGITS / "float.onnx", DIGITS / "int8.onnx"], ["--input", DIGITS / "inputs.npy", "--no-timing"]
    good = inspect(tmp_path / "good", *models, *samples)
    bad = inspect(tmp_path / "bad", models[0], DIGITS / "int8-faulty.onnx", *samples)
    shown = layerscope("report", "good", "bad", cwd=tmp_path).stdout
    assert shown.splitlines()[-1] == "comparison.html"
    before, after = (result["outputs"][0]["sqnr_db"] for result in (good, bad))
    assert re.search(rf"^Worst output's SQNR +{before:.1f} dB +{after:.1f} dB$", shown, re.M)
    pairs = zip(good["inputs"] + good["tensors"], bad["inputs"] + bad["tensors"], strict=True)
    gains = {a["name"]: b["sqnr_db"] - a["sqnr_db"] for a, b in pairs if a["sqnr_db"] is not None}
    assert f"0 better, {sum(gain <= -0.5 for gain in gains.values())} worse" in shown
    worst = min(gains, key=gains.get)
    assert re.search(rf"^Largest changes.*\n{worst} .* {gains[worst]:.1f} dB$", shown, re.M)
    assert "New findings: clipping at 'conv2'." in shown
    assert "0 better, 0 worse" in layerscope("report", "good", "good/result.json", cwd=tmp_path).stdout


def test_runs_for_two_devices_name_both_and_what_moved(tmp_path):
    model = [DIGITS / "float.onnx", "--input", DIGITS / "inputs.npy", "--limit", 2, "--no-timing", "--no-diagnose"]
    inspect(tmp_path / "a", *model, "--device-profile", "am62a")
    denied = inspect(tmp_path / "b", *model, "--device-profile", "rdk-x5", "--deny", "type:Gemm")
    shown = layerscope("report", "a", "b", cwd=tmp_path).stdout
    assert re.search(r"^Device +AM62A, simulated +RDK-X5, simulated$", shown, re.M) and "devices differ" in shown
    [moved] = [layer["name"] for layer in denied["layers"] if layer["fallback"] == "asked_for"]
    assert f"Now on the CPU: '{moved}'." in shown


def test_no_figure_is_minus_zero(tmp_path):
    saved = json.loads(SAVED.read_text())
    saved["outputs"][0]["sqnr_db"] = -0.01
    (tmp_path / "result.json").write_text(json.dumps(saved))
    shown = layerscope("report", SAVED, tmp_path, "-o", tmp_path).stdout
    assert " 0.0 dB" in shown and "-0.0" not in shown
