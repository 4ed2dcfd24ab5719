"""The targets that ship with the package, on the real runtimes."""

import json
import os
import subprocess
import sys
import textwrap

import pytest
from support.product import ROOT, load_result, rows, shared

ALARMS = {"mismatch", "overflow", "input"}
# CI=true turns OpenVINO's telemetry off.
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "build" / "python"), "CI": "true"}


def inspect_with(requirement, script, folder, samples=4):
    """Runs a script that sets `model`, `target` and `inputs`, in an environment with the runtime."""
    from bench.common import peer_python

    ending = f"\nlayerscope.inspect(model, target, inputs=inputs, limit={samples}, output='out')"
    command = [peer_python(requirement, [requirement]), "-c", "import layerscope\n" + textwrap.dedent(script) + ending]
    subprocess.run(command, cwd=folder, env=ENVIRONMENT, check=True)
    return load_result(folder / "out")


def inspect_case(requirement, target, case, folder):
    facts = json.loads((case / "case.json").read_text())
    zoo = shared(f"data/zoo/{facts['model']}")
    return facts, inspect_with(
        requirement, f"model, inputs, target = '{zoo}/float.onnx', '{zoo}/inputs', {target}", folder, facts["samples"]
    )


def causes(result):
    return {finding["cause"] for finding in result["findings"]}


def test_no_runtime_is_imported_before_its_use():
    script = "import sys, layerscope; sys.exit(bool({'torch', 'openvino', 'ai_edge_litert'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, check=True)


@pytest.mark.optional
@pytest.mark.parametrize("name", ["unet-int8", "unet-direct-int8"])
def test_litert(name, tmp_path):
    case = shared(f"data/corpus/litert/{name}")
    facts, result = inspect_case("ai-edge-litert", f"layerscope.LiteRT('{case}/model.tflite')", case, tmp_path)
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(facts["output_sqnr_db"]["classes"], abs=0.05)
    assert result["outputs"][0]["encoding"]["dtype"] == "int8"
    assert result["total_times"][0]["time_us"] > 0
    if facts["healthy"]:
        assert not causes(result) & ALARMS
    else:
        assert (result["findings"][0]["cause"], result["findings"][0]["tensor"]) == (
            "mismatch",
            facts["fault"]["tensor"],
        )


@pytest.mark.optional
def test_openvino(tmp_path):
    case = shared("data/corpus/openvino/mobile-int8")
    target = f"layerscope.OpenVINO('{case}/model.xml', config={{'INFERENCE_PRECISION_HINT': 'f32'}})"
    facts, result = inspect_case("openvino", target, case, tmp_path)
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(facts["output_sqnr_db"]["logits"], abs=0.5)
    assert sum(row["encoding"] is not None for row in result["tensors"]) > 10
    timed = {node for layer in result["layers"] if layer["times"] for node in layer["nodes"]}
    assert {row["node"] for row in result["tensors"] if row["op"] == "Conv"} <= timed


NETWORK = """
    import torch
    from torch import nn
    from torch.ao import quantization

    torch.manual_seed(0)
    layers = [part for width in (3, 8, 8) for part in (nn.Conv2d(width, 8, 3, padding=1), nn.ReLU(inplace=True))]
    target = nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub()).eval()
    model, inputs = "float.onnx", torch.randn(4, 1, 3, 12, 10)
    torch.onnx.export(target, inputs[0], model, dynamo=False)
"""


@pytest.mark.optional
@pytest.mark.parametrize("wrap", ["target", "torch.fx.symbolic_trace(target)"])
def test_pytorch_with_a_wrong_layer(wrap, tmp_path):
    script = f"""{NETWORK}
    target[3].padding_mode = "reflect"
    target = layerscope.PyTorch({wrap})
    """
    result = inspect_with("torch", script, tmp_path)
    assert (
        rows(result)["/1/Conv_output_0"]["status"] == "identical" or rows(result)["/1/Conv_output_0"]["sqnr_db"] > 100
    )
    assert (result["findings"][0]["cause"], result["findings"][0]["tensor"]) == ("mismatch", "/3/Conv_output_0")
    assert any(layer["nodes"] == ["/3/Conv"] and layer["times"][0]["time_us"] > 0 for layer in result["layers"])


@pytest.mark.optional
@pytest.mark.parametrize("finish", ["target", "quantization.convert(target.eval())"])
def test_pytorch_quantized(finish, tmp_path):
    script = f"""{NETWORK}
    quantization.fuse_modules(target, [["1", "2"], ["3", "4"], ["5", "6"]], inplace=True)
    target.qconfig = quantization.get_default_qat_qconfig("qnnpack")
    target = quantization.prepare_qat(target.train())
    target(inputs[:, 0])
    target[3].activation_post_process.activation_post_process.max_val /= 4
    target[3].activation_post_process.scale /= 4
    torch.backends.quantized.engine = "qnnpack"
    target = layerscope.PyTorch({finish})
    """
    result = inspect_with("torch", script, tmp_path)
    assert rows(result)["/2/Relu_output_0"]["encoding"]["dtype"] == "uint8"
    assert (result["findings"][0]["cause"], result["findings"][0]["tensor"]) == ("clipping", "/4/Relu_output_0")


@pytest.mark.optional
def test_pytorch_exported_with_a_rounding_and_two_inputs(tmp_path):
    script = """
    import torch
    import torch.ao.quantization.fx._decomposed

    class Network(torch.nn.Linear):
        rounds = False

        def forward(self, z, a):
            h, ops = torch.relu(z + 2 * a), torch.ops.quantized_decomposed
            encoding = (0.005, -128, -128, 127, torch.int8)
            if self.rounds:
                h = ops.dequantize_per_tensor.default(ops.quantize_per_tensor.default(h, *encoding), *encoding)
            return super().forward(h)

    torch.manual_seed(0)
    network, model = Network(64, 64), "float.onnx"
    inputs = [{"z": torch.randn(5, 64), "a": torch.randn(5, 64)} for _ in range(4)]
    torch.onnx.export(network, tuple(inputs[0].values()), model, dynamo=False, input_names=["z", "a"])
    network.rounds = True
    target = layerscope.PyTorch(torch.export.export(network, tuple(inputs[0].values())).module())
    """
    finding = inspect_with("torch", script, tmp_path)["findings"][0]
    assert (finding["cause"], finding["tensor"]) == ("clipping", "/Relu_output_0")
