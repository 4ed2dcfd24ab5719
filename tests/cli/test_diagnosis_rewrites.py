"""What healthy converters do to a model is no fault, hides none, and advice carries the gain that it really gives."""

import numpy as np
import pytest
from support import oracle
from support.faults import FAULT_CAUSES, Net, conv, conv_constants, encoding_for, normal, small_cnn, weight_codes
from support.oracle import node
from support.product import layerscope, rows

ROUNDED = ["x", "ra", "rb", "y"]
GAINS = np.geomspace(0.2, 5, 8).astype(np.float32)


def equalised(net, folder):
    """The same function, with the channels of `a` and `b` scaled."""
    constants = dict(net.constants)
    for layer, reader, gains in (("a", "b", GAINS), ("b", "y", GAINS[::-1])):
        constants[f"{layer}_w"] = constants[f"{layer}_w"] * gains[:, None, None, None]
        constants[f"{layer}_b"] = constants[f"{layer}_b"] * gains
        constants[f"{reader}_w"] = constants[f"{reader}_w"] / gains[None, :, None, None]
    return Net(folder, net.nodes, net.samples, net.outputs, constants)


def codes_of(net):
    return {name: weight_codes(value) for name, value in net.constants.items() if name.endswith("_w")}


def output_db(net, model):
    return oracle.sqnr_db([v["y"] for v in net.values], [v["y"] for v in oracle.run_exactly(model, net.samples)])


def kinds(result):
    return {rewrite["kind"]: rewrite["tensors"] for rewrite in result["rewrites"]}


def faults(result):
    return [(f["cause"], f["tensor"]) for f in result["findings"] if f["cause"] in FAULT_CAUSES]


@pytest.mark.parametrize("form", ["graph", "dumps"])
def test_equalised_tensors_are_compared_through_their_gains(tmp_path, form):
    net = small_cnn(tmp_path)
    twin = equalised(net, tmp_path / "twin")
    encodings = twin.calibrate(ROUNDED)
    held = twin.run_device(encodings=encodings)
    result = net.inspect(twin.quantized(encodings) if form == "graph" else twin.dumps(held, ROUNDED))
    assert {"ra", "rb"} <= set(kinds(result)["equalisation"]) and not faults(result)
    due = oracle.sqnr_db([v["ra"] for v in twin.values], [v["ra"] for v in held])
    assert rows(result)["ra"]["sqnr_db"] == pytest.approx(due, abs=0.3)
    assert rows(result)["rb"]["own_sqnr_db"] > 30


@pytest.mark.parametrize("form", ["graph", "dumps"])
@pytest.mark.parametrize("cause", ["clipping", "resolution"])
@pytest.mark.parametrize("tensor", ["ra", "rb"])
def test_a_bad_range_inside_an_equalised_model_is_found(tmp_path, form, cause, tensor):
    net = small_cnn(tmp_path)
    twin = equalised(net, tmp_path / "twin")
    encodings = twin.calibrate(ROUNDED)
    encodings[tensor] = encodings[tensor][0] * (0.2 if cause == "clipping" else 8), 0
    dumps = twin.dumps(twin.run_device(encodings=encodings), ROUNDED)
    result = net.inspect(twin.quantized(encodings, codes_of(twin)) if form == "graph" else dumps)
    assert (result["findings"][0]["cause"], result["findings"][0]["tensor"]) == (cause, tensor) and not faults(result)


def test_a_wrong_scale_or_weight_inside_an_equalised_model_is_found(tmp_path):
    net = small_cnn(tmp_path)
    twin = equalised(net, tmp_path / "twin")
    encodings, codes = twin.calibrate(ROUNDED), codes_of(twin)
    result = net.inspect(twin.quantized(encodings, codes, read_back={"ra": (encodings["ra"][0] * 1.5, 0)}))
    assert faults(result) == [("mismatch", "ra")] and result["findings"][0]["gain"] == pytest.approx(1.5)
    codes["y_w"] = np.roll(codes["y_w"][0], 1, 0), codes["y_w"][1]
    assert faults(net.inspect(twin.quantized(encodings, codes)))[0] == ("mismatch", "y")


