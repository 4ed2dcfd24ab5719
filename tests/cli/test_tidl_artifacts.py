"""`inspect` on the files that TI's real tools wrote."""

import re
import shutil

import numpy as np
import pytest
from support.product import inspect, layerscope, shared

FCNN = "data/tidl/fcnn-3-subgraphs"
YOLOX = "data/tidl/yolox-s-am62a-16bit"


def writable_copy(relative, folder):
    shutil.copytree(shared(relative), folder, copy_function=shutil.copyfile)
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755)
    return folder


def timing(layer, source):
    return next((time for time in layer["times"] if time["source"] == source), None)


def subgraph_layers(result, subgraph):
    return {layer["id"]: layer for layer in result["layers"] if layer["subgraph"] == subgraph}


@pytest.fixture(scope="module")
def fcnn(tmp_path_factory):
    return inspect(tmp_path_factory.mktemp("fcnn"), shared(FCNN) / "artifacts")


@pytest.fixture(scope="module")
def yolox(tmp_path_factory):
    return inspect(tmp_path_factory.mktemp("yolox"), shared(YOLOX))


def test_fcnn_has_three_subgraphs_and_reasons_for_the_rest(fcnn):
    assert (fcnn["acceleration"]["accelerated_nodes"], fcnn["acceleration"]["nodes"]) == (18, 22)
    assert [(subgraph["layers"], subgraph["bits"]) for subgraph in fcnn["subgraphs"]] == [(10, 8), (6, 8), (7, 8)]
    reasons = {layer["name"]: layer["reason"] for layer in fcnn["layers"] if layer["placement"] == "cpu"}
    assert list(reasons) == ["/cnn/cnn.6/MaxPool", "/cnn/cnn.9/MaxPool", "/dense/MatMul", "/dense/Add"]
    assert reasons["/cnn/cnn.6/MaxPool"].endswith("kernel size 2x1 with stride 2x1 not supported")
    assert reasons["/dense/Add"].endswith("must have 4 dimensions")


def test_fcnn_layers_have_parameters_encodings_and_nodes(fcnn):
    layers = subgraph_layers(fcnn, 2)
    assert layers[2]["nodes"] == ["/cnn/cnn.10/conv/Conv", "/cnn/cnn.10/relu/Relu"]
    assert layers[2]["attributes"]["kernelH/W"] == "[2,2]"
    assert (layers[2]["shape"], layers[2]["parameters"]) == ([1, 512, 1, 24], 512 * 512 * 2 * 2)
    assert layers[3]["nodes"] == ["/Reshape", "/Transpose"]
    # TI's own output of this subgraph lies on the encoding's grid, up to its highest code.
    real = np.fromfile(next(shared(FCNN).rglob("*stats_tool_out.bin")), np.float32)
    codes = real / layers[2]["encoding"]["scale"][0]
    assert layers[2]["encoding"]["dtype"] == "uint8"
    assert np.abs(codes - np.round(codes)).max() < 1e-3 and round(codes.max()) == 255


def test_fcnn_layers_form_one_chain_across_the_borders(fcnn):
    names = [layer["name"] for layer in fcnn["layers"]]
    assert [layer["inputs"] for layer in fcnn["layers"]] == [[], *([name] for name in names[:-1])]


@pytest.mark.parametrize("name", ["fcnn", "yolox"])
def test_each_node_belongs_to_one_layer(name, request):
    result = request.getfixturevalue(name)
    owned = [node for layer in result["layers"] for node in layer["nodes"]]
    assert sorted(owned) == sorted(node["name"] for node in result["graph"]["nodes"])


def test_artifacts_alone_say_what_accuracy_needs(fcnn):
    assert fcnn["samples"] == 0 and not fcnn["run"]["simulated"]
    notes = " ".join(fcnn["notes"])
    assert "debug_level 4" in notes and "MODEL.onnx" in notes and "--device-profile" in notes


