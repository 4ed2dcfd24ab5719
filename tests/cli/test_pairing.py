"""Pairing by structure: names, order and faults must not move it."""

import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from onnxruntime import quantization
from support import faults, oracle
from support.oracle import node
from support.product import inspect, layerscope, rows, shared

FIGURES_ONLY = ("--no-diagnose", "--no-timing")


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    """A transformer block: three sibling products, a spelled-out GELU and a residual."""
    folder = tmp_path_factory.mktemp("block")
    rng = np.random.default_rng(0)
    constants = {f"w{n}": rng.normal(0, 0.25, (16, 16)).astype(np.float32) for n in "qkvo"}
    constants |= {f"b{n}": rng.normal(0, 0.5, 16).astype(np.float32) for n in "qkvo"}
    constants |= {"root2": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5), "four": np.float32(4)}
    constants["gamma"] = np.ones(16, np.float32)
    nodes = [step for n in "qkv" for step in (node("MatMul", f"x w{n}", f"{n}0"), node("Add", f"{n}0 b{n}", n))]
    nodes += [
        node("Transpose", "k", "kt", perm=[0, 2, 1]),
        node("MatMul", "q kt", "logits"),
        node("Div", "logits four", "scaled"),
        node("Softmax", "scaled", "attention"),
        node("MatMul", "attention v", "mixed"),
        node("Div", "mixed root2", "g1"),
        node("Erf", "g1", "g2"),
        node("Add", "g2 one", "g3"),
        node("Mul", "mixed g3", "g4"),
        node("Mul", "g4 half", "gelu"),
        node("MatMul", "gelu wo", "o0"),
        node("Add", "o0 bo", "o"),
        node("Add", "o x", "sum"),
        node("LayerNormalization", "sum gamma", "y"),
    ]
    reference = oracle.save_model(folder / "float.onnx", nodes, {"x": [1, 16, 16]}, ["y"], constants)
    samples = [{"x": rng.normal(0, 1, (1, 16, 16)).astype(np.float32)} for _ in range(4)]
    target = oracle.quantize_static(reference, folder / "int8.onnx", samples)
    return reference, target, oracle.save_samples(folder / "inputs", samples)


def scramble(model, seed):
    """Gives every name a meaningless one and shuffles the nodes. Returns the new name of each tensor."""
    rng, graph = np.random.default_rng(seed), model.graph
    names = sorted({name for n in graph.node for name in [*n.input, *n.output]})
    new = {name: f"t{number}" for name, number in zip(names, rng.permutation(len(names)))} | {"": ""}
    nodes = [onnx.NodeProto.FromString(graph.node[i].SerializeToString()) for i in rng.permutation(len(graph.node))]
    for number, n in enumerate(nodes):
        n.name, n.input[:], n.output[:] = f"n{number}", [new[i] for i in n.input], [new[o] for o in n.output]
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    for value in [*graph.input, *graph.output, *graph.initializer]:
        value.name = new.get(value.name, value.name)
    return new


def partners(result):
    return {row["name"]: row["target"] for row in result["tensors"]}


@pytest.mark.parametrize("broken", [None, "wq_quantized", "wk_quantized", "wv_quantized"])
def test_renaming_and_a_broken_layer_change_no_pair(block, broken, tmp_path):
    reference, target, inputs = block
    healthy = partners(inspect(tmp_path / "a", reference, target, "--input", inputs, *FIGURES_ONLY))
    assert healthy["q0"] == "q0_DequantizeLinear_Output"
    for seed in range(3):
        model = onnx.load(target)
        for constant in model.graph.initializer:
            if constant.name == broken:
                constant.CopyFrom(numpy_helper.from_array(np.roll(numpy_helper.to_array(constant), 1, 0), broken))
        new = scramble(model, seed)
        onnx.save(model, tmp_path / "scrambled.onnx")
        result = inspect(tmp_path / "b", reference, tmp_path / "scrambled.onnx", "--input", inputs, *FIGURES_ONLY)
        assert partners(result) == {name: new[partner] for name, partner in healthy.items()}


def optimise(source, destination, level):
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(destination)
    ort.InferenceSession(source, options)
    return destination


def assert_only_float_noise(result):
    assert result["coverage"]["unpaired"] == 0, [r["name"] for r in result["tensors"] if r["status"] == "unpaired"]
    for row in result["tensors"] + result["weights"]:
        assert row["status"] != "compared" or row["sqnr_db"] > 90, (row["name"], row["target"], row["sqnr_db"])
    assert not result["findings"]


