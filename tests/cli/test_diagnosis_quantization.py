"""Errors that honest quantization makes, and how they are ranked."""

import numpy as np
import pytest
from onnxruntime.quantization import QuantType
from support.faults import (
    Net,
    conv,
    conv_constants,
    encoding_for,
    faults,
    findings,
    first,
    normal,
    rounded,
    rounded_weight,
    small_cnn,
    weight_codes,
)
from support.oracle import node, quantize_static, sqnr_db
from support.product import inspect, rows, shared

LAYERS = ["x", "ra", "rb", "y"]
WEIGHTS = ["a_w", "b_w", "y_w"]


def twin_or_dumps(net, kind, encodings, bits=None):
    bits = {weight: (bits or {}).get(weight, 8) for weight in WEIGHTS}
    if kind == "graph":
        return net.quantized(encodings, {w: weight_codes(net.constants[w], bits[w]) for w in WEIGHTS})
    constants = {w: rounded_weight(net.constants[w], bits[w]) for w in WEIGHTS}
    return net.dumps(net.run_device(encodings=encodings, constants=constants), only=LAYERS)


@pytest.fixture(params=["graph", "dumps"])
def kind(request):
    return request.param


def test_healthy_model_is_called_good(tmp_path, kind):
    net = small_cnn(tmp_path)
    result = net.inspect(twin_or_dumps(net, kind, net.calibrate(LAYERS)))
    assert not faults(result)
    assert "close to the reference's" in result["diagnosis"]["verdict"]
    assert result["diagnosis"]["first_bad_stage"] is None
    assert result["diagnosis"]["own_error_samples"] == result["diagnosis"]["impact_samples"] == 6


def test_own_error_and_impact_match_an_oracle(tmp_path):
    net = small_cnn(tmp_path)
    encodings = net.calibrate(LAYERS)
    device = net.run_device(encodings=encodings)
    row = rows(net.inspect(net.quantized(encodings)))["rb"]
    replayed = [v["rb"] for v in net.run_device({"ra": lambda _, values: device[values["sample"]]["ra"]})]
    assert row["own_sqnr_db"] == pytest.approx(sqnr_db(replayed, [v["rb"] for v in device]), abs=0.01)
    alone = net.run_device({"rb": lambda value, v: value + device[v["sample"]]["rb"] - replayed[v["sample"]]})
    assert row["impact_db"] == pytest.approx(sqnr_db([v["y"] for v in net.values], [v["y"] for v in alone]), abs=0.05)


def test_clipping_suggests_a_range(tmp_path, kind):
    net = small_cnn(tmp_path)
    encodings = net.calibrate(LAYERS)
    largest = encodings["rb"][0] * 255
    encodings["rb"] = (encodings["rb"][0] / 5, 0)
    finding = first(net.inspect(twin_or_dumps(net, kind, encodings)), "clipping", "rb")
    assert finding["suggested_range"] == {"min": 0, "max": pytest.approx(largest, rel=0.01)}
    assert f"exceed the range [0, {largest / 5:.3g}]" in finding["evidence"]
    assert finding["cost_db"] > 15


def test_coarse_step(tmp_path, kind):
    net = small_cnn(tmp_path)
    encodings = net.calibrate(LAYERS)
    encodings["ra"] = (encodings["ra"][0] * 20, 0)
    finding = first(net.inspect(twin_or_dumps(net, kind, encodings)), "resolution", "ra")
    assert "13 of 256 levels" in finding["evidence"]
    assert finding["pattern"] == "wide_range"


def test_coarse_weights(tmp_path, kind):
    net = small_cnn(tmp_path)
    result = net.inspect(twin_or_dumps(net, kind, net.calibrate(LAYERS), {"b_w": 4}))
    finding = first(result, "weights", "b" if kind == "graph" else "rb")
    assert finding["weight"] == "b_w"
    assert ("15 levels" if kind == "graph" else "4 bits") in finding["evidence"]


