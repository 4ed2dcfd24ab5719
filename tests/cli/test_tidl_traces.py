"""`inspect` on work folders with traces, which a stand-in for TI's tools computes."""

import shutil
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from support.product import inspect, layerscope, rows
from support.tidl.compiler import Compiled
from support.tidl.folder import write_work_folder
from support.tidl.models import classifier

NECK = "/neck/Relu_output_0"
POOLED = "/neck/MaxPool_output_0"


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tidl")
    inputs = np.random.default_rng(1).standard_normal((3, 3, 12, 20)).astype(np.float32)
    np.save(folder / "inputs.npy", inputs)
    onnx.save(classifier(), folder / "model.onnx")
    frames = [{"input": sample[None]} for sample in inputs]
    return SimpleNamespace(
        model=folder / "model.onnx",
        inputs=folder / "inputs.npy",
        frames=frames,
        compiled=Compiled(classifier(), frames),
    )


def inspect_folder(case, folder, *more):
    return inspect(folder.parent / "out", case.model, folder, "--input", case.inputs, *more)


def assert_figures_match_numpy(result, case):
    """For every layer of the stand-in, and for the output that the CPU makes."""
    pairs = [[case.compiled.evaluate(frame, quantized) for frame in case.frames] for quantized in (False, True)]
    tensors = {layer.tensor for layers in case.compiled.subgraphs for layer in layers if layer.nodes}
    for tensor in [*tensors, "output"]:
        reference, target = (np.float64([run[tensor] for run in runs]) for runs in pairs)
        expected = 10 * np.log10(np.sum(reference**2) / np.sum((target - reference) ** 2))
        assert rows(result)[tensor]["sqnr_db"] == pytest.approx(expected, abs=0.02), tensor


def nodes_by_layer(result):
    return [layer["nodes"] for layer in result["layers"] if layer["nodes"] and layer["placement"] == "accelerator"]


def true_nodes_by_layer(compiled):
    return [[node.name for node in layer.nodes] for layers in compiled.subgraphs for layer in layers if layer.nodes]


def test_float_traces_hold_their_own_inputs(case, tmp_path):
    result = inspect(tmp_path / "out", case.model, write_work_folder(case.compiled, tmp_path / "work", case.frames))
    assert result["samples"] == 3
    assert_figures_match_numpy(result, case)
    assert nodes_by_layer(result) == true_nodes_by_layer(case.compiled)
    assert rows(result)["/neck/Conv_output_0"]["status"] == "fused"
    assert rows(result)[NECK]["own_sqnr_db"] > rows(result)[NECK]["sqnr_db"]
    assert rows(result, "inputs")["input"]["encoding"]["dtype"] == "int8"
    assert result["unpaired_targets"] == []


def test_integer_traces_are_decoded_with_the_artifacts_scales(case, tmp_path):
    folder = write_work_folder(case.compiled, tmp_path / "work", case.frames, integers=True, as_html=False)
    assert list(folder.rglob("*_0001_0001_00001_00016_00005x00003.y")) and not list(folder.rglob("*_float.bin"))
    result = inspect_folder(case, folder)
    assert_figures_match_numpy(result, case)
    assert (rows(result)[POOLED]["shape"], rows(result)[POOLED]["inferences"]) == ([1, 16, 3, 5], [])


def test_without_traces_it_says_how_to_get_them(case, tmp_path):
    folder = write_work_folder(case.compiled, tmp_path / "work", case.frames)
    for recorded in ("traces_", "outputs_"):
        shutil.rmtree(folder / recorded)
    result = inspect_folder(case, folder)
    assert result["samples"] == 0 and "debug_level 4" in " ".join(result["notes"])
    assert nodes_by_layer(result) == true_nodes_by_layer(case.compiled)
    assert 0.99 < result["acceleration"]["mac_share"] <= 1


