"""A host that has adopted a locale with a decimal comma gets the same figures and files as any other."""

import subprocess
import sys

import numpy as np
import pytest
from support.locales import decimal_comma
from support.oracle import node, run_model, save_model
from support.product import ROOT, load_result

HOST = """
import locale, sys
locale.setlocale(locale.LC_ALL, sys.argv[1])
assert locale.str(1.5) == sys.argv[2]
import layerscope
given = {"inputs": "../x.txt"}
layerscope.dump("../model.onnx", format="text", output="dumps", **given)
layerscope.diff("dumps/0/x.txt", "dumps/0/y.txt", output="diff.csv", right_scale=0.5)
result = layerscope.inspect(
    "../model.onnx", device_profile="../chip.yaml", calibration_method="percentile:99.5", timing=False,
    min_sqnr=10.5, junit="junit.xml", output="run", **given,
)
print(result)
timed = layerscope.inspect("../model.onnx", "run/quantized.onnx", **given)
assert all(time.time_us > 0 for time in timed.total_times) and timed.total_times
assert locale.str(1.5) == sys.argv[2]
"""


def test_a_host_with_a_decimal_comma(tmp_path):
    # ONNX defines some operators by a text with numbers in it, which the runtime parses.
    nodes = [node("HardSwish", "x", "a"), node("Gelu", "a", "b", approximate="tanh"), node("Mul", "b w", "y")]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [1, 1500]}, ["y"], {"w": np.float32(1.5)}, opset=20)
    x = np.linspace(-2.5, 2.5, 1500, dtype=np.float32)
    np.savetxt(tmp_path / "x.txt", x)
    (tmp_path / "chip.yaml").write_text("based_on: generic\naccelerator: {clock_mhz: 1200.5}\n")
    environment = decimal_comma(tmp_path / "locales") | {"PYTHONPATH": str(ROOT / "build" / "python")}

    def outcome(name, spelling):
        folder = tmp_path / name
        folder.mkdir()
        command = [sys.executable, "-c", HOST, name, spelling]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        return files | {"summary": done.stdout}

    plain, comma = outcome("C", "1.5"), outcome("comma", "1,5")
    wanted = run_model(model, [{"x": x[None]}])[0]["y"][0]
    assert np.loadtxt(tmp_path / "comma/dumps/0/y.txt") == pytest.approx(wanted, abs=1e-5)
    assert load_result(tmp_path / "comma/run")["gates"]
    assert comma.keys() == plain.keys()
    assert [name for name in plain if comma[name] != plain[name]] == []