def test_a_lesser_fault_is_listed_behind_a_gross_one(tmp_path, kind):
    net = small_cnn(tmp_path)
    encodings = net.calibrate(LAYERS)
    encodings["ra"] = (encodings["ra"][0] * 6, 0)
    encodings["y"] = (encodings["y"][0] / 8, encodings["y"][1])
    found = findings(net.inspect(twin_or_dumps(net, kind, encodings)))
    assert [(f["cause"], f["tensor"]) for f in found[:2]] == [("clipping", "y"), ("resolution", "ra")]


def test_clipping_after_a_fault_is_its_consequence(tmp_path):
    net = small_cnn(tmp_path)
    encodings = net.calibrate(LAYERS)
    result = net.inspect(net.quantized(encodings, read_back={"ra": (encodings["ra"][0] * 3, 0)}))
    assert first(result, "mismatch", "ra")["consequences"] == ["rb", "y"]
    assert "clipping" not in [finding["cause"] for finding in result["findings"]]


def test_scores_that_share_a_scale_with_boxes(tmp_path):
    rng = np.random.default_rng(0)
    samples = [{"b": rng.random((1, 400), np.float32) * 640, "s": rng.random((1, 100), np.float32) * 0.9}]
    nodes = [node("Abs", "b", "boxes"), node("Abs", "s", "scores"), node("Concat", "boxes scores", "y", axis=1)]
    net = Net(tmp_path, nodes, samples, ["y"])
    result = net.inspect(net.quantized({"y": (640 / 255, 0)}))
    assert rows(result)["y"]["sqnr_db"] > 50
    finding = first(result, "resolution", "y")
    assert finding["slice"] == "scores"
    assert "100% of its values are 0, against none in float" in finding["evidence"]
    assert "separate outputs" in finding["advice"]
    assert "not the whole story" in result["diagnosis"]["verdict"]


def test_inputs_that_do_not_fit_the_calibration(tmp_path):
    mnist = shared("data/models/mnist")
    models = mnist / "mnist-12.onnx", mnist / "mnist-12-int8.onnx"
    result = inspect(tmp_path, *models, "--input", mnist / "inputs_unit_range", "--no-timing")
    finding = first(result, "input", "Input3")
    assert result["findings"][0] == finding
    assert "2 of 256 levels" in finding["evidence"]
    assert "calibrated for 0..255" in finding["evidence"]
    assert not any("16 bits" in finding["advice"] for finding in result["findings"])
    assert not faults(inspect(tmp_path, *models, "--input", mnist / "inputs", "--no-timing"))


def residual_tower(folder):
    nodes, constants = [], {}
    for block in range(20):
        source = f"s{block - 1}" if block else "x"
        nodes += [conv(source, f"c{block}"), node("Add", f"{source} c{block}", f"s{block}")]
        constants |= {name: value / 10 for name, value in conv_constants(block, f"c{block}", 4, 4).items()}
    net = Net(folder, nodes, [{"x": normal(seed, 1, 4, 8, 8)} for seed in range(4)], ["s19"], constants)
    return net, net.calibrate([f"s{block}" for block in range(20)])


def test_error_that_grows_with_depth(tmp_path):
    net, encodings = residual_tower(tmp_path)
    assert [finding["cause"] for finding in findings(net.inspect(net.quantized(encodings)))] == ["accumulation"]


def test_one_block_that_ignores_its_declared_scale(tmp_path):
    net, encodings = residual_tower(tmp_path)
    scale, zero = encodings["s7"]
    both_scales = f"{scale:.3g}", f"{4 * scale:.3g}"
    finding = first(net.inspect(net.quantized(encodings, read_back={"s7": (4 * scale, zero)})), "mismatch", "s7")
    assert all(text in finding["evidence"] for text in both_scales)

    dumps = net.dumps(net.run_device(encodings={**encodings, "s7": (4 * scale, zero)}), only=encodings)
    finding = first(net.inspect(net.quantized(encodings), dumps), "mismatch", "s7")
    assert all(text in finding["evidence"] for text in both_scales)
    assert finding["stage"] == "dumps"


