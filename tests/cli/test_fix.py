"""`fix`: every figure is checked by running what it wrote in stock ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from support.fixing import Case, normal
from support.oracle import load_samples, node, run_model, save_model, sqnr_db
from support.product import layerscope, shared


@pytest.fixture
def case(tmp_path):
    nodes = [
        node("Conv", "x w1 b1", "c1", pads=[1] * 4),
        node("Relu", "c1", "r1"),
        node("MaxPool", "r1", "p1", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "p1 w2 b2", "c2", pads=[1] * 4),
        node("Relu", "c2", "r2"),
        node("Conv", "r2 w3 b3", "y"),
    ]
    constants = {"w1": normal(8, 3, 3, 3), "w2": normal(8, 8, 3, 3) / 8, "w3": normal(4, 8, 1, 1)}
    constants |= {"b1": normal(8), "b2": normal(8, seed=1), "b3": normal(4)}
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [1, 3, 16, 16]}, ["y"], constants, opset=13)
    return Case(tmp_path, model, [{"x": normal(1, 3, 16, 16, seed=seed)} for seed in range(8)])


def damage(path, node_names, slot, edit):
    """Gives the nodes an edited copy of their constant, and every inner tensor and node a meaningless name."""
    model = onnx.load(path)
    nodes = [n for n in model.graph.node if n.name in node_names]
    old = numpy_helper.to_array(next(t for t in model.graph.initializer if t.name == nodes[0].input[slot]))
    model.graph.initializer.append(numpy_helper.from_array(np.asarray(edit(old), old.dtype), "damaged"))
    for n in nodes:
        n.input[slot] = "damaged"
    names = {"x": "x", "y": "y"}
    for index, n in enumerate(model.graph.node):
        n.name = f"n{index}"
        for tensors in (n.input, n.output):
            tensors[:] = [names.setdefault(name, f"t{len(names)}") for name in tensors]
    for tensor in model.graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)
    del model.graph.value_info[:]
    onnx.save(model, path)
    return path


BOTH = ("r2_QuantizeLinear", "r2_DequantizeLinear")


@pytest.mark.parametrize(
    ("nodes", "slot", "edit", "kind", "tensor"),
    [
        (BOTH, 1, lambda scale: scale / 5, "range", "r2"),
        (BOTH, 1, lambda scale: scale * 20, "range", "r2"),
        (("r1_QuantizeLinear", "r1_DequantizeLinear"), 1, lambda scale: scale * 20, "range", "r1"),
        (BOTH[1:], 1, lambda scale: scale * 1.3, "scale", "r2"),
        (BOTH[1:], 2, lambda zero: zero + 9, "scale", "r2"),
        (("w2_DequantizeLinear",), 0, lambda codes: codes[::-1], "weights", "w2"),
    ],
)
def test_a_fault_is_repaired_for_free(case, nodes, slot, edit, kind, tensor):
    target = case.quantized(per_channel=True)
    healthy = case.decibels(target)
    repair = case.fix(damage(target, nodes, slot, edit), "--min-sqnr", healthy - 1)
    assert [(c["kind"], c["tensor"], c["cost"]) for c in repair["changes"]] == [(kind, tensor, 0)]
    assert case.decibels(target) < healthy - 6 and case.decibels(case.fixed) > healthy - 1
    held_out = [s for i, s in enumerate(case.samples) if i not in repair["search_samples"]]
    assert len(held_out) == 4 == case.result["samples"]
    assert repair["before"]["sqnr_db"] == pytest.approx(case.decibels(target, held_out), abs=0.01)
    assert repair["after"]["sqnr_db"] == pytest.approx(case.decibels(case.fixed, held_out), abs=0.01)


def test_a_harder_held_out_sample_raises_nothing_and_is_told(tmp_path):
    nodes = [node("MatMul", "x w", "h"), node("MatMul", "h v", "y")]
    constants = {"w": normal(16, 16) / 4, "v": normal(16, 16, seed=1) / 4}
    model = save_model(tmp_path / "two.onnx", nodes, {"x": [64, 16]}, ["y"], constants, opset=13)
    case = Case(tmp_path / "two", model, [{"x": normal(64, 16)}, {"x": normal(64, 16, seed=1) / 4}])
    target = case.quantized(per_channel=True)
    goal = case.decibels(target) - 1
    repair = case.fix(damage(target, ["h_DequantizeLinear"], 1, lambda scale: scale * 1.5), "--min-sqnr", goal)
    assert [change["kind"] for change in repair["changes"]] == ["scale"]
    assert repair["after"]["sqnr_db"] < goal - 6 < goal <= case.decibels(case.fixed)
    assert any("not on the 1 held out" in note for note in case.result["notes"])


def uneven_channels(folder):
    constants = {"w": normal(8, 16) * np.float32([[100]] + [[1]] * 7), "b": normal(8)}
    constants["b"][0] = -1e4  # The Relu hides the large channel, which still sets the weights' one scale.
    nodes = [node("Gemm", "x w b", "h", transB=1), node("Relu", "h", "y")]
    model = save_model(folder / "model.onnx", nodes, {"x": [32, 16]}, ["y"], constants)
    return Case(folder, model, [{"x": normal(32, 16, seed=seed)} for seed in range(6)])


def test_per_channel_weights_come_before_more_bits_where_the_device_has_them(tmp_path):
    case = uneven_channels(tmp_path)
    target = case.quantized()
    assert [change["kind"] for change in case.fix(target, "--min-sqnr", 30)["changes"]] == ["per_channel"]
    assert case.decibels(case.fixed) > 30
    assert len(json.loads(case.export("qualcomm_overrides.json"))["param_encodings"]["w"]) == 8
    assert 'per_channel: "w"' in case.export("tidl_options.yaml")

    (tmp_path / "device.yaml").write_text("based_on: generic\nquantization: {weight_scales: [per-tensor]}")
    repair = case.fix(target, "--min-sqnr", 30, "--device-profile", tmp_path / "device.yaml")
    assert {change["kind"] for change in repair["changes"]} == {"16_bits"}


def test_bias_correction(tmp_path):
    samples = [{"x": 10 + normal(64, 64, seed=seed) / 4} for seed in range(4)]
    weights = normal(8, 64) - normal(8, 64).mean(1, keepdims=True)
    nodes = [node("Gemm", "x w b", "y", transB=1)]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [64, 64]}, ["y"], {"w": weights, "b": normal(8)})
    case = Case(tmp_path, model, samples)
    target = case.quantized(per_channel=True)
    repair = case.fix(target, "--min-sqnr", case.decibels(target) + 5)
    assert [change["kind"] for change in repair["changes"]] == ["bias_correction"]
    assert case.decibels(case.fixed) > case.decibels(target) + 5


def outlier_channel(folder):
    """One channel of `h` is a hundred times the others, and all matter alike. No gain passes the Reshape behind it."""
    gains = np.float32([100] + [1] * 15)
    constants = {"a": normal(16, 16) / 4, "b": np.diag(gains), "c": normal(16, 16, seed=1) / 4}
    constants |= {"gains": np.tile(gains, 64), "flat": np.int64([-1]), "rows": np.int64([64, 16])}
    nodes = [node("MatMul", "x a", "g"), node("MatMul", "g b", "h"), node("Reshape", "h flat", "line")]
    nodes += [node("Div", "line gains", "even"), node("Reshape", "even rows", "k"), node("MatMul", "k c", "y")]
    model = save_model(folder / "model.onnx", nodes, {"x": [64, 16]}, ["y"], constants, opset=13)
    return Case(folder, model, [{"x": normal(64, 16, seed=seed)} for seed in range(8)])


def test_only_the_layer_that_needs_it_gets_16_bits(tmp_path):
    case = outlier_channel(tmp_path)
    repair = case.fix("--min-sqnr", 25)
    assert [(c["kind"], c["tensor"], c["node"]) for c in repair["changes"]] == [("16_bits", "h", "MatMul_h")]
    assert (
        repair["changes"][0]["cost"] == pytest.approx(repair["after"]["cost"] - 100) and repair["after"]["cost"] > 100
    )
    assert case.result["run"]["simulated"] and case.decibels(case.fixed) > 25
    onnx.checker.check_model(case.fixed, full_check=True)
    assert {n.domain for n in onnx.load(case.fixed).graph.node} == {""}

    (entry,) = json.loads(case.export("qualcomm_overrides.json"))["activation_encodings"]["h"]
    assert entry["bitwidth"] == 16 and entry["min"] == pytest.approx(entry["offset"] * entry["scale"])
    assert entry["max"] == pytest.approx((entry["offset"] + 65535) * entry["scale"])
    assert 'advanced_options:output_feature_16bit_names_list: "h"' in case.export("tidl_options.yaml")
    assert '"Div_even": {"InputType0": "int16"}' in case.export("horizon_node_info.yaml")
    assert "simulation" in case.export("tidl_options.yaml") and "simulation" in case.done.stdout


def test_errors_are_followed_through_sequences_and_branches(tmp_path):
    """The sensitive tensor reaches the output only inside a sequence that spans many nodes, and an If that reads it."""
    gains = np.float32([100] + [1] * 15)
    constants = {f"w{i}": np.linalg.qr(normal(16, 16, seed=i))[0] for i in range(12)}
    constants |= {"b": np.diag(gains), "gains": gains, "first": np.int64(0)}
    result = onnx.helper.make_tensor_value_info("taken", onnx.TensorProto.FLOAT, [64, 16])
    body = onnx.helper.make_graph([node("SequenceAt", "list first", "taken")], "body", [], [result])
    nodes = [node("MatMul", "x b", "h"), node("Neg", "h", "minus"), node("Div", "minus gains", "k")]
    nodes += [node("SequenceConstruct", "k", "list")]
    nodes += [node("MatMul", f"{f't{i}' if i else 'x'} w{i}", f"t{i + 1}") for i in range(12)]
    nodes += [node("Mul", "t12 t12", "square"), node("ReduceMin", "square", "least", keepdims=0)]
    nodes += [node("GreaterOrEqual", "least least", "always")]
    nodes += [node("If", "always", "late", then_branch=body, else_branch=body), node("Add", "late t12", "y")]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [64, 16]}, ["y"], constants, opset=16)
    case = Case(tmp_path, model, [{"x": normal(64, 16, seed=seed)} for seed in range(4)])
    repair = case.fix("--min-sqnr", 22)
    assert [(change["kind"], change["tensor"]) for change in repair["changes"]] == [("16_bits", "h")]
    assert case.decibels(case.fixed) > 22


def test_a_device_without_16_bits_falls_back_to_float(tmp_path):
    case = outlier_channel(tmp_path)
    (tmp_path / "device.yaml").write_text("based_on: generic\naccelerator: {macs_per_cycle: {int16: null}}")
    repair = case.fix("--min-sqnr", 25, "--device-profile", tmp_path / "device.yaml")
    assert [(change["kind"], change["tensor"]) for change in repair["changes"]] == [("float", "h")]
    assert case.decibels(case.fixed) > 25
    assert 'deny_list:layer_name: "MatMul_h"' in case.export("tidl_options.yaml")
    assert '"MatMul_h": {"ON": "CPU"}' in case.export("horizon_node_info.yaml")
    assert "--max-bits" in case.fix("--min-sqnr", 25, "--max-bits", 8, status=1)["verdict"]


@pytest.mark.parametrize(("goal", "status", "reached"), [(55, 0, 55), (200, 1, 85)])
def test_a_removed_relu_survives_wider_precisions(case, goal, status, reached):
    target = case.quantized(per_channel=True)
    assert "Relu" not in {n.op_type for n in onnx.load(target).graph.node}
    repair = case.fix(target, "--min-sqnr", goal, status=status)
    assert ("float" in {change["kind"] for change in repair["changes"]}) == (goal == 200)
    assert case.decibels(case.fixed) > reached
    ort.InferenceSession(case.fixed).run(None, case.samples[0])


def test_the_budget_ends_a_hopeless_search(tmp_path):
    nodes = [node("MatMul", f"t{i} w{i}", f"t{i + 1}") for i in range(64)]
    constants = {f"w{i}": np.linalg.qr(normal(8, 8, seed=i))[0] for i in range(64)}
    model = save_model(tmp_path / "model.onnx", nodes, {"t0": [4, 8]}, ["t64"], constants)
    case = Case(tmp_path, model, [{"t0": normal(4, 8, seed=seed)} for seed in range(4)])
    repair = case.fix("--min-sqnr", 200, "--budget", 10, status=1)
    assert repair["evaluations"] == 10 and repair["budget_spent"] and not repair["goal_met"]
    assert "of 10" in case.done.stderr and "goal was missed" in case.done.stdout
    assert case.decibels(case.fixed) > repair["before"]["sqnr_db"] + 3


def test_a_met_goal_changes_nothing(case):
    target = case.quantized()
    assert case.fix(target, "--min-sqnr", 10)["changes"] == []
    assert case.decibels(case.fixed) == case.decibels(target)


def test_agreement_as_the_goal(tmp_path):
    case = outlier_channel(tmp_path)
    repair = case.fix("--min-agreement", 0.9)
    held_out = [s for i, s in enumerate(case.samples) if i not in repair["search_samples"]]
    ours, theirs = ([s["y"].argmax(1) for s in run_model(model, held_out)] for model in (case.model, case.fixed))
    assert repair["before"]["agreement"] < 0.8
    assert 0.9 <= repair["after"]["agreement"] == np.mean(np.equal(ours, theirs))
    ours, theirs = ([s["y"].argmax(1) for s in run_model(model, case.samples)] for model in (case.model, case.fixed))
    assert np.mean(np.equal(ours, theirs)) >= 0.9


def test_precision_does_not_help_wrong_inputs(tmp_path):
    folder = shared("data/models/mnist")
    case = Case(tmp_path, folder / "mnist-12.onnx", load_samples(folder / "inputs_unit_range")[:12])
    repair = case.fix(folder / "mnist-12-int8.onnx", "--min-sqnr", 30, status=1)
    assert repair["changes"] == [] and "precision will not help" in repair["verdict"]


def test_precision_does_not_help_a_wrong_operator(case):
    target = case.quantized()
    model = onnx.load(target)
    next(a for n in model.graph.node if n.name == "Conv_c2" for a in n.attribute if a.name == "pads").ints[:] = [
        2,
        2,
        0,
        0,
    ]
    onnx.save(model, target)
    repair = case.fix(target, "--min-sqnr", 25, status=1)
    assert "precision will not help" in repair["verdict"] and repair["after"]["cost"] == 100


def shared_pair(folder, name):
    pair = shared(f"data/onnx-pairs/{name}")
    return Case(folder, pair / "reference.onnx", load_samples(pair / "inputs")), pair / "target.onnx"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("07_dynamic_quant_ragged", "cannot change dynamic quantization"),
        ("09_fp16_overflow", "cannot change the types of its inputs and outputs"),
        ("12_control_flow_and_function", "what the target computes"),
    ],
)
def test_a_miss_names_the_roundings_that_are_out_of_reach(tmp_path, name, reason):
    case, target = shared_pair(tmp_path, name)
    assert reason in case.fix(target, "--min-sqnr", 50, status=1)["verdict"]


def test_a_miss_names_roundings_inside_a_branch_that_only_some_samples_take(tmp_path):
    def save(name, *nodes):
        result = onnx.helper.make_tensor_value_info("taken", onnx.TensorProto.FLOAT, [8])
        body = onnx.helper.make_graph(nodes, "body", [], [result])
        constants = {"step": np.float32(0.03), "zero": np.int8(0)}
        branch = node("If", "yes", "y", then_branch=body, else_branch=body)
        return save_model(tmp_path / name, [branch], {"x": [8], "yes": (bool, [])}, ["y"], constants)

    samples = [{"x": normal(8), "yes": np.array(yes)} for yes in (True, False)]
    case = Case(tmp_path, save("model.onnx", node("Identity", "x", "taken")), samples)
    target = save(
        "int8.onnx", node("QuantizeLinear", "x step zero", "q"), node("DequantizeLinear", "q step zero", "taken")
    )
    assert "cannot change roundings inside If" in case.fix(target, "--min-sqnr", 50, status=1)["verdict"]


def test_float_goes_only_where_16_bits_do_not_help(tmp_path):
    """A logarithm needs the small values of a wide range, which 16 bits round to zero too."""
    constants = {f"w{i}": np.linalg.qr(normal(16, 16, seed=i))[0] for i in range(4)} | {"tiny": np.float32(1e-20)}
    nodes = [node("Exp", "x", "power"), node("Max", "power tiny", "floor"), node("Log", "floor", "t0")]
    nodes += [node("MatMul", f"t{i} w{i}", f"t{i + 1}") for i in range(4)]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [64, 16]}, ["t4"], constants, opset=13)
    case = Case(tmp_path, model, [{"x": 4 * normal(64, 16, seed=seed)} for seed in range(4)])
    repair = case.fix("--min-sqnr", 25)
    assert {change["tensor"] for change in repair["changes"] if change["kind"] == "float"} == {"floor"}
    assert repair["after"]["int8_mac_share"] == 1 and case.decibels(case.fixed) > 25


def test_blocked_weights_and_per_channel_activations_can_be_raised(tmp_path):
    case, target = shared_pair(tmp_path, "11_int4_blocked_per_axis")
    changes = case.fix(target, "--min-sqnr", 50)["changes"]
    assert {(change["kind"], change["tensor"]) for change in changes} == {("16_bits", "w"), ("16_bits", "h")}
    assert case.decibels(case.fixed) > 50


def test_integer_operators_and_the_default_run(tmp_path):
    folder = shared("data/models/mnist")
    case = Case(tmp_path, folder / "mnist-12.onnx", load_samples(folder / "inputs")[:16])
    repair = case.fix(folder / "mnist-12-int8.onnx", "--min-sqnr", 44)
    assert repair["changes"] and case.decibels(case.fixed) > 43
    held_out = [s for i, s in enumerate(case.samples) if i not in repair["search_samples"]]
    expected = [s["Plus214_Output_0"] for s in run_model(case.model, held_out)]
    session = ort.InferenceSession(case.fixed)
    fused = sqnr_db(expected, [session.run(None, sample)[0] for sample in held_out])
    assert repair["default_run"]["sqnr_db"] == pytest.approx(fused, abs=0.5)


def test_seven_bit_weights_are_offered_where_kernels_saturate(tmp_path):
    samples = [{"x": 1 - np.abs(normal(4, 64, seed=seed)) / 8} for seed in range(4)]
    weights = 1 - np.abs(normal(64, 16)) / 8
    model = save_model(tmp_path / "model.onnx", [node("MatMul", "x w", "y")], {"x": [4, 64]}, ["y"], {"w": weights})
    case = Case(tmp_path, model, samples)
    target = case.quantized()

    def default_db(path):
        session = ort.InferenceSession(path)
        return sqnr_db([s["x"] @ weights for s in samples], [session.run(None, s)[0] for s in samples])

    saturates = default_db(target) < 20
    assert ("fixed_7bit.onnx" in case.fix(target, "--min-sqnr", 30)["files"]) == saturates
    if not saturates:
        pytest.skip("this CPU's 8-bit kernels do not saturate, so only the absence of the offer was checked")
    assert default_db(case.fixed.with_name("fixed_7bit.onnx")) > 30


def test_it_starts_from_a_vendors_encodings(case):
    encodings = {"activation_encodings": {"r2": [{"bitwidth": 8, "min": 0, "max": 3}]}, "param_encodings": {}}
    (case.folder / "encodings.json").write_text(json.dumps(encodings))
    repair = case.fix(case.folder / "encodings.json", "--min-sqnr", 28)
    assert repair["before"]["sqnr_db"] < 10 and case.decibels(case.fixed) > 27
    overrides = json.loads(case.export("qualcomm_overrides.json"))["activation_encodings"]
    assert list(overrides) == ["r2"] and overrides["r2"][0]["max"] > 10


def test_a_stream_feeds_its_state_back(tmp_path):
    nodes = [node("MatMul", "h w", "m"), node("Add", "m x", "y")]
    constants = {"w": 0.95 * np.linalg.qr(normal(16, 16))[0]}
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [1, 16], "h": [1, 16]}, ["y"], constants)
    case = Case(tmp_path, model, [{"x": normal(1, 16, seed=seed)} for seed in range(40)])
    repair = case.fix("--state", "y=h", "--min-sqnr", 45)

    def stream(path):
        outputs = [np.zeros((1, 16), np.float32)]
        for sample in case.samples[20:]:
            outputs.append(run_model(path, [sample | {"h": outputs[-1]}])[0]["y"])
        return outputs

    assert repair["search_samples"] == list(range(20))
    assert repair["after"]["sqnr_db"] == pytest.approx(sqnr_db(stream(model), stream(case.fixed)), abs=0.01)


def test_an_error_that_only_harms_through_the_state_is_found(tmp_path):
    """The state's large channel makes its own SQNR fine, while the output depends on the small ones."""
    gains = np.float32([300] + [1] * 15)
    nodes = [node("MatMul", "x spread", "next"), node("MatMul", "h gather", "y")]
    constants = {"spread": np.diag(gains), "gather": np.diag(1 / gains)}
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [8, 16], "h": [8, 16]}, ["y", "next"], constants, opset=13)
    case = Case(tmp_path, model, [{"x": normal(8, 16, seed=seed)} for seed in range(24)])
    repair = case.fix("--state", "next=h", "--min-sqnr", 25)
    assert {(c["kind"], c["tensor"]) for c in repair["changes"]} == {("16_bits", "next"), ("16_bits", "h")}


