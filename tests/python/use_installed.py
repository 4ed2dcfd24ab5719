"""Uses an installed layerscope beside the onnx and onnxruntime wheels: use_installed.py first|last MNIST_FOLDER."""

import ctypes
import importlib
import subprocess
import sys
from pathlib import Path

order, mnist = sys.argv[1], Path(sys.argv[2])
if order == "last":
    # As PyTorch and TensorFlow do, which puts the system's older library ahead of any other.
    ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
names = ["layerscope", "onnxruntime", "onnx", "numpy"]
modules = {name: importlib.import_module(name) for name in (names if order == "first" else reversed(names))}
layerscope, onnxruntime, onnx, np = map(modules.get, names)

loaded = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "libonnxruntime-" in line}
assert loaded and all(Path(path).is_relative_to(sys.prefix) for path in loaded), loaded

if mnist.is_dir():
    reference, targets, inputs = mnist / "mnist-12.onnx", [mnist / "mnist-12-int8.onnx"], mnist / "inputs"
else:
    reference, targets, inputs = Path("tiny.onnx"), [], Path("inputs")
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[4, 4] x) => (float[4, 4] y) { y = MatMul(x, x) }'
    onnx.save(importlib.import_module("onnx.parser").parse_model(text), reference)
    inputs.mkdir(exist_ok=True)
    np.savez(inputs / "0.npz", x=np.random.default_rng(0).random((4, 4), np.float32))
samples = [dict(np.load(path)) for path in sorted(inputs.glob("*.npz"))]

session = onnxruntime.InferenceSession(str(reference))
from_python = layerscope.inspect(onnx.load(reference), *targets, inputs=iter(samples))
subprocess.check_output(["layerscope", "inspect", reference, *targets, "--input", inputs, "-o", "out"])
assert from_python.tensors == layerscope.load("out").tensors
assert not targets or round(from_python.outputs[0].sqnr_db, 1) == 38.9

# Both runtimes at work in one call, and an exception across the libraries.
output = session.get_outputs()[0].name
stock = layerscope.inspect(reference, lambda sample: {output: session.run(None, sample)[0]}, inputs=samples[:4])
assert stock.outputs[0].status == "identical" or stock.outputs[0].sqnr_db > 100
onnx.checker.check_model(reference, full_check=True)
try:
    layerscope.inspect(__file__, random=1)
    raise AssertionError("a Python script was taken for a model")
except layerscope.InputError:
    pass

np.save("a.npy", np.arange(4.0))
subprocess.check_output(["vec_diff", "a.npy", "a.npy", "--exact"])
assert Path(sys.prefix, "share/bash-completion/completions/layerscope").is_file()
print(
    f"Python {sys.version.split()[0]}, imported {order}: {from_python.outputs[0].sqnr_db:.1f} dB from Python and shell"
)
