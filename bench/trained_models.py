"""Trained models with a few real inputs each. Downloads and conversions are kept in the benchmark cache."""

import json
import os
import re
import shutil
import urllib.request
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from PIL import Image

from bench.common import CACHE, SHARED

Array = np.ndarray[Any, Any]
MODELS = SHARED / "data" / "models"
SENTENCES = [
    "The cat sat on the warm window sill and watched the rain.",
    "Interest rates rose again this quarter, surprising most analysts.",
    "She tightened the last bolt and started the engine.",
    "A rocket lifted off from the coast shortly after dawn.",
    "Add two eggs, then stir until the batter is smooth.",
    "Why does my phone lose its signal inside the train?",
    "The committee will publish its report in early spring.",
    "Glaciers carve deep valleys over thousands of years.",
]


@dataclass(frozen=True)
class Trained:
    model: Path
    inputs: Path  # One .npz for each sample, keyed by input name.
    per_channel: bool = True  # Whether ONNX Runtime's quantizer can give it per-channel weights.


def download(repository: str, name: str) -> Path:
    path = CACHE / "downloads" / repository / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.{os.getpid()}")
        url = f"https://huggingface.co/{repository}/resolve/main/{name}"
        with urllib.request.urlopen(url, timeout=300) as response, partial.open("wb") as file:
            shutil.copyfileobj(response, file)
        partial.replace(path)
    return path


def save_inputs(name: str, samples: Iterable[dict[str, Any]]) -> Path:
    folder = CACHE / "trained" / name / "inputs"
    if not folder.exists():
        partial = folder.with_name(f"inputs.{os.getpid()}")
        partial.mkdir(parents=True)
        for index, sample in enumerate(samples):
            np.savez(partial / f"{index:03}.npz", **sample)
        partial.replace(folder)
    return folder


