"""A stand-in Qualcomm device behind adb or ssh, and a small network for it. Import the fixtures to use them."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from stand_ins.qualcomm.converter import convert

from support import oracle
from support.product import BINARY, ROOT, layerscope, load_result
from support.sshd import Sshd, write_script

STAND_INS = ROOT / "tests" / "stand_ins" / "qualcomm"
SERIAL = "1a2b3c4d"
FIRST = "/model.0/conv/Conv_output_0"


def save_network(path, channels=3, size=8):
    """Names with slashes, two of which clean to the same text; tensors with C = H = W; a Relu that gets fused."""
    random = np.random.default_rng(0)
    shapes = {"w0": (8, channels, 3, 3), "w1": (8, 8, 3, 3), "w2": (8, 8, 3, 3), "w3": (4, 8, 1, 1)}
    weights = {n: (random.normal(size=s) / np.sqrt(np.prod(s[1:]))).astype(np.float32) for n, s in shapes.items()}
    weights["w0"] = (weights["w0"] - weights["w0"].mean(axis=(1, 2, 3), keepdims=True)) / 64
    nodes = [
        oracle.node("Conv", ["images", "w0"], [FIRST], name="/model.0/conv/Conv", pads=[1] * 4),
        oracle.node("Conv", [FIRST, "w1"], ["/a/raw"], name="/a/Conv", pads=[1] * 4),
        oracle.node("Relu", "/a/raw", "/a/b", name="/a/Relu"),
        oracle.node("Conv", "/a/b w2", "/a.b", name="/a.Conv", pads=[1] * 4),
        oracle.node("Add", [FIRST, "/a.b"], ["onnx::Conv_9"], name="Add_4"),
        oracle.node("Conv", "onnx::Conv_9 w3", "output0", name="head"),
    ]
    return oracle.save_model(path, nodes, {"images": [1, channels, size, size]}, ["output0"], weights)


def build_models(folder, channels=3, size=8, **quantization):
    random = np.random.default_rng(1)
    samples = [{"images": random.uniform(0, 255, (1, channels, size, size)).astype(np.float32)} for _ in range(12)]
    reference = save_network(folder / "model.onnx", channels, size)
    qdq = oracle.quantize_static(reference, folder / "qdq.onnx", samples, **quantization)
    inputs = oracle.save_samples(folder / "inputs", samples)
    dlc = convert(reference, qdq, folder / "model.dlc")
    return SimpleNamespace(reference=reference, qdq=qdq, dlc=dlc, samples=samples, inputs=inputs)


def with_scaled_step(models, tensor, factor, path):
    """A DLC in which one tensor's quantization step is wrong."""
    model = onnx.load(models.qdq)
    (scale,) = (t for t in model.graph.initializer if t.name == f"{tensor}_scale")
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * np.float32(factor), scale.name))
    onnx.save(model, path.with_suffix(".onnx"))
    return convert(models.reference, path.with_suffix(".onnx"), path)


def device_values(models, samples):
    """What the stand-in computes, by the reference's names and in its layout."""
    suffix = "_DequantizeLinear_Output"
    return [
        {**values, **{name.removesuffix(suffix): value for name, value in values.items() if name.endswith(suffix)}}
        for values in oracle.run_model(models.qdq, samples, every_tensor=True)
    ]


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return build_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def tool_server():
    with tempfile.TemporaryDirectory() as folder:  # Short, as a socket's path must be.
        address = f"{folder}/socket"
        command = [sys.executable, STAND_INS / "server.py", "serve", address]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"}
        ) as server:
            assert server.stdout.readline() == b"ready\n"
            yield address
            server.terminate()


class Board:
    """The SDK's tools and adb on PATH, and a folder that stands for the device's disk."""

    def __init__(self, folder, tool_server):
        self.folder, self.programs, self.disk = folder, folder / "bin", folder / "disk"
        self.programs.mkdir(parents=True)
        self.disk.mkdir()
        (self.disk / "keep").write_text("not ours")
        client = shlex.join([sys.executable, "-SI", str(STAND_INS / "server.py"), tool_server])
        for tool in "snpe-net-run", "snpe-dlc-info", "snpe-diagview":
            write_script(self.programs / tool, f'exec {client} {tool} "$@"')
        shutil.copy(STAND_INS / "adb", self.programs)
        self.environment = {"PATH": f"{self.programs}:{os.environ['PATH']}", "STAND_IN": str(folder)}
        self.sshd = None
        self.attach(SERIAL)
        self.misbehave()

    def attach(self, *serials, state="device"):
        (self.folder / "adb_devices").write_text("".join(f"{serial}\t{state}\n" for serial in serials))

    def misbehave(self, **quirks):
        (self.folder / "quirks.json").write_text(json.dumps(quirks))

    def address(self, transport):
        if transport == "old adb":
            (self.folder / "adb_old").touch()
            return f"adb:{SERIAL}"
        if not transport.startswith("ssh"):
            return transport
        self.sshd = self.sshd or Sshd(self.folder / "ssh", self.programs, self.environment, sftp=transport == "ssh")
        return f"ssh:{self.sshd.address}"

    def log(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def is_clean(self):
        return [path.name for path in self.disk.iterdir()] == ["keep"]

    def options(self):
        return {"env": {**os.environ, **self.environment}, "cwd": self.folder}

    def run(self, *arguments, status=0):
        return layerscope(*arguments, "--device-folder", self.disk, status=status, **self.options())

    def inspect_arguments(self, models, transport, dlc=None):
        target = [models.reference, dlc or models.dlc, "--device", self.address(transport)]
        return ["inspect", *target, "--input", models.inputs, "-o", self.folder / "out"]

    def inspect(self, models, transport, *arguments, dlc=None, status=0):
        self.done = self.run(*self.inspect_arguments(models, transport, dlc), *arguments, status=status)
        return load_result(self.folder / "out") if (self.folder / "out" / "result.json").exists() else None

    def start_until_hanging(self, models, transport, *arguments):
        """Returns layerscope's process, and the id of the runner that hangs on the device."""
        command = [BINARY, *self.inspect_arguments(models, transport), "--device-folder", self.disk, *arguments]
        process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **self.options()
        )
        marker = self.folder / "hanging"
        wait_until(lambda: process.poll() is not None or (marker.exists() and marker.read_text()))
        assert process.poll() is None, process.stderr.read()
        return process, int(marker.read_text())


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture
def board(tmp_path, tool_server):
    device = Board(tmp_path / "board", tool_server)
    yield device
    if device.sshd:
        device.sshd.stop()