def test_a_gain_that_nothing_undoes_is_no_rewrite(tmp_path):
    net = small_cnn(tmp_path)
    result = net.inspect(net.dumps(net.run_device({"a": lambda value, _: value * GAINS[:, None, None]})))
    assert not result["rewrites"] and faults(result) == [("mismatch", "a")]


def test_smoothing_is_named_on_the_terminal_and_its_clipping_is_found(tmp_path):
    gains, weights = np.geomspace(0.1, 10, 32).astype(np.float32), normal(1, 32, 16)
    samples = [{"x": normal(seed, 1, 20, 32) * gains} for seed in range(6)]
    net = Net(tmp_path, [node("MatMul", "x w", "y")], samples, ["y"], {"w": weights / gains[:, None]})
    nodes = [node("Mul", "x g", "smooth"), node("MatMul", "smooth w", "y")]
    twin = Net(tmp_path / "twin", nodes, samples, ["y"], {"w": weights, "g": 1 / gains})
    healthy = twin.quantized(twin.calibrate(["smooth"]))
    printed = layerscope("inspect", net.model, healthy, "--input", net.sample_folder, "-o", tmp_path / "out").stdout
    assert "smoothing (1)" in printed and "mismatch" not in printed
    finding = net.inspect(twin.quantized({"smooth": encoding_for([-1, 1])}, name="clips.onnx"))["findings"][0]
    assert finding["cause"] == "clipping" and finding["gain"] > 10


def test_weights_that_were_trained_further_are_no_mismatch(tmp_path):
    net = small_cnn(tmp_path)
    trained = {n: w + 0.1 * w.std() * normal(7, *w.shape) for n, w in net.constants.items() if n.endswith("_w")}
    result = net.inspect(net.quantized(net.calibrate(ROUNDED), {name: weight_codes(w) for name, w in trained.items()}))
    assert len(kinds(result)["retraining"]) == 3 and not faults(result)


def test_the_gain_of_a_new_range_is_what_the_model_then_gains(tmp_path):
    net = small_cnn(tmp_path)
    encodings = net.calibrate(ROUNDED)
    encodings["ra"] = encodings["ra"][0] / 4, 0
    broken = net.quantized(encodings)
    finding = net.inspect(broken)["findings"][0]
    simulated = net.inspect(net.dumps(net.run_device(encodings=encodings), ROUNDED))["findings"][0]
    encodings["ra"] = encoding_for(list(finding["suggested_range"].values()))
    gained = output_db(net, net.quantized(encodings, name="mended.onnx")) - output_db(net, broken)
    assert finding["gain"] == pytest.approx(gained, abs=0.1) and not finding["tried"][0]["simulated"]
    assert simulated["gain"] == pytest.approx(gained, abs=1) and "simulation" in simulated["advice"]
    assert finding["impact_db"] >= output_db(net, broken) - 0.01


def test_clipping_that_is_spread_over_many_layers_is_called_clipping(tmp_path):
    names = [f"c{i}" for i in range(12)]
    constants = {name: value for i, c in enumerate(names) for name, value in conv_constants(i, c, 8, 8).items()}
    nodes = [conv(source, name) for source, name in zip(["x", *names], names)]
    net = Net(tmp_path, nodes, [{"x": normal(seed, 1, 8, 12, 12)} for seed in range(6)], names[-1:], constants)
    encodings = {name: encoding_for(np.percentile([v[name] for v in net.values], [0.5, 99.5])) for name in names}
    finding = next(f for f in net.inspect(net.quantized(encodings))["findings"] if f["tensor"] is None)
    assert (finding["cause"], finding["pattern"]) == ("clipping", "spread")
    assert finding["gain"] > 3 and "16 bits" not in finding["advice"]