def read_safetensors(path: Path) -> dict[str, Array]:
    """The float32 tensors of a file that holds a JSON header and then raw bytes."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    entries = {name: entry for name, entry in json.loads(data[8:start]).items() if entry.get("dtype") == "F32"}
    return {
        name: np.frombuffer(data[start + e["data_offsets"][0] : start + e["data_offsets"][1]], "<f4").reshape(
            e["shape"]
        )
        for name, e in entries.items()
    }


def build_resnet18(weights: dict[str, Array], size: int) -> Any:
    nodes = []

    def add(op: str, name: str, inputs: list[str], **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [name], f"/{name}/{op}", **attributes))
        return name

    def conv_norm(x: str, conv: str, norm: str, stride: int) -> str:
        pads = [weights[f"{conv}.weight"].shape[-1] // 2] * 4
        x = add("Conv", conv, [x, f"{conv}.weight"], strides=[stride] * 2, pads=pads)
        parts = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        return add("BatchNormalization", norm, [x, *parts])

    x = add("Relu", "act1", [conv_norm("image", "conv1", "bn1", 2)])
    x = add("MaxPool", "maxpool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        y = add("Relu", f"{block}.act1", [conv_norm(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1)])
        y = conv_norm(y, f"{block}.conv2", f"{block}.bn2", 1)
        skip = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x
        x = add("Relu", f"{block}.act2", [add("Add", f"{block}.sum", [y, skip])])
    x = add("Flatten", "features", [add("GlobalAveragePool", "pool", [x])])
    add("Gemm", "logits", [x, "fc.weight", "fc.bias"], transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, size, size])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [1, 1000])],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def photograph(name: str, size: int, zoom: float = 1, mirrored: bool = False) -> Array:
    """The central square of a shared photograph, normalised as ImageNet models expect."""
    image = Image.open(MODELS / "images" / name).convert("RGB")
    side = min(image.size) / zoom
    left, top = (image.width - side) / 2, (image.height - side) / 2
    pixels = np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, (left, top, left + side, top + side)))
    values = ((pixels[:, ::-1] if mirrored else pixels) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(values.transpose(2, 0, 1)[None], np.float32)


def resnet18(size: int = 160) -> Trained:
    """timm/resnet18.a1_in1k, with its BatchNorm nodes, checked on the photographs of a cat and a coffee."""
    path = CACHE / "trained" / f"resnet18_{size}" / "model.onnx"
    if not path.exists():
        model = build_resnet18(read_safetensors(download("timm/resnet18.a1_in1k", "model.safetensors")), size)
        session = ort.InferenceSession(model.SerializeToString())
        cats, coffee = range(281, 286), (967, 968)  # ImageNet's classes.
        for name, classes in (("chelsea.png", cats), ("coffee.png", coffee)):
            found = int(np.argmax(session.run(None, {"image": photograph(name, size)})[0]))
            if found not in classes:
                raise RuntimeError(f"the rebuilt ResNet-18 takes {name} for class {found}")
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path)
    names = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg")
    views = ({"image": photograph(name, size, *view)} for view in ((1, False), (1.4, True)) for name in names)
    return Trained(path, save_inputs(f"resnet18_{size}", views))


def build_dinov2(weights: dict[str, Array], patches: int) -> Any:
    """ViT-S/14 for `patches` x `patches` patches, up to the mean of its tokens."""
    nodes, constants, width, heads, tokens = [], {}, 384, 6, patches * patches + 1

    def add(op: str, name: str, *inputs: Any, **attributes: Any) -> str:
        names = [read if isinstance(read, str) else f"{name}.{slot}" for slot, read in enumerate(inputs)]
        constants.update({n: np.asarray(read) for n, read in zip(names, inputs) if not isinstance(read, str)})
        nodes.append(helper.make_node(op, names, [name], f"/{name}/{op}", **attributes))
        return name

    def layer(op: str, name: str, x: str, **attributes: Any) -> str:
        return add(op, name, x, weights[f"{name}.weight"], weights[f"{name}.bias"], **attributes)

    def split_heads(name: str, x: str, order: list[int]) -> str:
        x = add("Reshape", f"{name}.split", layer("Gemm", name, x, transB=1), [tokens, heads, -1])
        return add("Transpose", f"{name}.heads", x, perm=order)

    positions = weights["embeddings.position_embeddings"][0]
    planes = (Image.fromarray(plane.reshape(37, 37).copy()) for plane in positions[1:].T)
    resized = (plane.resize((patches, patches), Image.Resampling.BICUBIC) for plane in planes)
    grid = np.stack([np.asarray(plane).ravel() for plane in resized], 1)
    x = layer("Conv", "embeddings.patch_embeddings.projection", "image", strides=[14, 14])
    x = add("Transpose", "patches", add("Reshape", "planes", x, [width, -1]))
    x = add(
        "Concat", "tokens", weights["embeddings.cls_token"][0] + positions[:1], add("Add", "placed", x, grid), axis=0
    )
    for block in (f"encoder.layer.{index}" for index in range(12)):
        y = layer("LayerNormalization", f"{block}.norm1", x, epsilon=1e-6)
        query, key, value = (
            split_heads(f"{block}.attention.attention.{part}", y, order)
            for part, order in (("query", [1, 0, 2]), ("key", [1, 2, 0]), ("value", [1, 0, 2]))
        )
        y = add("Mul", f"{block}.scaled", add("MatMul", f"{block}.scores", query, key), np.float32(0.125))
        y = add("MatMul", f"{block}.context", add("Softmax", f"{block}.softmax", y), value)
        y = add("Reshape", f"{block}.joined", add("Transpose", f"{block}.rows", y, perm=[1, 0, 2]), [tokens, width])
        y = layer("Gemm", f"{block}.attention.output.dense", y, transB=1)
        x = add("Add", f"{block}.sum1", x, add("Mul", f"{block}.scale1", y, weights[f"{block}.layer_scale1.lambda1"]))
        y = layer("Gemm", f"{block}.mlp.fc1", layer("LayerNormalization", f"{block}.norm2", x, epsilon=1e-6), transB=1)
        y = layer("Gemm", f"{block}.mlp.fc2", add("Gelu", f"{block}.gelu", y), transB=1)
        x = add("Add", f"{block}.sum2", x, add("Mul", f"{block}.scale2", y, weights[f"{block}.layer_scale2.lambda1"]))
    add("ReduceMean", "embedding", layer("LayerNormalization", "layernorm", x, epsilon=1e-6), [0])
    graph = helper.make_graph(
        nodes,
        "dinov2",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 14 * patches, 14 * patches])],
        [helper.make_tensor_value_info("embedding", onnx.TensorProto.FLOAT, [1, width])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def dinov2(patches: int = 6) -> Trained:
    """facebook/dinov2-small, a vision transformer, checked on whether it tells the photographs apart."""
    path = CACHE / "trained" / "dinov2" / "model.onnx"
    names = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg")
    views = [{"image": photograph(name, 14 * patches, *view)} for view in ((1, False), (1.4, True)) for name in names]
    if not path.exists():
        model = build_dinov2(read_safetensors(download("facebook/dinov2-small", "model.safetensors")), patches)
        session = ort.InferenceSession(model.SerializeToString())
        likeness = np.corrcoef([session.run(None, view)[0].ravel() for view in views])[:4, 4:]
        if list(likeness.argmax(1)) != [0, 1, 2, 3]:
            raise RuntimeError("the rebuilt DINOv2 does not recognise another view of each photograph")
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path)
    return Trained(path, save_inputs("dinov2", views[:4]))


def word_pieces(sentence: str, vocabulary: dict[str, int]) -> list[int]:
    """BERT's tokens for plain English: the longest known piece first."""
    tokens = ["[CLS]"]
    for word in re.findall(r"\w+|[^\w\s]", sentence.lower()):
        mark = ""
        while word:
            length = next(n for n in range(len(word), 0, -1) if mark + word[:n] in vocabulary)
            tokens.append(mark + word[:length])
            word, mark = word[length:], "##"
    return [vocabulary[token] for token in [*tokens, "[SEP]"]]


