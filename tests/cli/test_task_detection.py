"""Detectors, against pycocotools."""

import json
import re
import xml.etree.ElementTree as ET

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from PIL import Image
from support.detection import LAYOUTS, coco_map, with_layout, yolo_boxes
from support.oracle import node, run_model
from support.product import inspect, layerscope, load_result, shared

QUICK = ["--no-timing", "--no-diagnose", "--include", "nothing"]
SCALE = ["--scale", "1/255"]


@pytest.fixture(scope="module")
def zoo():
    return shared("data/zoo/detector")


@pytest.fixture(scope="module")
def models(zoo):
    return zoo / "float.onnx", shared("data/corpus/aimet/detector-w8a8/target.onnx")


def labelled(zoo):
    return ["--input", zoo / "images", *SCALE, "--labels", zoo / "annotations.json"]


def boxes_of(model, pictures):
    samples = [{"images": (np.asarray(p.convert("RGB"), np.float32) / 255).transpose(2, 0, 1)[None]} for p in pictures]
    return {image: yolo_boxes(outputs["output0"]) for image, outputs in enumerate(run_model(model, samples))}


@pytest.fixture(scope="module")
def boxes(zoo, models):
    return [boxes_of(model, map(Image.open, sorted((zoo / "images").iterdir()))) for model in models]


@pytest.fixture(scope="module")
def whole_run(zoo, models, tmp_path_factory):
    out = tmp_path_factory.mktemp("detector")
    gates = ["--max-drop", 1, "--min-sqnr", 30, "--junit", out / "junit.xml"]
    inspect(out, *models, *labelled(zoo), *QUICK, *gates, status=1)
    return out


def figures(result):
    (task,) = result["tasks"]
    return [task["reference"], task["target"]]


def test_map_is_that_of_pycocotools(zoo, boxes, whole_run):
    result = load_result(whole_run)
    assert figures(result) == pytest.approx([coco_map(zoo / "annotations.json", side) for side in boxes], abs=0.01)
    task = result["tasks"][0]
    assert (task["kind"], task["metric"], task["labelled"]) == ("detect", "mAP", True)
    assert 0 < task["interval"]["min"] < task["drop"] < task["interval"]["max"]
    assert np.mean([row["target"] for row in task["classes"]]) == pytest.approx(task["target"])
    shown = [sum((rows[:, 4] > 0.25).sum() for rows in side.values()) for side in boxes]
    assert [task["details"]["boxes"], task["details"]["gained"] - task["details"]["lost"]] == [
        shown[0],
        shown[1] - shown[0],
    ]
    assert result["outputs"][0]["top1_agreement"] is None


def test_gates_go_by_the_metric(zoo, models, whole_run, tmp_path):
    gates = {gate["name"]: gate for gate in load_result(whole_run)["gates"]}
    assert gates["min-sqnr"]["passed"]
    assert "but mAP falls from 77.3 to 68.8" in gates["min-sqnr"]["detail"]
    assert [case.get("name") for case in ET.parse(whole_run / "junit.xml").iterfind(".//testcase[failure]")] == [
        "max-drop"
    ]
    better = shared("data/corpus/aimet/detector-w8a16/target.onnx")
    inspect(tmp_path / "better", models[0], better, *labelled(zoo), *QUICK, "--max-drop", 1, "--baseline", whole_run)
    against_better = ["--baseline", tmp_path / "better", "--sqnr-tolerance", 20]
    worse = inspect(tmp_path / "worse", *models, *labelled(zoo), *QUICK, *against_better, status=1)
    assert [gate["name"] for gate in worse["gates"] if not gate["passed"]] == ["baseline metric"]


