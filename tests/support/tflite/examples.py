"""Models with the format's rarer features."""

import numpy as np

from support.tflite.operators import models
from support.tflite.writer import Model

SPARSE = np.array([[1, 2, 0, 0], [0, 0, 0, 0], [3, 0, 4, 5]], np.float32)


def sparse():
    """x times SPARSE transposed, which is stored as blocks of 1x2."""
    m = Model()
    kept = {"segments_type": "Uint8s", "segments": {"values": [0, 1, 1, 3]}}
    kept |= {"indices_type": "Uint16s", "indices": {"values": [0, 0, 1]}, "is_compressed": True}
    sparsity = {"traversal_order": [0, 1, 2], "block_axes": [1], "levels": [{"dense_size": 3}, kept, {"dense_size": 2}]}
    stored = m.tensor([3, 4], data=np.float32([1, 2, 3, 0, 4, 5]), sparsity=sparsity)
    dense = m.add("DENSIFY", [stored], [3, 4])
    m.add("FULLY_CONNECTED", [m.input([1, 4], name="x"), dense], m.tensor([1, 3], name="y"), "FullyConnected")
    return m.to_bytes()


def running_sum():
    """A streaming model, whose variable adds up its inputs."""
    m = Model()
    handle = m.add("VAR_HANDLE", [], m.tensor([], "resource"), "VarHandle", name="total")
    before = m.add("READ_VARIABLE", [handle], [1, 4])
    after = m.add("ADD", [before, m.input([1, 4], name="x")], m.tensor([1, 4], name="y"), "Add")
    m.add("ASSIGN_VARIABLE", [handle, after], ())
    return m.to_bytes([after])


def composite():
    """The square of the sine, as a composite with its decomposition."""
    m, inner = Model(), Model()
    inner.codes = m.codes
    inner.add("SQUARE", [inner.add("SIN", [inner.input([1, 4])], [1, 4])], [1, 4])
    m.add("STABLEHLO_COMPOSITE", [m.input([1, 4], name="x")], m.tensor([1, 4], name="y"))
    m.operators[-1] |= {"more_options_type": "Composite", "more_options": {"name": "odml.test", "decomposition": 1}}
    return m.to_bytes(more_graphs=[inner.graph()])


def loop():
    """Doubles x three times."""
    m, condition, body = Model(), Model(), Model()
    for inner in (condition, body):
        inner.codes, inner.buffers = m.codes, m.buffers
        inner.input([], "int32"), inner.input([1, 4])
    condition.add("LESS", [0, condition.constant(3)], condition.tensor([], "bool"))
    body.add("ADD", [0, body.constant(1)], body.tensor([], "int32"), "Add")
    body.add("MUL", [1, body.constant(2, "float32")], [1, 4], "Mul")
    results = (m.tensor([], "int32"), m.tensor([1, 4], name="y"))
    m.add("WHILE", [m.constant(0), m.input([1, 4], name="x")], results, "While", condition=1, body=2)
    return m.to_bytes([results[1]], [condition.graph(), body.graph()])


def seed_files():
    return [sparse(), running_sum(), composite(), loop(), *(model.to_bytes() for model in models().values())]