@pytest.mark.parametrize(
    ("flags", "message"),
    [("", "needs a goal"), ("--min-agreement 99", "0.99"), ("--min-sqnr 30 --budget soon", "90s")],
)
def test_bad_flags_are_refused(case, flags, message):
    done = layerscope("fix", case.model, "--input", case.inputs, "-o", case.fixed.parent, *flags.split(), status=2)
    assert message in done.stderr and not case.fixed.parent.exists()


def test_the_report_has_times_and_own_errors(case):
    repair = case.fix(case.quantized(per_channel=True), "--min-sqnr", 45, report=True)
    assert any(row["own_sqnr_db"] for row in case.result["tensors"]) and case.result["total_times"]
    assert not {"mismatch", "input"} & {finding["cause"] for finding in case.result["findings"]}
    assert repair["default_run"]["measured_cost"] > 0


def test_a_goal_that_means_nothing_is_refused(tmp_path):
    zoo = shared("data/zoo/detector")
    flags = [zoo / "float.onnx", "--input", zoo / "images", "--limit", 4, "-o", tmp_path / "out"]
    assert (
        "a top class means nothing"
        in layerscope("fix", *flags, "--scale", "1/255", "--min-agreement", 0.9, status=2).stderr
    )
    blind = ["--scale", 0, "--task", "detect", "--labels", zoo / "annotations.json", "--max-drop", 1]
    assert "any model would meet" in layerscope("fix", *flags, *blind, status=2).stderr
    assert "no use for --budget" in layerscope("fix", *flags, "--faster", "--budget", 3, status=2).stderr