@pytest.mark.parametrize(
    "pattern", ["tidl_trace{id:04}_00001_{c:05}_{w:05}x{h:05}", "net_0_{id:04}_{c:05}_{w:05}x{h:05}"]
)
def test_older_trace_names_in_a_folder_of_their_own(case, tmp_path, pattern):
    def name(_, layer):
        return pattern.format(id=layer.index, c=layer.shape[3], h=layer.shape[4], w=layer.shape[5])

    compiled = Compiled(
        classifier(),
        case.frames,
        denied=[
            "Softsign",
            "/neck/Conv",
            "/neck/Relu",
            "MaxPool",
            "/head/Conv",
            "/head/Relu",
            "GlobalAveragePool",
            "Flatten",
            "Gemm",
        ],
    )
    folder = write_work_folder(compiled, tmp_path / "work", case.frames, name=name)
    (folder / "traces_").rename(tmp_path / "elsewhere")
    result = inspect_folder(case, folder, "--tidl-traces", tmp_path / "elsewhere")
    assert rows(result)["/block/Add_output_0"]["sqnr_db"] > 25


def test_traces_of_another_build_are_named_and_left_out(case, tmp_path):
    folder = write_work_folder(case.compiled, tmp_path / "work", case.frames)
    for frame in (folder / "traces_").iterdir():
        trace = next(frame.glob("*_00016_00005x00003_float.bin"))
        trace.rename(trace.with_name(trace.name.replace("00005x", "00009x")))
    result = inspect_folder(case, folder)
    assert rows(result)[POOLED]["sqnr_db"] is None and "00009x00003" in " ".join(result["notes"])


@pytest.mark.parametrize(
    ("fault", "stage", "cause"),
    [
        ({"gain": {NECK: 1.5}}, "TIDL import (32-bit)", "mismatch"),
        ({"narrow": {NECK: 4}}, "TIDL quantization (8-bit)", "clipping"),
    ],
)
def test_the_32_bit_run_tells_import_from_quantization(case, tmp_path, fault, stage, cause):
    for folder, bits in ((tmp_path / "work", 8), (tmp_path / "work" / "tidl32", 32)):
        write_work_folder(Compiled(classifier(), case.frames, bits, **fault), folder, case.frames)
    (tmp_path / "work" / "tidl").symlink_to("../work")
    result = inspect_folder(case, tmp_path / "work")
    assert [entry["name"] for entry in result["stages"]] == ["TIDL import (32-bit)", "TIDL quantization (8-bit)"]
    finding = result["findings"][0]
    assert (finding["tensor"], finding["cause"], finding["stage"]) == (NECK, cause, stage)
    assert result["diagnosis"]["first_bad_stage"] == stage


@pytest.mark.parametrize("spans", [True, False])
def test_tvm_layers_find_their_nodes_by_value(case, tmp_path, spans):
    result = inspect_folder(
        case, write_work_folder(case.compiled, tmp_path / "work", case.frames, tvm=True, spans=spans)
    )
    assert (result["acceleration"]["accelerated_nodes"], result["acceleration"]["nodes"]) == (13, 15)
    assert next(layer["type"].lower() for layer in result["layers"] if layer["placement"] == "cpu") == "softsign"
    assert_figures_match_numpy(result, case)
    assert nodes_by_layer(result) == true_nodes_by_layer(case.compiled)


def test_tvm_artifacts_alone_are_mapped_by_order_and_say_so(case, tmp_path):
    result = inspect(tmp_path / "out", write_work_folder(case.compiled, tmp_path / "work", case.frames, tvm=True))
    assert nodes_by_layer(result) == true_nodes_by_layer(case.compiled)
    assert "by type, size and order" in " ".join(result["notes"])
    assert [layer["name"] for layer in result["layers"] if not layer["inputs"]] == ["tidl_0_i0 (into subgraph 0)"]


def test_artifacts_of_another_model_are_not_forced_onto_it(case, tmp_path):
    other = classifier()
    for node in other.graph.node:
        node.name = "other" + node.name
    folder = write_work_folder(Compiled(other, case.frames), tmp_path / "work", case.frames)
    assert "Only 0 of the 15 nodes" in " ".join(inspect_folder(case, folder)["notes"])