def test_codes_off_by_one_are_no_mismatch(tmp_path):
    net = small_cnn(tmp_path)
    encodings = net.calibrate(["y"])
    results = net.run_device(encodings=encodings)
    for values in results:
        values["y"].ravel()[::50] += np.float32(encodings["y"][0])
    result = net.inspect(net.quantized(encodings), net.dumps(results))
    assert not faults(result)
    assert "step" in result["diagnosis"]["verdict"]


@pytest.mark.parametrize("mask", [-65535, -255])
def test_a_mask_that_takes_the_range(tmp_path, mask):
    rng = np.random.default_rng(0)
    hidden = np.where(np.arange(16) < 10, 0, mask).astype(np.float32)
    samples = [{"x": rng.uniform(-5, 5, (8, 16)).astype(np.float32)} for _ in range(4)]
    net = Net(tmp_path, [node("Add", "x mask", "m"), node("Softmax", "m", "y")], samples, ["y"], {"mask": hidden})
    scale, zero = encoding_for([values["m"] for values in net.values], 65536)
    result = net.inspect(net.quantized({"m": (scale, np.uint16(zero))}))
    if mask == -255:
        assert result["findings"] == []
    else:
        assert first(result, "resolution", "m")["pattern"] == "mask"
        assert rows(result)["m"]["own_sqnr_db"] == pytest.approx(20, abs=1)


def test_a_mask_that_erases_many_layers_is_one_finding(tmp_path):
    hidden = np.where(np.arange(16) < 10, 0, np.finfo(np.float32).min).astype(np.float32)
    nodes, constants = [], {"mask": hidden}
    for i in range(10):
        constants[f"w{i}"] = normal(i, 16, 16)
        nodes += [node("MatMul", f"x w{i}", f"s{i}"), node("Add", f"s{i} mask", f"m{i}")]
        nodes.append(node("Softmax", f"m{i}", f"p{i}"))
    nodes.append(node("Sum", [f"p{i}" for i in range(10)], "y"))
    net = Net(tmp_path, nodes, [{"x": normal(seed, 8, 16)} for seed in range(4)], ["y"], constants)
    [finding] = findings(net.inspect(net.quantized({f"m{i}": (-hidden[-1] / 255, 255) for i in range(10)})))
    assert (finding["cause"], finding["pattern"]) == ("resolution", "mask") and finding["gain"] > 20


def test_the_layer_that_matters_outranks_the_noisiest(tmp_path):
    nodes = [node("MatMul", "x wa", "A"), node("MatMul", "x wb", "B"), node("Mul", "A k", "a"), node("Add", "a B", "y")]
    constants = {"wa": normal(1, 32, 32), "wb": normal(2, 32, 32), "k": np.float32(0.001)}
    net = Net(tmp_path, nodes, [{"x": normal(seed, 8, 32)} for seed in range(3, 7)], ["y"], constants)
    step_at_0_db = np.sqrt(32 * 12)
    result = net.inspect(net.quantized({"A": (step_at_0_db / 10**0.5, 128), "B": (step_at_0_db / 10**1.25, 128)}))
    assert [rows(result)[name]["own_sqnr_db"] for name in "AB"] == pytest.approx([10, 25], abs=1)
    assert [finding["tensor"] for finding in findings(result)] == ["B"]


def test_each_output_weighs_the_same(tmp_path):
    nodes = [node("Mul", "x huge", "large"), node("Mul", "x tiny", "small")]
    constants = {"huge": np.float32(1e4), "tiny": np.float32(1e-4)}
    net = Net(tmp_path, nodes, [{"x": normal(0, 4, 64)}], ["large", "small"], constants)
    encodings = net.calibrate(["large", "small"])
    encodings["small"] = (encodings["small"][0] * 20, 128)
    result = net.inspect(net.quantized(encodings))
    small = net.values[0]["small"]
    expected = sqnr_db([small], [rounded(small, *encodings["small"])]) + 10 * np.log10(2)
    assert first(result, "resolution", "small")["impact_db"] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("bound", [0.7, 1.0, 1.3])
