"""Each speed finding names a cause that the source's own figures show, and no time is counted twice."""

import csv
import re

import numpy as np
import pytest
from support.faults import Net, conv, conv_constants, encoding_for, normal, small_cnn
from support.oracle import node
from support.product import inspect, layerscope, shared


def by_cause(result):
    findings = result["speed_findings"]
    shares = [finding["share"] for finding in findings]
    assert shares == sorted(shares, reverse=True) and sum(shares) < 1.0001
    assert all(finding["evidence"] and finding["advice"] and finding["layers"] for finding in findings)
    return {finding["cause"]: finding for finding in reversed(findings)}


def test_weights_that_stay_in_ddr_come_first(tmp_path):
    folder = shared("data/tidl/yolox-s-am62a-16bit")
    with next(folder.rglob("*_DSP1_*.csv")).open() as file:
        table = [{key.strip(): cell.strip() for key, cell in row.items() if cell} for row in csv.DictReader(file)]
    times = [(float(row["procTime(us)"]), row["dstMem-WT"]) for row in table if "dstMem-WT" in row]
    spilled = [time for time, memory in times if memory == "DDR"]
    result = inspect(tmp_path, folder)
    finding = result["speed_findings"][0]
    assert finding == by_cause(result)["memory"] and "DDR" in finding["evidence"] and "would fit" in finding["evidence"]
    assert len(finding["layers"]) == len(spilled)
    assert finding["share"] == pytest.approx(sum(spilled) / sum(time for time, _ in times))
    assert "Speed 1. memory  82% of the time" in layerscope("inspect", folder, "-o", tmp_path).stdout


@pytest.mark.parametrize(
    "path", ["tidl/fcnn-3-subgraphs", "horizon/hb_mapper_makertbin_rwkv_x3.log", "horizon/long-names"]
)
def test_every_fallback_of_a_vendor_has_advice(tmp_path, path):
    result = inspect(tmp_path, shared(f"data/{path}"))
    on_cpu = {layer["name"] for layer in result["layers"] if layer.get("placement") == "cpu"}
    fallbacks = [finding for finding in result["speed_findings"] if finding["cause"] == "fallback"]
    assert on_cpu and {name for finding in fallbacks for name in finding["layers"]} == on_cpu
    assert by_cause(result) and all("not known" in finding["evidence"] for finding in fallbacks)


def test_a_fallback_states_the_break_and_the_copies(tmp_path):
    nodes = [conv("x", "a"), node("Softsign", "a", "s"), conv("s", "y")]
    constants = conv_constants(1, "a", 8, 8) | conv_constants(2, "y", 8, 8)
    net = Net(tmp_path, nodes, [{"x": normal(0, 1, 8, 10, 10)}], ["y"], constants)
    finding = by_cause(net.inspect())["fallback"]
    assert "cuts the accelerator's work in two" in finding["evidence"] and "1600 values" in finding["evidence"]
    assert finding["source"] == "roofline" and "Relu" in finding["advice"]


def test_few_channels_leave_the_array_idle(tmp_path):
    constants = conv_constants(1, "a", 64, 64) | conv_constants(2, "y", 64, 3)
    net = Net(tmp_path, [conv("x", "a"), conv("a", "y")], [{"x": normal(0, 1, 64, 32, 32)}], ["y"], constants)
    finding = by_cause(net.inspect("--device-profile", "am62a"))["shape"]
    assert len(finding["layers"]) == 1 and "9.4% of the best layer's rate" in finding["evidence"]  # 3 of 32 lanes.


def test_sixteen_bits_are_needless_only_where_their_impact_is_small(tmp_path):
    nodes = [conv("x", "a"), conv("x", "b"), node("Mul", "a tiny", "faint"), node("Add", "faint b", "y")]
    constants = conv_constants(1, "a", 8, 8) | conv_constants(2, "b", 8, 8) | {"tiny": np.float32(0.01)}
    net = Net(tmp_path, nodes, [{"x": normal(seed, 1, 8, 16, 16)} for seed in range(4)], ["y"], constants)
    encodings = {name: encoding_for([values[name] for values in net.values], 65536) for name in "ab"}
    target = net.quantized(
        net.calibrate(["y"]) | {n: (scale, np.uint16(zero)) for n, (scale, zero) in encodings.items()}
    )
    result = net.inspect(target, "--device-profile", "generic")
    tensors = {layer["name"]: layer["tensor"] for layer in result["layers"]}
    assert [tensors[name] for name in by_cause(result)["precision"]["layers"]] == ["a"]