def test_a_tvm_folder_needs_only_its_documented_files(case, tmp_path):
    folder = write_work_folder(case.compiled, tmp_path / "work", case.frames, tvm=True, as_html=False)
    temporary = folder / "artifacts" / "tempDir"
    for undocumented in [*temporary.glob("subgraph*.txt"), *temporary.rglob("*.csv")]:
        undocumented.unlink()
    assert nodes_by_layer(inspect_folder(case, folder)) == true_nodes_by_layer(case.compiled)
    shutil.rmtree(temporary)
    assert "tempDir was kept" in layerscope("inspect", folder, "-o", tmp_path / "out", status=2).stderr


def test_relay_functions_inside_functions_are_followed(tmp_path):
    (tmp_path / "relay_graph.partitioned.txt").write_text(
        """
        def @main(%x: Tensor[(1, 4), float32] /* span=first:0:0 */) -> Tensor[(1, 4), float32] {
          %3 = @tvmgen_default_tidl_main_0(%x) /* ty=Tensor[(1, 4), float32] */;
          %4 = sqrt(2f);
          erf(%3, %4) /* ty=Tensor[(1, 4), float32] span=onnx::Erf_3:0:0 */
        }
        def @tvmgen_default_tidl_main_0(%tidl_0_i0: Tensor[(1, 4), float32], Compiler="tidl") {
          %1 = fn (%FunctionVar_0_0: Tensor[(1, 4), float32], Composite="tidl.dense;{") -> Tensor[(1, 4), float32] {
            %0 = nn.dense(%FunctionVar_0_0, meta[relay.Constant][0], units=None) /* span=first:0:0 */;
            nn.bias_add(%0, meta[relay.Constant][1]) /* ty=Tensor[(1, 4), float32] span=first:0:0 */
          } /* ty=fn (Tensor[(1, 4), float32]) -> Tensor[(1, 4), float32] */;
          %1(%tidl_0_i0)
        }
        """
    )
    layers = inspect(tmp_path / "out", tmp_path)["layers"]
    assert [(layer["name"], layer["type"], layer["placement"], layer["inputs"]) for layer in layers] == [
        ("first", "nn.dense", "accelerator", []),
        ("onnx::Erf_3", "erf", "cpu", ["first"]),
    ]


@pytest.mark.parametrize("lost", [["traces_/1"], ["outputs_/1"], ["traces_/1", "outputs_/0"]])
def test_frames_after_a_lost_one_keep_their_inputs_and_outputs(case, tmp_path, lost):
    folder = write_work_folder(case.compiled, tmp_path / "work", case.frames)
    for frame in lost:
        shutil.rmtree(folder / frame)
    result = inspect_folder(case, folder, "--no-diagnose")
    assert rows(result)[NECK]["sqnr_db"] > 20 and rows(result)["output"]["sqnr_db"] > 20


def test_traces_from_elsewhere_are_not_mixed_with_the_folders_outputs(case, tmp_path):
    folder = write_work_folder(case.compiled, tmp_path / "work", case.frames[::-1])
    board = write_work_folder(case.compiled, tmp_path / "board", case.frames) / "traces_"
    result = inspect_folder(case, folder, "--tidl-traces", board)
    assert rows(result)[NECK]["sqnr_db"] > 20 and rows(result)["output"]["sqnr_db"] is None


def test_a_folder_of_cycle_logs_leaves_the_work_folders_traces_in_use(case, tmp_path):
    folder = write_work_folder(case.compiled, tmp_path / "work", case.frames)
    (tmp_path / "logs").mkdir()
    result = inspect_folder(case, folder, "--tidl-traces", tmp_path / "logs")
    assert_figures_match_numpy(result, case)
    assert "holds no traces" in " ".join(result["notes"])


@pytest.mark.parametrize("damage", ["a frame fewer", "placement"])
def test_a_32_bit_run_that_does_not_fit_is_left_out_with_a_note(case, tmp_path, damage):
    folder = write_work_folder(case.compiled, tmp_path / "work", case.frames)
    write_work_folder(Compiled(classifier(), case.frames, 32), folder / "tidl32", case.frames)
    if damage == "placement":
        (folder / "tidl32" / "artifacts" / "allowedNode.txt").write_text("2 9")
    else:
        shutil.rmtree(folder / "tidl32" / "traces_" / "2")
    result = inspect_folder(case, folder)
    assert len(result["stages"]) == 1 and "Left out the 32-bit run" in " ".join(result["notes"])