def test_yolox_estimate_and_its_outlier(yolox):
    layers = subgraph_layers(yolox, 0)
    times = {index: timing(layer, "compiler_estimate")["time_us"] for index, layer in layers.items()}
    assert len(yolox["layers"]) == 122 and round(sum(times.values())) == 367463
    assert max(times, key=times.get) == 40
    # The roofline foresees that the weights of layer 40 spill, but not that those of layer 83 do.
    assert [layers[index]["over_roofline"] is None for index in (2, 40, 83)] == [True, True, False]
    second = timing(layers[2], "compiler_estimate")
    assert (second["cycles"], second["io_cycles"], second["kernel_cycles"]) == (725799.99, 704049.99, 454807.10)
    assert second["memory_bytes"] == pytest.approx({"DDR": 4800 * 1024, "L2": 2400 * 1024, "MSMC": 2400 * 1024})
    total = next(time for time in yolox["total_times"] if time["source"] == "compiler_estimate")
    assert total["memory_bytes"]["DDR"] / 1024000 == pytest.approx(187.58, abs=0.2)


def test_yolox_placement_comes_from_the_allowed_nodes(yolox):
    assert (yolox["acceleration"]["accelerated_nodes"], yolox["device"]) == (271, "AM62A")
    assert [(subgraph["bits"], round(subgraph["macs"] / 1e9, 4)) for subgraph in yolox["subgraphs"]] == [(16, 13.3203)]
    layers = subgraph_layers(yolox, 0)
    assert (layers[117]["type"], len(layers[117]["nodes"])) == ("TIDL_DetectionOutputLayer", 82)
    assert (layers[40]["attributes"]["kernelH/W"], layers[40]["attributes"]["strideH/W"]) == ("[3,3]", "[2,2]")
    assert layers[40]["parameters"] == 256 * 512 * 9 < yolox["graph"]["parameters"]
    assert layers[2]["encoding"]["dtype"] == "int16"
    assert layers[2]["encoding"]["scale"] == pytest.approx([1 / 601.9661865234375])


def test_an_estimate_without_its_config_still_gets_a_roofline(yolox, tmp_path):
    result = inspect(tmp_path / "out", writable_copy(YOLOX + "/artifacts", tmp_path / "copy"))
    layer = subgraph_layers(result, 0)[83]
    assert layer["over_roofline"] == pytest.approx(subgraph_layers(yolox, 0)[83]["over_roofline"])


def test_newer_html_drawings_and_windows_files_read_alike(fcnn, tmp_path):
    folder = writable_copy(FCNN, tmp_path / "work")
    for drawing in list(folder.rglob("*_net.bin.svg")):
        drawing.with_suffix(".html").write_text(f'<html><br><div id="mainSvg">{drawing.read_text()}</div></html>')
        drawing.unlink()
    for text in folder.rglob("*.txt"):
        text.write_text(text.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert inspect(tmp_path / "out", folder / "artifacts" / "tempDir")["layers"] == fcnn["layers"]


def test_a_packaged_model_without_temporary_files_keeps_its_placement(tmp_path):
    folder = writable_copy(FCNN, tmp_path / "work")
    shutil.rmtree(folder / "artifacts" / "tempDir")
    result = inspect(tmp_path / "out", folder)
    assert (len(result["subgraphs"]), result["acceleration"]["accelerated_nodes"]) == (3, 18)
    assert "tempDir" in " ".join(result["notes"])


def test_cycles_from_a_board_stand_beside_the_estimate(tmp_path):
    folder = writable_copy(YOLOX, tmp_path / "work")
    rows = [f"{index:6}, {1000 * index:10}, {900 * index:10}, 7," for index in range(1, 120)]
    table = [" Layer,   Layer Cycles,kernelOnlyCycles, paddingWait,", *rows, " Sum of Layer Cycles 7140000 "]
    (folder / "tidl_trace_subgraph_0_perf.csv").write_text("\n".join(table))
    result = inspect(tmp_path / "out", folder)
    layer = subgraph_layers(result, 0)[40]
    measured = timing(layer, "measured")
    assert (measured["cycles"], measured["kernel_cycles"], measured["time_us"]) == (40000, 36000, 40)
    assert timing(layer, "compiler_estimate")["time_us"] == 103836.02


def test_console_tables_go_to_the_subgraphs_in_turn(tmp_path):
    folder = writable_copy(FCNN, tmp_path / "work")
    lines = []
    for cycles in (1000, 3000):
        for subgraph, last in enumerate((8, 4, 5, 30)):
            lines += ["Network Cycles 1", " Layer, Layer Cycles,"]
            lines += [f" {index}, {cycles + subgraph}," for index in range(1, last + 1)]
    (folder / "board.log").write_text("".join(f"[C7x_1 ] 1851913.287889 s: {line}\n" for line in lines))
    result = inspect(tmp_path / "out", folder)
    times = [timing(subgraph_layers(result, subgraph)[2], "measured") for subgraph in range(3)]
    assert [(time["cycles"], time["runs"]) for time in times] == [(2000, 2), (2001, 2), (2002, 2)]
    assert times[0]["spread_us"] == pytest.approx(np.std([1, 3], ddof=1))
    assert "Left out 2 tables" in " ".join(result["notes"])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("", "end of the file"), ("1 3 0 1", "end of the file"), ("1 1 x", "found 'x'"), ("1 1 22", "found node 22")],
)
def test_a_damaged_placement_is_refused(tmp_path, text, complaint):
    folder = writable_copy(FCNN, tmp_path / "work")
    (folder / "artifacts" / "allowedNode.txt").write_text(text)
    message = layerscope("inspect", folder, "-o", tmp_path / "out", status=2).stderr
    assert "allowedNode.txt" in message and complaint in message


