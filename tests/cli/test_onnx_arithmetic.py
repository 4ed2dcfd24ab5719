"""Narrow types, old opsets and odd operators keep the meaning that ONNX gives them."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.feeding import dumped
from support.oracle import node, run_model, save_model, save_samples, sqnr_db
from support.product import inspect, layerscope, rows

QUICK = ["--no-timing", "--threads", 1]
SMALL_FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def input_as_dumped(folder, dtype, path):
    model = save_model(folder / "m.onnx", [node("Relu", "u", "y")], {"x": (dtype, ["n"]), "u": [1]}, ["y"], opset=23)
    return dumped(folder, model, "--input", f"x={path}", "--input", "u=0")[0]["x"]


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_small_floats_are_read_and_rounded_as_in_ml_dtypes(tmp_path, name):
    dtype = getattr(ml_dtypes, name)
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    onnx.save_tensor(numpy_helper.from_array(codes), tmp_path / "x.pb")
    np.testing.assert_array_equal(input_as_dumped(tmp_path, dtype, tmp_path / "x.pb"), codes.astype(np.float32))

    values = np.unique(codes.astype(np.float32)[np.isfinite(codes.astype(np.float32))])
    ties = (values[1:] + values[:-1]) / 2
    real = np.concatenate([ties, ties * 1.001, ties * 0.999, values * 3])
    np.save(tmp_path / "x.npy", real[None])
    saturated = np.clip(real, values[0], values[-1]).astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(input_as_dumped(tmp_path, dtype, tmp_path / "x.npy"), saturated)


@pytest.mark.parametrize("name", ["int2", "uint2", "int4", "float8_e4m3fn"])
def test_narrow_weights_and_inputs_reach_the_runtime(tmp_path, name):
    dtype = getattr(ml_dtypes, name)
    codes = (np.random.default_rng(0).integers(0, 4, 5001) - 2 * name.startswith("int")).astype(np.int8)
    nodes = [node("DequantizeLinear", "x s", "a"), node("DequantizeLinear", "w s", "b"), node("Add", "a b", "y")]
    nodes.append(node("QuantizeLinear", "a s", "q", output_dtype=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))))
    constants = {"s": np.float32(0.5), "w": codes[::-1].astype(dtype)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (dtype, [5001])}, ["y", "q"], constants, opset=25)
    np.save(tmp_path / "x.npy", codes)
    [values] = dumped(tmp_path, model, "--input", tmp_path / "x.npy")
    np.testing.assert_array_equal(values["y"], (codes + codes[::-1]) / 2)
    np.testing.assert_array_equal(values["q"], codes)


def test_float16_is_quantized_by_rounding(tmp_path):
    x = normal(4, 256).astype(np.float16)
    nodes = [node("QuantizeLinear", "x s z", "q"), node("DequantizeLinear", "q s z", "y")]
    constants = {"s": np.float16(1 / 16), "z": np.int8(0)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (np.float16, [4, 256])}, ["y"], constants, opset=19)
    np.save(tmp_path / "x.npy", x)
    np.testing.assert_array_equal(dumped(tmp_path, model, "--input", tmp_path / "x.npy")[0]["y"], np.round(x * 16) / 16)


@pytest.mark.parametrize(("model_opset", "own_opset"), [(13, 11), (13, 13), (11, 11), (11, 13)])
def test_qlinear_softmax_follows_its_own_opset(tmp_path, model_opset, own_opset):
    softmax = node("QLinearSoftmax", "x s z t z", "y", domain="com.microsoft", axis=1, opset=own_opset)
    constants = {"s": np.float32(0.02), "t": np.float32(1 / 256), "z": np.uint8(0)}
    model = save_model(tmp_path / "m.onnx", [softmax], {"x": (np.uint8, [1, 3, 4])}, ["y"], constants, model_opset)
    samples = [{"x": np.random.default_rng(0).integers(0, 256, (1, 3, 4), np.uint8)}]
    [values] = dumped(tmp_path, model, "--input", save_samples(tmp_path / "in", samples))
    np.testing.assert_allclose(values["y"].astype(int), run_model(model, samples)[0]["y"], atol=1)


def test_qlinear_matmul_with_scales_for_each_matrix(tmp_path):
    rng = np.random.default_rng(0)
    constants = {"s": np.float32(0.1), "z": np.uint8(128), "w": rng.integers(0, 256, (3, 8, 5), np.uint8)}
    constants |= {"ws": np.abs(normal(3, 1, 5)) / 400, "wz": rng.integers(100, 150, (3, 1, 5), np.uint8)}
    product = node("QLinearMatMul", "x s z w ws wz s z", "y")
    model = save_model(tmp_path / "m.onnx", [product], {"x": (np.uint8, [3, 2, 8])}, ["y"], constants)
    samples = [{"x": rng.integers(0, 256, (3, 2, 8), np.uint8)}]
    [values] = dumped(tmp_path, model, "--input", save_samples(tmp_path / "in", samples))
    np.testing.assert_allclose(values["y"].astype(int), run_model(model, samples)[0]["y"], atol=1)


@pytest.mark.parametrize(
    ("opset", "middle", "scales"),
    [
        (7, node("Upsample", "c", "u", mode="linear", scales=[1.0, 1.0, 2.0, 2.0]), None),
        (9, node("Upsample", "c s", "u", mode="nearest"), [1, 1, 1.5, 2.5]),
        (10, node("Resize", "c s", "u", mode="linear"), [1, 1, 2, 2]),
        (10, node("Resize", "c s", "u"), [1, 1, 0.7, 0.6]),
        (10, node("Resize", "c s", "u"), [1, 1, 0.7, 1.5]),
        (11, node("Hardmax", "c", "u"), None),
        (11, node("LogSoftmax", "c", "u", axis=2), None),
    ],
)
def test_the_quantizer_keeps_what_old_operators_mean(tmp_path, opset, middle, scales):
    constants = {"k": normal(4, 4, 1, 1)} | ({"s": np.float32(scales)} if scales else {})
    nodes = [node("Conv", "x k", "c"), middle, node("Conv", "u k", "y")]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1, 4, 7, 7]}, ["y"], constants, opset)
    samples = [{"x": normal(1, 4, 7, 7, seed=1)}]
    inspect(tmp_path / "out", model, "--input", save_samples(tmp_path / "in", samples), "--bits", 16, *QUICK)
    runs = ([run["y"] for run in run_model(path, samples)] for path in (model, tmp_path / "out/quantized.onnx"))
    assert sqnr_db(*runs) > 60


def model_of_a_function(folder, body):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    nodes = [node("Layer", "x w", "h", domain="local"), node("Layer", "h w", "y", domain="local")]
    model = onnx.load(save_model(folder / "m.onnx", nodes, {"x": [1, 8]}, ["y"], {"w": normal(8, 8)}))
    model.functions.append(helper.make_function("local", "Layer", ["a", "b"], ["c"], body, opsets))
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def test_functions_are_quantized_and_examined(tmp_path):
    model = model_of_a_function(tmp_path, [node("MatMul", "a b", "t"), node("Tanh", "t", "c")])
    result = inspect(tmp_path / "out", model, "--random", 4, *QUICK)
    assert [row["op"] for row in result["tensors"]] == ["MatMul", "Tanh"] * 2
    assert 15 < rows(result)["y"]["sqnr_db"] < 50


def test_a_function_that_calls_itself_is_refused(tmp_path):
    model = model_of_a_function(tmp_path, [node("Layer", "a b", "c", domain="local")])
    assert "limit of 128" in layerscope("inspect", model, "--random", 1, "-o", tmp_path / "out", status=2).stderr


def test_a_sequence_as_output_is_compared(tmp_path):
    def splitter(name, gain):
        nodes = [node("Mul", "x g", "m"), node("SplitToSequence", "m", "y")]
        return save_model(tmp_path / name, nodes, {"x": [3, 8]}, ["y"], {"g": np.float32(gain)})

    result = inspect(tmp_path / "out", splitter("a.onnx", 1), splitter("b.onnx", 1.1), "--random", 2, *QUICK)
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(20, abs=0.01)


def test_renamed_and_reordered_inputs_are_told_apart(tmp_path):
    def adder(name, first, second, ids, batch, order):
        nodes = [node("Cast", [ids], "f", to=TensorProto.FLOAT), node("Mul", [first, "f"], "m")]
        nodes.append(node("Concat", ["m", second], "y", axis=1))
        inputs = [(first, [batch, 3]), (second, [batch, 5]), (ids, (np.int64, [batch, 3]))]
        return save_model(tmp_path / name, nodes, dict(inputs[::order]), ["y"])

    models = adder("a.onnx", "a", "b", "c", "batch", 1), adder("b.onnx", "p", "q", "r", 1, -1)
    assert inspect(tmp_path / "out", *models, "--random", 2, *QUICK)["outputs"][0]["status"] == "identical"