def test_this_computers_times_are_never_held_against_a_devices_roofline(tmp_path):
    net = small_cnn(tmp_path)
    target = net.quantized(net.calibrate(["x", "ra", "rb", "y"]))
    result = inspect(tmp_path / "out", net.model, target, "--input", net.sample_folder, "--device-profile", "am62a")
    measured = [timing for layer in result["layers"] for timing in layer["times"] if timing["source"] == "measured"]
    assert measured and all(timing["on_host"] for timing in measured)
    assert not any(layer.get("over_roofline") for layer in result["layers"])
    assert {finding["source"] for finding in result["speed_findings"]} == {"roofline"}


def test_a_quantized_layer_without_an_integer_kernel_is_marked(tmp_path):
    net = small_cnn(tmp_path)
    scale, zero = encoding_for([values["ra"] for values in net.values], 65536)
    result = inspect(
        tmp_path / "out", net.model, net.quantized({"ra": (scale, np.uint16(zero))}), "--input", net.sample_folder
    )
    marked = [layer for layer in result["layers"] if any(timing["in_float"] for timing in layer["times"])]
    assert [layer["type"] for layer in marked] == ["Conv"] and marked[0]["tensor"] in ("b", "rb")


@pytest.mark.parametrize(("base", "is_advised"), [("generic", True), ("rdk-x5", False)])
def test_advice_names_only_operators_that_the_profile_takes(tmp_path, base, is_advised):
    (tmp_path / "chip.yaml").write_text(f"based_on: {base}\nname: chip\noperators:\n  Conv: {{max_stride: 1}}\n")
    nodes = [node("Conv", "x w", "a", strides=[2, 2]), node("Relu", "a", "b"), conv("b", "y")]
    constants = {"w": normal(1, 8, 8, 2, 2)} | conv_constants(2, "y", 8, 8)
    net = Net(tmp_path, nodes, [{"x": normal(0, 1, 8, 16, 16)}], ["y"], constants)
    result = net.inspect("--device-profile", tmp_path / "chip.yaml")
    assert ("SpaceToDepth" in by_cause(result)["fallback"]["advice"]) == is_advised
    assert not result["generic_device"] and result["layers"][0]["fallback"] == "refused"


def test_a_slow_stride_gets_no_operator_that_the_chip_is_slower_at(tmp_path):
    model = shared("data/zoo/detector/float.onnx")
    result = inspect(tmp_path, model, "--random", 1, "--device-profile", "rdk-x5", "--no-timing", "--no-diagnose")
    [finding] = [finding for finding in result["speed_findings"] if "has a stride" in finding["evidence"]]
    assert "SpaceToDepth" not in finding["advice"]


@pytest.mark.parametrize(("march", "is_hedged"), [("bayes-e", False), ("bernoulli2", True)])
def test_a_vendors_log_gets_the_advice_of_its_chips_profile(tmp_path, march, is_hedged):
    log = shared("data/horizon/hb_mapper_log_yolo11n.txt").read_text().replace("bayes-e", march)
    log = re.sub(
        r"^(/model.1/conv/Conv +)BPU  id\(0\)( +)HzSQuantizedConv", r"\1CPU  --   \2Conv            ", log, flags=re.M
    )
    (tmp_path / "build.log").write_text(log)
    advice = by_cause(inspect(tmp_path / "out", tmp_path / "build.log"))["fallback"]["advice"]
    assert "odd kernel" in advice and ("if the device is fast at SpaceToDepth" in advice) == is_hedged
    assert is_hedged or "SpaceToDepth" not in advice


def test_a_denied_layer_is_not_told_to_change_its_form(tmp_path):
    net = small_cnn(tmp_path)
    result = net.inspect("--deny", "type:Conv")
    assert result["generic_device"] and "asked for" in by_cause(result)["fallback"]["advice"]