def test_the_bounds_of_a_clip_are_no_sign_of_another_step(tmp_path, bound):
    nodes = [conv("x", "a"), node("Clip", "a low high", "c"), conv("c", "y")]
    constants = conv_constants(1, "a", 4, 8) | conv_constants(2, "y", 8, 8)
    constants |= {"low": np.float32(0), "high": np.float32(bound)}
    net = Net(tmp_path, nodes, [{"x": normal(seed, 1, 4, 8, 8, scale=3)} for seed in range(4)], ["y"], constants)
    encodings = net.calibrate(["a"])
    result = net.inspect(net.quantized(encodings))
    assert [(f["cause"], f["tensor"]) for f in result["findings"]] == [("resolution", "a")]

    scale, zero = encodings["a"]
    coarse = net.run_device({"a": lambda a, _: np.rint(a / (4 * scale)) * np.float32(4 * scale)}, {"a": (scale, zero)})
    result = net.inspect(net.quantized(encodings), net.dumps(coarse, only=["a", "y"]))
    assert first(result, "mismatch", "a")["pattern"] == "wrong_step"


@pytest.mark.parametrize("receivers", [{}, {"recv_nodes": {"Conv_y"}}], ids=["all readers", "one reader"])
def test_codes_widened_to_16_bits_are_judged_as_8_bits(tmp_path, receivers):
    constants = conv_constants(1, "a", 3, 8) | conv_constants(2, "y", 8, 8) | conv_constants(3, "z", 8, 8)
    samples = [{"x": normal(seed, 1, 3, 8, 8, scale=1 if seed else 12)} for seed in range(6)]
    net = Net(tmp_path, [conv("x", "a"), conv("a", "y"), conv("a", "z")], samples, ["y", "z"], constants)
    widened = {"quant_type": QuantType.QUInt8, "convert": {"quant_type": QuantType.QUInt16, **receivers}}
    wide = ["y"] if receivers else ["y", "z"]
    overrides = {"a": [widened]} | {name: [{"quant_type": QuantType.QUInt16}] for name in wide}
    options = {"weight_type": QuantType.QInt16, "extra_options": {"TensorQuantOverrides": overrides}}
    result = net.inspect(quantize_static(net.model, tmp_path / "mixed.onnx", samples, **options))
    assert rows(result)["a"]["encoding"]["dtype"] == "uint8"
    assert {f["cause"] for f in result["findings"]} == {"resolution"}


def test_an_error_as_large_as_the_signal_is_at_zero_decibels(tmp_path):
    net = Net(tmp_path, [node("Neg", "x", "y")], [{"x": normal(0, 64)}], ["y"])
    result = net.inspect(net.dumps(net.run_device({"y": lambda y, _: 2.001 * y})))
    assert "(0.0 dB)" in result["diagnosis"]["verdict"]
    assert "at 0.0 dB" in first(result, "mismatch", "y")["evidence"]


def test_the_verdict_calls_no_error_the_largest_that_is_not(tmp_path):
    zoo, target = shared("data/zoo/unet"), shared("data/corpus/aimet/unet-w4a16-seqmse/target.onnx")
    result = inspect(tmp_path, zoo / "float.onnx", target, "--input", zoo / "inputs", "--no-timing")
    single, spread = findings(result)[:2]
    assert single["tensor"] and spread["tensor"] is None and spread["impact_db"] < single["impact_db"]
    assert f"a smaller part comes from '{single['tensor']}'" in result["diagnosis"]["verdict"]
    assert "No single layer" not in result["diagnosis"]["verdict"] + spread["evidence"]
