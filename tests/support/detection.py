"""pycocotools as the oracle of mAP, and the zoo's detector in other layouts."""

import contextlib
import io

import numpy as np
import onnx
from onnx import helper, numpy_helper
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support.oracle import node


def overlaps(box, others):
    sides = np.clip(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0, None)
    common = sides.prod(axis=1)
    return common / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - common + 1e-12)


def yolo_boxes(output):
    """Rows of x1, y1, x2, y2, score and class, from YOLOv8's layout, after NMS."""
    table = output[0].T.astype(np.float64)
    corners = np.c_[table[:, :2] - table[:, 2:4] / 2, table[:, :2] + table[:, 2:4] / 2]
    kept = []
    for label, scores in enumerate(table[:, 4:].T):
        rest = [row for row in np.argsort(-scores, kind="stable") if scores[row] > 0.001]
        while len(rest):
            kept.append([*corners[rest[0]], scores[rest[0]], label])
            rest = np.array(rest[1:], int)[overlaps(corners[rest[0]], corners[rest[1:]]) <= 0.7]
    return np.array(kept).reshape(-1, 6)


def coco_map(annotations, boxes):
    """In points. `boxes` holds each image's rows by its id, with the classes in the categories' order."""
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(annotations)
        categories = sorted(truth.cats)
        found = [
            {"image_id": image, "category_id": categories[int(label)], "bbox": [x, y, x2 - x, y2 - y], "score": score}
            for image, rows in boxes.items()
            for x, y, x2, y2, score, label in rows.tolist()
        ]
        scoring = COCOeval(truth, truth.loadRes(found), "bbox")
        scoring.params.imgIds = list(boxes)
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return 100 * scoring.stats[0]


def _columns(source, name, first, stop):
    return node("Slice", [source, f"at{first}", f"at{stop}", "at2"], name)


_PARTS = [
    node("Transpose", "output0", "table", perm=[0, 2, 1]),
    _columns("table", "centred", 0, 4),
    _columns("table", "scores", 4, 14),
    node("MatMul", "centred to_corners", "corners"),
]
_NMS = [
    node("Transpose", "scores", "by_class", perm=[0, 2, 1]),
    node("NonMaxSuppression", "corners by_class at100 overlap least", "picked"),
    node("Gather", "picked two", "anchor", axis=1),
    node("Gather", "picked one", "kept_classes", axis=1),
    node("Gather", "corners anchor", "kept_boxes", axis=1),
    node("GatherND", "by_class picked", "kept_scores"),
]
_LIST = [
    *_NMS,
    node("Cast", "kept_classes", "class_numbers", to=onnx.TensorProto.FLOAT),
    node("Reshape", "class_numbers column", "class_column"),
    node("Reshape", "kept_scores column", "score_column"),
]
# Each layout's further nodes, and its outputs.
LAYOUTS = {
    "transposed": ([], ["table"]),
    "yolov5": (
        [
            node("ReduceMax", "scores", "best", axes=[2]),
            node("Add", "best tiny", "objectness"),
            node("Div", "scores objectness", "given"),
            node("Concat", "centred objectness given", "y", axis=2),
        ],
        ["y"],
    ),
    "separate": ([], ["scores", "corners"]),
    "normalized-logits": (
        [
            node("Div", "centred side", "a"),
            node("Clip", "scores tiny nearly_one", "inside"),
            node("Sub", "whole inside", "rest"),
            node("Div", "inside rest", "odds"),
            node("Log", "odds", "b"),
        ],
        ["b", "a"],
    ),
    "y-first": ([node("Gather", "corners swap", "swapped", axis=2), node("Div", "swapped side", "a")], ["a", "scores"]),
    "list": ([*_LIST, node("Concat", "kept_boxes score_column class_column", "y", axis=2)], ["y"]),
    "lists": (_NMS, ["kept_boxes", "kept_classes", "kept_scores"]),
    "lists-from-1": ([*_NMS, node("Add", "kept_classes one", "ids")], ["kept_boxes", "ids", "kept_scores"]),
}


def with_layout(source, layout, path):
    """Saves a model of the zoo's detector with its outputs in one of LAYOUTS."""
    model = onnx.load(source)
    nodes, outputs = LAYOUTS[layout]
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    floats = {"overlap": [0.7], "least": [0.001], "tiny": 1e-7, "nearly_one": 1 - 1e-7, "whole": 1, "side": 96}
    floats["to_corners"] = [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]
    integers = {f"at{n}": [n] for n in (0, 2, 4, 14, 100)} | {
        "one": 1,
        "two": 2,
        "column": [1, -1, 1],
        "swap": [1, 0, 3, 2],
    }
    for values, dtype in ((floats, np.float32), (integers, np.int64)):
        model.graph.initializer.extend(numpy_helper.from_array(np.array(v, dtype), name) for name, v in values.items())
    model.graph.node.extend(
        node("ReduceMax", "scores at2", "best") if n.op_type == "ReduceMax" and opset >= 18 else n
        for n in [*_PARTS, *nodes]
    )
    del model.graph.output[:]
    types = {"kept_classes": onnx.TensorProto.INT64, "ids": onnx.TensorProto.INT64}
    model.graph.output.extend(
        helper.make_tensor_value_info(n, types.get(n, onnx.TensorProto.FLOAT), None) for n in outputs
    )
    onnx.save(model, path)
    return path