def test_an_optimised_float_model_with_fused_operators(block, tmp_path):
    reference, _, inputs = block
    model = onnx.load(optimise(reference, tmp_path / "fused.onnx", ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED))
    assert "Gelu" in {n.op_type for n in model.graph.node}
    scramble(model, 0)
    onnx.save(model, tmp_path / "fused.onnx")
    result = inspect(tmp_path / "out", reference, tmp_path / "fused.onnx", "--input", inputs)
    assert_only_float_noise(result)
    assert rows(result)["g2"]["status"] == "fused"
    assert rows(result)["gelu"]["target"]


@pytest.mark.parametrize(
    "model", ["ppocr_cls/ch_ppocr_mobile_v2.0_cls_infer", "mlperf_resnet8/pretrainedResnet", "mnist/mnist-12"]
)
def test_trained_models_against_their_optimised_selves(model, tmp_path):
    reference = shared(f"data/models/{model}.onnx")
    target = optimise(reference, tmp_path / "fused.onnx", ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
    result = inspect(
        tmp_path / "out", reference, target, "--input", reference.parent / "inputs", "--limit", 2, "--no-timing"
    )
    assert_only_float_noise(result)


def test_dynamically_quantized_convolutions_pair_after_their_bias(tmp_path):
    reference = shared("data/models/mlperf_resnet8/pretrainedResnet.onnx")
    quantization.quantize_dynamic(reference, tmp_path / "dynamic.onnx", weight_type=quantization.QuantType.QUInt8)
    result = inspect(
        tmp_path / "out", reference, tmp_path / "dynamic.onnx", "--input", reference.parent / "inputs", "--limit", 4
    )
    assert all(row["target"] == row["name"] for row in result["tensors"] if row["op"] == "Conv")
    assert result["coverage"]["share"] == 1
    assert min(row["sqnr_db"] for row in result["weights"]) > 25
    assert "mismatch" not in {finding["cause"] for finding in result["findings"]}


def test_a_channels_last_target_is_fed_and_read_in_its_own_layout(tmp_path):
    weights = {"w": np.random.default_rng(0).normal(0, 1, (4, 3, 1, 1)).astype(np.float32)}
    plain = [node("Conv", "x w", "c"), node("Tanh", "c", "y")]
    wrapped = [
        node("Transpose", "in", "a", perm=[0, 3, 1, 2]),
        node("Conv", "a w", "b"),
        node("Transpose", "b", "d", perm=[0, 2, 3, 1]),
        node("Tanh", "d", "out"),
    ]
    reference = oracle.save_model(tmp_path / "a.onnx", plain, {"x": [1, 3, 4, 4]}, ["y"], weights)
    target = oracle.save_model(tmp_path / "b.onnx", wrapped, {"in": [1, 4, 4, 3]}, ["out"], weights)
    result = inspect(tmp_path / "out", reference, target, "--random", 2)
    assert result["outputs"][0]["status"] == "identical"
    assert result["outputs"][0]["permutation"] == [0, 3, 1, 2]
    assert any("transposed" in note for note in result["notes"])


MAPS = {
    "plain": b"q,k_DequantizeLinear_Output\nv,-\n",
    "spreadsheet": "My pairs;\r\nReference;Target\r\n\r\nq;k_DequantizeLinear_Output\r\nv;-\r\n".encode("utf-16"),
    "typed": b"# a comment\nq -> k_DequantizeLinear_Output\nv  -\n",
    "other_columns": b"note,Target,Reference\nchecked,k_DequantizeLinear_Output,q\n,-,v\n",
    "fenced": b"```\nq,k_DequantizeLinear_Output\nv,-\n```\n",
    "json_with_a_dash": json.dumps({"q": "k_DequantizeLinear_Output", "v": "-"}).encode(),
    "json": json.dumps({"q": "k_DequantizeLinear_Output", "v": None}).encode(),
}


@pytest.mark.parametrize("form", MAPS)
def test_a_map_overrides_the_pairing(block, form, tmp_path):
    reference, target, inputs = block
    (tmp_path / "map").write_bytes(MAPS[form])
    tensors = rows(inspect(tmp_path, reference, target, "--input", inputs, "--map", tmp_path / "map", *FIGURES_ONLY))
    assert (tensors["q"]["target"], tensors["q"]["paired_by"]) == ("k_DequantizeLinear_Output", "user")
    assert tensors["q"]["sqnr_db"] < 3
    assert tensors["v"]["status"] == "unpaired"


@pytest.mark.parametrize(("text", "message"), [("q,nothing\n", "'nothing'"), ("q,q\ntypo,k\n", "line 2")])
def test_a_wrong_map_is_refused(block, text, message, tmp_path):
    reference, target, inputs = block
    (tmp_path / "map").write_text(text)
    done = layerscope(
        "inspect", reference, target, "--input", inputs, "--map", tmp_path / "map", "-o", tmp_path, status=2
    )
    assert message in done.stderr


def test_patterns_choose_tensors_but_keep_the_outputs(block, tmp_path):
    reference, target, inputs = block
    result = inspect(tmp_path, reference, target, "--input", inputs, "--include", "g*", "--exclude", "g2")
    assert {row["name"] for row in result["tensors"] if row["target"]} == {"g1", "g3", "g4", "gelu", "y"}
    assert "--exclude" in rows(result)["g2"]["reason"]


def test_an_unrelated_model_is_an_error(tmp_path):
    reference = oracle.save_model(tmp_path / "a.onnx", [node("Tanh", "x", "y")], {"x": [1, 8]}, ["y"])
    target = oracle.save_model(tmp_path / "b.onnx", [node("ReduceMax", "x", "z")], {"x": [1, 8]}, ["z"])
    done = layerscope("inspect", reference, target, "--random", 2, "-o", tmp_path / "out", status=2)
    assert "could be paired" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_replaced_activation_is_paired_with_its_replacement(tmp_path):
    weights = {"w": np.random.default_rng(0).normal(0, 1, (8, 8)).astype(np.float32)}

    def model(activation, names):
        a, b, c = names
        nodes = [node("MatMul", ["x", "w"], [a]), node(activation, [a], [b]), node("MatMul", [b, "w"], [c])]
        return oracle.save_model(tmp_path / f"{activation}.onnx", nodes, {"x": [16, 8]}, [c], weights)

    result = inspect(tmp_path / "out", model("Relu", "abc"), model("Sigmoid", "pqr"), "--random", 4)
    assert partners(result) == {"a": "p", "b": "q", "c": "r"}
    assert (result["findings"][0]["tensor"], result["findings"][0]["cause"]) == ("b", "mismatch")


def test_stages_with_one_file_name_are_told_apart(block, tmp_path):
    for folder, source in (("float", block[0]), ("optimised", block[0]), ("int8", block[1])):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "model.onnx").write_bytes(source.read_bytes())
    stages = ["optimised/model.onnx", "int8/model.onnx"]
    result = inspect(tmp_path / "out", "float/model.onnx", *stages, "--input", block[2], *FIGURES_ONLY, cwd=tmp_path)
    assert [stage["name"] for stage in result["stages"]] == stages


