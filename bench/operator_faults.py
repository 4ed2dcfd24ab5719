"""Devices that compute one node differently: the healthy quantized model with a small edit, to be dumped in 8 bits."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

Edit = Callable[[Any, Any], object]  # Changes a node of a model. False if the fault does not apply to it.


@dataclass(frozen=True)
class OperatorFault:
    name: str
    node: str
    model: Any
    says: str | None  # What a right explanation matches; None for a fault that no small edit explains.


def attribute(node: Any, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(found) for found in node.attribute if found.name == name), default)


def with_attributes(**values: Any) -> Edit:
    def edit(_: Any, node: Any) -> None:
        kept = [found for found in node.attribute if found.name not in values]
        del node.attribute[:]
        node.attribute.extend([*kept, *(helper.make_attribute(name, value) for name, value in values.items())])

    return edit


def becomes(op: str, keep: tuple[str, ...] = (), **values: Any) -> Edit:
    def edit(model: Any, node: Any) -> None:
        kept = {name: attribute(node, name) for name in keep if attribute(node, name) is not None}
        node.op_type = op
        del node.attribute[:]
        with_attributes(**kept, **values)(model, node)

    return edit


def with_codes(slot: int, change: Callable[[Any], Any]) -> Edit:
    def edit(model: Any, node: Any) -> bool:
        decoder = next((n for n in model.graph.node if node.input[slot : slot + 1] == n.output[:1]), None)
        stored = next((t for t in model.graph.initializer if decoder and t.name == decoder.input[0]), None)
        if stored is not None:
            codes = numpy_helper.to_array(stored)
            stored.CopyFrom(numpy_helper.from_array(np.asarray(change(codes), codes.dtype), stored.name))
        return stored is not None

    return edit


def padded_at_the_end(model: Any, node: Any) -> bool:
    pads = attribute(node, "pads", [0])
    half = len(pads) // 2
    moved = [max(pad - 1, 0) for pad in pads[:half]] + [b + min(a, 1) for a, b in zip(pads, pads[half:])]
    with_attributes(pads=moved)(model, node)
    return any(pads)


def padded_with_its_edge(model: Any, node: Any) -> bool:
    pads, name = attribute(node, "pads", [0]), node.name + "_padded"
    half = len(pads) // 2
    model.graph.initializer.append(
        numpy_helper.from_array(np.array([0, 0, *pads[:half], 0, 0, *pads[half:]]), name + "s")
    )
    model.graph.node.append(helper.make_node("Pad", [node.input[0], name + "s"], [name], mode="edge"))
    node.input[0] = name
    with_attributes(pads=[0] * len(pads))(model, node)
    return any(pads)


def with_noise(model: Any, node: Any) -> None:
    result, clean = node.output[0], node.name + "_clean"
    node.output[0] = clean
    model.graph.node.append(
        helper.make_node("RandomNormalLike", [clean], [clean + "_gain"], mean=1.0, scale=0.4, seed=1.0)
    )
    model.graph.node.append(helper.make_node("Mul", [clean, clean + "_gain"], [result]))


def disturbed(codes: Any) -> Any:
    return np.clip(codes + np.random.default_rng(0).normal(0, 40, codes.shape), -127, 127)


def flipped(codes: Any) -> Any:
    return np.flip(codes, tuple(range(2, codes.ndim)))


WINDOW = ("kernel_shape", "strides", "pads")
FAULTS: list[tuple[str, str, Edit, str | None]] = [
    ("Conv", "pads", padded_at_the_end, "pads|shifted"),
    ("Conv", "edge", padded_with_its_edge, "edge"),
    ("Conv", "flip", with_codes(1, flipped), "flips"),
    ("Conv", "bias", with_codes(2, np.zeros_like), "bias"),
    ("ConvTranspose", "flip", with_codes(1, flipped), "flips"),
    ("Sigmoid", "hard", becomes("HardSigmoid", alpha=0.2), "HardSigmoid"),
    ("Sigmoid", "tanh", becomes("Tanh"), "Tanh"),
    ("HardSwish", "relu", becomes("Relu"), "Relu"),
    ("HardSwish", "gate", becomes("HardSigmoid", alpha=1 / 6), "HardSigmoid"),
    ("HardSigmoid", "slope", with_attributes(alpha=0.25), "alpha"),
    ("Elu", "relu", becomes("Relu"), "Relu"),
    ("Elu", "alpha", with_attributes(alpha=0.5), "alpha"),
    ("Erf", "tanh", becomes("Tanh"), "Tanh"),
    ("Resize", "corners", with_attributes(mode="linear", coordinate_transformation_mode="align_corners"), "align"),
    ("Resize", "ceil", with_attributes(nearest_mode="ceil"), "nearest_mode|shifted"),
    ("MaxPool", "average", becomes("AveragePool", WINDOW), "AveragePool"),
    ("GlobalAveragePool", "max", becomes("GlobalMaxPool"), "GlobalMaxPool"),
    ("ReduceMean", "max", becomes("ReduceMax", ("axes", "keepdims")), "ReduceMax"),
    ("Softmax", "axis", with_attributes(axis=-2), "axis"),
    ("LayerNormalization", "epsilon", with_attributes(epsilon=0.1), "epsilon"),
    ("BatchNormalization", "epsilon", with_attributes(epsilon=0.01), "epsilon"),
    ("LSTM", "reverse", with_attributes(direction="reverse"), "reverse"),
    ("Add", "max", becomes("Max"), "Max"),
    ("Concat", "order", lambda _, node: node.input.reverse() or len(node.input) == 2, "order"),
    *((op, "noise", with_noise, None) for op in ("Conv", "MatMul", "Sigmoid", "HardSwish", "Softmax", "Add", "Resize")),
    *((op, "weights", with_codes(1, disturbed), None) for op in ("Conv", "ConvTranspose", "MatMul", "Gemm")),
]


def operator_faults(healthy: Any, seed: int, per_kind: int, matters: Callable[[Any], bool]) -> Iterator[OperatorFault]:
    """Up to `per_kind` of each kind, at nodes where `matters` finds that the outputs suffer."""
    rng = np.random.default_rng(seed)
    for op, name, edit, says in FAULTS:
        places = [index for index, node in enumerate(healthy.graph.node) if node.op_type == op]
        found = 0
        for index in rng.permutation(places)[: 4 * per_kind]:
            model = copy.deepcopy(healthy)
            node = model.graph.node[index]
            if found < per_kind and edit(model, node) is not False and matters(model):
                found += 1
                yield OperatorFault(f"{op}_{name}_{found}", node.name, model, says)
