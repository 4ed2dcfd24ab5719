"""Writes .tflite files with flatc and the project's schema. The optional tests have LiteRT run the same files."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

SCHEMA = (Path(__file__).resolve().parents[3] / "src/formats/tflite/schema.fbs").read_text()
# LiteRT needs these options too, which layerscope does not read.
SCHEMA = SCHEMA.replace(
    "union Options {",
    """table Split { count: int; } table SplitV { count: int; }
    table ArgMax { type: Type; } table ArgMin { type: Type; } table Shape { type: Type; }
    union Options { Split = 35, SplitV = 79, ArgMax = 40, ArgMin = 57, Shape = 55,""",
)
SCHEMA = SCHEMA.replace("version: int (deprecated)", "version: int = 1")
CODES = re.findall(r"\w+", SCHEMA.split("enum Builtin : int {")[1].split("}")[0])


class Model:
    """Tensors are their indices. `kind` is the type of the activations: float32, or an integer type."""

    def __init__(self, kind="float32"):
        self.kind, self.tensors, self.buffers, self.operators, self.codes = kind, [], [{}], [], []
        self.inputs, self.rng = [], np.random.default_rng(0)

    def tensor(self, shape, dtype=None, scale=None, zero=None, axis=0, data=None, **more):
        if dtype is None and self.kind != "float32":
            middle = {"int8": 0, "uint8": 128, "int16": 0}[self.kind]
            scale = (scale or 1 / 32) / (256 if self.kind == "int16" else 1)
            zero = 0 if self.kind == "int16" else middle + (-5 if zero is None else zero)
        elif dtype is None:
            scale = None
        entry = {"name": f"t{len(self.tensors)}", "shape": list(shape), "type": (dtype or self.kind).upper(), **more}
        if scale is not None:
            scales = np.ravel(scale).tolist()
            entry["quantization"] = {"scale": scales, "zero_point": [zero or 0] * len(scales), "axis": axis}
        if data is not None:
            self.buffers.append({"data": list(data.tobytes())})
            entry["buffer"] = len(self.buffers) - 1
        self.tensors.append(entry)
        return len(self.tensors) - 1

    def input(self, shape, dtype=None, **more):
        self.inputs.append(self.tensor(shape, dtype, **more))
        return self.inputs[-1]

    def constant(self, values, dtype="int32", **more):
        values = np.asarray(values, dtype)
        return self.tensor(values.shape, dtype, data=values, **more)

    def data(self, shape):
        """A constant that is stored as the activations are."""
        values = self.rng.uniform(-2, 2, shape)
        if self.kind == "float32":
            return self.constant(values, "float32")
        scale, zero = {"int8": (1 / 32, -5), "uint8": (1 / 32, 123), "int16": (1 / 8192, 0)}[self.kind]
        return self.constant(np.round(values / scale) + zero, self.kind, scale=scale, zero=zero)

    def weights(self, shape, axis=None, kind=None):
        values, kind = self.rng.uniform(-0.3, 0.3, shape), kind or self.kind
        if kind == "float32":
            return self.constant(values, "float32")
        if kind == "uint8":
            return self.constant(np.round(values * 300) + 120, "uint8", scale=1 / 300, zero=120)
        scale = 1 / 400 if axis is None else self.rng.uniform(0.5, 1, shape[axis]) / 400
        return self.constant(np.round(values * 400), "int8", scale=scale, axis=axis or 0)

    def bias(self, count, source, weights):
        values = self.rng.uniform(-0.5, 0.5, count)
        if self.kind == "float32":
            return self.constant(values, "float32")
        scale = np.multiply(*(np.float32(self.tensors[t]["quantization"]["scale"]) for t in (source, weights)))
        return self.constant(np.round(values / scale), "int64" if self.kind == "int16" else "int32", scale=scale)

    def add(self, code, inputs, outputs, table=None, **options):
        """`outputs` is a shape, a tensor, or a tuple of tensors."""
        outputs = self.tensor(outputs) if isinstance(outputs, list) else outputs
        number = CODES.index(code if code in CODES else "CUSTOM")
        self.codes.append(
            {"small_code": min(number, 127), "code": number, "version": 2 if code == "BROADCAST_TO" else 1}
            | ({} if code in CODES else {"custom_name": code})
        )
        operator = {
            "code_index": len(self.codes) - 1,
            "inputs": inputs,
            "outputs": np.ravel(outputs).astype(int).tolist(),
        }
        self.operators.append(operator | ({"options_type": table, "options": options} if table else {}))
        return outputs

    def image(self, height=7, width=6, channels=4):
        """An input behind a pool that changes nothing, so that the next operator meets it channels first."""
        shape = [1, height, width, channels]
        return self.add("MAX_POOL_2D", [self.input(shape)], shape, "Pool", stride_w=1, stride_h=1, width=1, height=1)

    def graph(self, outputs=None):
        """The outputs are by default all that nothing reads."""
        read = {tensor for operator in self.operators for tensor in operator["inputs"]}
        outputs = outputs or [t for operator in self.operators for t in operator["outputs"] if t not in read]
        return {"tensors": self.tensors, "inputs": self.inputs, "outputs": outputs, "operators": self.operators}

    def to_bytes(self, outputs=None, more_graphs=()):
        graphs = [self.graph(outputs), *more_graphs]
        model = {"version": 3, "codes": self.codes, "buffers": self.buffers, "subgraphs": graphs}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.json").write_text(json.dumps(model))
            Path(folder, "schema.fbs").write_text(SCHEMA)
            subprocess.run(["flatc", "--binary", "--no-warnings", "schema.fbs", "model.json"], cwd=folder, check=True)
            return Path(folder, "model.bin").read_bytes()

    def save(self, path, outputs=None, more_graphs=()):
        Path(path).write_bytes(self.to_bytes(outputs, more_graphs))
        return path