def test_a_relu_that_became_a_requantization_on_one_branch(tmp_path):
    constants = faults.conv_constants(1, "a", 3, 8) | faults.conv_constants(2, "b", 8, 8)
    nodes = [faults.conv("x", "a"), node("Relu", "a", "r"), faults.conv("r", "b"), node("Add", "a b", "y")]
    net = faults.Net(tmp_path, nodes, [{"x": faults.normal(seed, 1, 3, 8, 8)} for seed in range(4)], ["y"], constants)
    without_relu = [node("Identity", "a", "r") if step.op_type == "Relu" else step for step in nodes]
    twin = net.quantized(net.calibrate(), nodes=without_relu)
    result = net.inspect(twin)
    stored = [run["a"] for run in oracle.run_model(twin, net.samples, every_tensor=True)]
    assert rows(result)["a"]["sqnr_db"] == pytest.approx(oracle.sqnr_db([v["a"] for v in net.values], stored))
    assert {f["cause"] for f in result["findings"]} <= {"resolution", "accumulation"}


def test_the_scales_of_a_resize_are_no_weights(tmp_path):
    first, last = {"scales": np.float32([1, 1, 2, 2])}, {"scales": np.float32([1, 2, 2, 1])}
    nodes = [node("Resize", ["x", "", "scales"], "y")]
    net = faults.Net(tmp_path, nodes, [{"x": faults.normal(0, 1, 3, 4, 4)}], ["y"], first)
    nodes = [
        node("Transpose", "x", "t", perm=[0, 2, 3, 1]),
        node("Resize", ["t", "", "scales"], "r"),
        node("Transpose", "r", "y", perm=[0, 3, 1, 2]),
    ]
    result = net.inspect(oracle.save_model(tmp_path / "nhwc.onnx", nodes, net.inputs, ["y"], last))
    assert rows(result)["y"]["status"] == "identical"
    assert result["weights"] == []