def minilm() -> Trained:
    """Xenova/all-MiniLM-L6-v2 on sentences of different lengths, without padding."""
    repository = "Xenova/all-MiniLM-L6-v2"
    vocabulary = json.loads(download(repository, "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]
    tokens = (np.array([word_pieces(sentence, vocabulary)], np.int64) for sentence in SENTENCES)
    samples = ({"input_ids": t, "attention_mask": np.ones_like(t), "token_type_ids": np.zeros_like(t)} for t in tokens)
    return Trained(download(repository, "onnx/model.onnx"), save_inputs("minilm", samples))


def shared_model(name: str, file: str, samples: int, per_channel: bool = True) -> Trained:
    paths = sorted((MODELS / name / "inputs").glob("*.npz"))[:samples]
    return Trained(MODELS / name / file, save_inputs(name, (dict(np.load(path)) for path in paths)), per_channel)


def random_crops(name: str, count: int, seed: int) -> Path:
    """More inputs for one of TRAINED that takes images: parts of its own, at 70% to 100% of each side."""
    rng = np.random.default_rng(seed)
    originals = [dict(np.load(path)) for path in sorted(TRAINED[name]().inputs.glob("*.npz"))]

    def crop(image: Array) -> Array:
        size = np.array(image.shape[:1:-1])
        side = size * rng.uniform(0.7, 1)
        corner = (size - side) * rng.random(2)
        planes = (Image.fromarray(plane) for plane in image[0])
        return np.array([[p.resize(tuple(size), Image.Resampling.BILINEAR, (*corner, *corner + side)) for p in planes]])

    samples = ({key: crop(value) for key, value in originals[i % len(originals)].items()} for i in range(count))
    return save_inputs(f"{name}_crops_{count}_{seed}", samples)


TRAINED: dict[str, Callable[[], Trained]] = {
    "mnist": lambda: shared_model("mnist", "mnist-12.onnx", 32, per_channel=False),
    "resnet8": lambda: shared_model("mlperf_resnet8", "pretrainedResnet.onnx", 16),
    "ppocr_cls": lambda: shared_model("ppocr_cls", "ch_ppocr_mobile_v2.0_cls_infer.onnx", 6),
    "resnet18": resnet18,
    "yunet": lambda: shared_model("yunet", "yunet_s_640_640.onnx", 2),
    "dinov2": dinov2,
    "minilm": minilm,
}