def test_shards_merge_to_the_same_task(zoo, models, whole_run, tmp_path):
    for part in (1, 2, 3):
        inspect(
            tmp_path / str(part), *models, *labelled(zoo), *QUICK, "--shard", f"{part}/3", "--plan", tmp_path / "plan"
        )
    layerscope("merge", *(tmp_path / str(part) for part in (3, 1, 2)), "-o", tmp_path / "all")
    merged, whole = (load_result(folder)["tasks"][0] for folder in (tmp_path / "all", whole_run))
    for key in ("reference", "target", "interval", "changed"):
        assert merged[key] == whole[key]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_layouts_need_no_flags(layout, zoo, models, boxes, tmp_path):
    pair = [with_layout(model, layout, tmp_path / f"{side}.onnx") for side, model in enumerate(models)]
    result = inspect(tmp_path / "out", *pair, *labelled(zoo), "--limit", 12, *QUICK)
    expected = [coco_map(zoo / "annotations.json", {image: side[image] for image in range(12)}) for side in boxes]
    # Another NMS breaks the ties between quantized scores in another way.
    assert figures(result)[0] == pytest.approx(expected[0], abs=0.01)
    assert figures(result)[1] == pytest.approx(expected[1], abs=3 if layout.startswith("list") else 0.3)


def test_without_labels_the_float_models_boxes_are_the_truth(zoo, models, boxes, tmp_path):
    truth = json.loads((zoo / "annotations.json").read_text())
    truth["annotations"] = [
        {"image_id": image, "category_id": int(label) + 1, "bbox": [x, y, x2 - x, y2 - y], "area": 1, "iscrowd": 0}
        for image in range(16)
        for x, y, x2, y2, score, label in boxes[0][image].tolist()
        if score > 0.25
    ]
    for number, annotation in enumerate(truth["annotations"]):
        annotation["id"] = number + 1
    (tmp_path / "own.json").write_text(json.dumps(truth))
    result = inspect(tmp_path / "out", *models, "--input", zoo / "inputs", "--limit", 16, *QUICK, "--no-sample-data")
    expected = coco_map(tmp_path / "own.json", {image: boxes[1][image] for image in range(16)})
    assert figures(result) == pytest.approx([100, expected], abs=0.01)
    assert "data:image" not in (tmp_path / "out" / "result.json").read_text()
    assert result["inputs"][0]["scatter"] is None


def test_boxes_follow_a_letterbox_and_crowds_do_not_count(zoo, models, tmp_path):
    """Each picture loses 12 rows at the top and the bottom, and is doubled, so the letterbox undoes both."""
    truth = json.loads((zoo / "annotations.json").read_text())
    (tmp_path / "images").mkdir()
    seen = []
    for image in truth["images"][:12]:
        strip = Image.open(zoo / "images" / image["file_name"]).convert("RGB").crop((0, 12, 96, 84))
        strip.resize((192, 144), Image.Resampling.NEAREST).save(tmp_path / "images" / image["file_name"])
        image.update(width=192, height=144)
        seen.append(Image.new("RGB", (96, 96)))
        seen[-1].paste(strip, (0, 12))
    for number, annotation in enumerate(truth["annotations"]):
        x, y, width, height = annotation["bbox"]
        annotation.update(bbox=[2 * x, 2 * (y - 12), 2 * width, 2 * height], iscrowd=int(number % 7 == 0))
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    found = {
        image: (rows - [0, 12, 0, 12, 0, 0]) * [2, 2, 2, 2, 1, 1] for image, rows in boxes_of(models[0], seen).items()
    }
    data = [
        "--input",
        tmp_path / "images",
        *SCALE,
        "--letterbox",
        "--interpolation",
        "nearest",
        "--labels",
        tmp_path / "truth.json",
    ]
    expected = coco_map(tmp_path / "truth.json", found)
    assert expected > 20
    assert figures(inspect(tmp_path / "out", *models, *data, *QUICK))[0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda truth: truth["images"].pop(1), "has no image for sample '001.png'"),
        (lambda truth: truth["categories"].extend({"id": 20 + n} for n in range(5)), "has 15 categories.*10 classes"),
        (lambda truth: truth["annotations"][0].update(bbox=[1, 2, 3]), "expected \\[left, top, width, height"),
        (lambda truth: truth["annotations"][0].update(category_id=77), "category_id 77"),
        (lambda truth: truth.pop("annotations"), 'no list of "annotations"'),
        (lambda truth: truth["annotations"].clear(), "has no box for any"),
    ],
)
def test_annotations_that_do_not_fit_name_the_cause(spoil, message, zoo, models, tmp_path):
    truth = json.loads((zoo / "annotations.json").read_text())
    spoil(truth)
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    data = ["--input", zoo / "images", *SCALE, "--limit", 4, "--labels", tmp_path / "truth.json"]
    assert re.search(message, layerscope("inspect", *models, *data, "-o", tmp_path / "out", status=2).stderr)