@pytest.mark.parametrize("pattern", ["graphvizInfo.txt", "*_netLog.txt", "tempDir_*.csv", "*.prototxt"])
def test_any_other_truncated_file_is_named_and_left_out(tmp_path, pattern):
    folder = writable_copy(YOLOX, tmp_path / "work")
    damaged = next(folder.rglob(pattern))
    damaged.write_bytes(damaged.read_bytes()[:3000])
    result = inspect(tmp_path / "out", folder)
    assert result["acceleration"]["accelerated_nodes"] == 271
    assert any(note.startswith("Left out") and damaged.name in note for note in result["notes"])


def test_old_subgraphs_are_not_guessed_without_their_names(tmp_path):
    folder = writable_copy(FCNN, tmp_path / "work")
    (folder / "artifacts" / "onnxrtMetaData.txt").unlink()
    assert "onnxrtMetaData.txt" in layerscope("inspect", folder, "-o", tmp_path / "out", status=2).stderr


def test_another_real_estimate_sums_to_its_own_total_and_an_empty_one_is_named(tmp_path):
    folder = writable_copy(YOLOX, tmp_path / "work")
    estimate = next(folder.rglob("tempDir_*.csv"))
    text = (shared("data/tidl/yolox-s-earlier-run") / estimate.name).read_text()
    estimate.write_text(text)
    totals = {time["source"]: time["time_us"] for time in inspect(tmp_path / "out", folder)["total_times"]}
    stated = float(re.search(r"time \(us\) *= *([\d.]+)", text)[1])
    assert totals["compiler_estimate"] == pytest.approx(stated, abs=0.5)
    estimate.write_text("")
    assert estimate.name in " ".join(inspect(tmp_path / "out", folder)["notes"])


def test_a_second_estimate_of_one_subgraph_is_named(tmp_path):
    folder = writable_copy(YOLOX, tmp_path / "work")
    estimate = next(folder.rglob("tempDir_*.csv"))
    shutil.copy(estimate, estimate.with_name(estimate.name.replace("FRQ1000", "FRQ850")))
    assert "an estimate of the same subgraph" in " ".join(inspect(tmp_path / "out", folder)["notes"])


def test_a_total_that_lacks_subgraphs_says_so(tmp_path):
    folder = writable_copy(FCNN, tmp_path / "work")
    (folder / "board.log").write_text(" Layer, Layer Cycles,\n" + "".join(f" {i}, 1000,\n" for i in range(1, 9)))
    notes = inspect(tmp_path / "out", folder)["notes"]
    assert "The total time (measured) is too low: it has nothing for subgraph 1, 2." in notes