def test_fix_reaches_a_goal_in_map_with_the_backbone_in_8_bits(zoo, models, boxes, tmp_path):
    layerscope("fix", *models, *labelled(zoo), "--max-drop", 1, "--no-diagnose", "--no-timing", "-o", tmp_path)
    fixed = boxes_of(tmp_path / "fixed.onnx", map(Image.open, sorted((zoo / "images").iterdir())))
    exact, faulty, after = (coco_map(zoo / "annotations.json", side) for side in (*boxes, fixed))
    assert exact - faulty > 4 and exact - after <= 1
    repair = load_result(tmp_path)["repair"]
    assert repair["gain_unit"] == "mAP"
    assert sum(change["gain"] for change in repair["changes"]) == pytest.approx(after - faulty, abs=0.3)

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    ort.InferenceSession(tmp_path / "fixed.onnx", options)
    in_float = [n.name for n in onnx.load(tmp_path / "fused.onnx").graph.node if n.op_type in ("Conv", "FusedConv")]
    assert in_float in ([], ["/dfl/Conv"])


def test_a_head_whose_boxes_are_not_decoded_is_left_open(tmp_path):
    yunet = shared("data/models/yunet")
    model = yunet / "yunet_s_640_640.onnx"
    result = inspect(tmp_path, model, model, "--input", yunet / "inputs", "--limit", 1, *QUICK)
    assert result["tasks"] == []
    assert {row["top1_agreement"] for row in result["outputs"]} == {None}


def test_findings_are_ranked_by_what_they_cost_in_map(zoo, tmp_path):
    """Boxes on the empty ground hold most of the output's energy, and none of its mAP."""
    model = onnx.load(zoo / "float.onnx")
    last = model.graph.node[-1]
    boxes, scores = last.input
    maker = next(n for n in model.graph.node if n.output[0] == scores)
    maker.output[0] = "unrounded"
    constants = {"step": np.float32(0.4), "zero": np.uint8(0), "gain": np.float32(1.01)}
    model.graph.initializer.extend(numpy_helper.from_array(np.array(v), name) for name, v in constants.items())
    next(n for n in model.graph.node if n.output[0] == boxes).output[0] = "unscaled"
    added = [
        node("QuantizeLinear", "unrounded step zero", "codes"),
        node("DequantizeLinear", "codes step zero", [scores]),
        node("Mul", "unscaled gain", [boxes]),
    ]
    model.graph.node.remove(last)
    model.graph.node.extend([*added, node("Concat", [boxes, scores], "output0", axis=1, name=last.name)])
    onnx.save(model, tmp_path / "target.onnx")
    result = inspect(
        tmp_path / "out", zoo / "float.onnx", tmp_path / "target.onnx", "--input", zoo / "inputs", "--no-timing"
    )
    first, second = result["findings"][:2]
    assert (first["tensor"], second["tensor"]) == (scores, boxes)
    assert first["impact_db"] > second["impact_db"]
    assert result["tasks"][0]["drop"] >= first["metric_cost"] > second["metric_cost"]
    assert result["diagnosis"]["verdict"].startswith("mAP against the float model is")


def test_a_destroyed_slice_bears_the_drop_once(zoo, models, tmp_path):
    result = inspect(tmp_path, *models, "--input", zoo / "inputs", "--limit", 16, "--no-timing", "--min-cosine", 0.999)
    first, *others = result["findings"]
    assert first["slice"] == "/Sigmoid_output_0" and first["slice"] not in [other["tensor"] for other in others]
    assert first["metric_cost"] > 0.8 * result["tasks"][0]["drop"]
    assert "is destroyed" in result["gates"][-1]["detail"]
