"""A DLC on a device: a real sshd, a stand-in adb, and stand-in SNPE tools that compute their dumps."""

import functools
import http.server
import os
import shutil
import signal
import threading

import numpy as np
import pytest
from onnxruntime.quantization import QuantType
from stand_ins.qualcomm.converter import convert
from support import oracle
from support.product import layerscope, load_result, rows
from support.qualcomm import FIRST, SERIAL, build_models, device_values, has_ended, wait_until, with_scaled_step
from support.sshd import write_script

DUMPED = [FIRST, "/a/b", "/a.b", "onnx::Conv_9", "output0"]
QUICK = ["--no-diagnose", "--no-timing", "--limit", "2"]
both_transports = pytest.mark.parametrize("transport", ["adb", "ssh"])


def assert_figures(result, models, count):
    assert result["samples"] == count
    reference = oracle.run_model(models.reference, models.samples[:count], every_tensor=True)
    device = device_values(models, models.samples[:count])
    for name in DUMPED:
        expected = oracle.sqnr_db([s[name] for s in reference], [s[name] for s in device])
        assert rows(result)[name]["sqnr_db"] == pytest.approx(expected, abs=0.01), name


@pytest.mark.parametrize("transport", ["ssh", "adb", "old adb", "local"])
def test_every_layer_is_compared_and_timed_in_bounded_batches(board, models, transport):
    result = board.inspect(models, transport, "--device-batch", "6")
    assert_figures(result, models, 12)
    assert rows(result)["/a/raw"]["status"] == "fused"
    assert rows(result)["/a.b"]["permutation"] == [0, 3, 1, 2]
    assert not {f["cause"] for f in result["findings"]} & {"mismatch", "runtime", "input"}
    assert not result["run"]["partial"] and board.is_clean()

    runs = board.log("runs")
    debug_runs = [run for run in runs if "--debug" in run["arguments"]]
    assert max(run["lines"] for run in debug_runs) <= 6 and sum(run["lines"] for run in debug_runs) == 12
    assert all(run["leftovers"] == 0 and run["folder_mode"] == 0o700 for run in runs)

    warm = np.mean([counts for log in board.log("timings") for counts in log["cycles"][1:]], axis=0)
    fused = rows(result, "layers")["/a/Conv"]
    assert (fused["nodes"], fused["placement"]) == (["/a/Conv", "/a/Relu"], "accelerator")
    assert [t["cycles"] for t in fused["times"] if t["source"] == "measured"] == [pytest.approx(warm[2])]


@both_transports
@pytest.mark.parametrize("broken_run", ["plain", "debug"])
def test_a_probed_run_that_differs_from_the_deployed_one_is_a_finding(board, models, transport, broken_run):
    board.misbehave(nan=broken_run)
    result = board.inspect(models, transport, "--no-timing", "--limit", "3")
    assert result["findings"][0]["cause"] == "runtime"


@pytest.mark.parametrize(("factor", "cause"), [(0.1, "clipping"), (40, "resolution")])
def test_a_planted_fault_is_named(board, models, tmp_path, factor, cause):
    dlc = with_scaled_step(models, "/a.b", factor, tmp_path / "faulty.dlc")
    finding = board.inspect(models, "adb", "--no-timing", dlc=dlc)["findings"][0]
    assert (finding["tensor"], finding["cause"]) == ("/a.b", cause)


@both_transports
def test_odd_names_are_harmless(board, models, tmp_path, transport):
    write_script(board.programs / "x", f"touch {tmp_path}/ran")
    dlc = shutil.copy(models.dlc, tmp_path / "a b;$(x).dlc")
    board.misbehave(unlisted="/it's $(x)/`x`;x/tensor")
    result = board.inspect(models, transport, *QUICK, "--device-env", "NOTE=it's $(x)", dlc=dlc)
    assert_figures(result, models, 2)
    assert result["unpaired_targets"] == ["it's $(x)/`x`;x/tensor"]
    assert board.is_clean() and not (tmp_path / "ran").exists()


def test_an_unlisted_file_does_not_take_a_similar_name(board, models):
    board.misbehave(unlisted="model_0_conv_Conv_output_0")
    result = board.inspect(models, "local", *QUICK, "--snpe-runtime", "gpu", "--snpe-args=--perf_profile burst")
    assert_figures(result, models, 2)
    arguments = board.log("runs")[0]["arguments"]
    assert {"--use_gpu", "burst"} <= set(arguments) and not {"--use_dsp", "balanced"} & set(arguments)


def test_a_name_that_leads_out_of_the_folder_is_refused(board, models, tmp_path):
    nodes = [oracle.node("Neg", "images", "../../../../up"), oracle.node("Neg", "../../../../up", "y")]
    model = oracle.save_model(tmp_path / "up.onnx", nodes, {"images": [1, 3, 8, 8]}, ["y"])
    board.inspect(models, "adb", dlc=convert(model, model, tmp_path / "up.dlc"), status=2)
    assert "outside its folder" in board.done.stderr and board.is_clean() and not board.log("runs")


@pytest.mark.parametrize("transport", ["ssh without sftp", "old adb"])
def test_a_failed_run_keeps_the_finished_samples(board, models, transport):
    board.misbehave(fail_at=10)
    result = board.inspect(models, transport, "--device-batch", "4", status=3)
    assert_figures(result, models, 10)
    assert result["run"]["partial"] and board.is_clean()
    assert all("DSP runtime crashed; it was reset" in text for text in (result["run"]["failure"], board.done.stderr))


def test_a_failure_in_the_first_batch_keeps_its_finished_samples(board, models):
    board.misbehave(fail_at=3)
    assert_figures(board.inspect(models, "adb", status=3), models, 3)


@both_transports
def test_a_failure_before_any_sample_gives_the_message(board, models, transport):
    board.misbehave(fail_at=0)
    assert board.inspect(models, transport, status=3) is None
    assert "error_code=1002" in board.done.stderr and board.is_clean()


def test_dumps_cut_short_by_a_full_disk_are_not_compared(board, models):
    board.misbehave(disk_full_at=9)
    result = board.inspect(models, "adb", status=3)
    assert_figures(result, models, 9)
    assert "disk full" in result["run"]["failure"]


def test_unplugging_adb(board, models):
    board.misbehave(unplug_at=9)
    result = board.inspect(models, "old adb", "--device-batch", "4", status=3)
    assert_figures(result, models, 8)
    assert "lost the connection" in result["run"]["failure"] and "could not remove" in board.done.stderr


def test_losing_ssh(board, models):
    board.misbehave(hang_at=9)
    process, runner = board.start_until_hanging(models, "ssh", "--device-batch", "4")
    board.sshd.stop()
    said = process.communicate(timeout=120)[1]
    os.kill(runner, signal.SIGKILL)
    assert process.returncode == 3 and "lost the connection" in said
    assert_figures(load_result(board.folder / "out"), models, 8)


@both_transports
def test_ctrl_c_stops_the_runner_and_cleans_up(board, models, transport):
    board.misbehave(hang_at=1)
    process, runner = board.start_until_hanging(models, transport)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=120)
    assert process.returncode == 130 and board.is_clean()
    wait_until(lambda: has_ended(runner))


def test_a_hanging_runner_times_out(board, models):
    write_script(board.programs / "snpe-net-run", f"echo $$ > {board.folder}/hanging; exec sleep 600")
    board.inspect(models, "adb", "--device-timeout", "3", status=3)
    assert "timed out" in board.done.stderr and board.is_clean()
    wait_until(lambda: has_ended(int((board.folder / "hanging").read_text())))


def test_an_unknown_host_key_is_refused(board, models):
    board.address("ssh")
    board.sshd.known_hosts.write_text("")
    board.inspect(models, "ssh", status=3)
    assert "Host key verification failed" in board.done.stderr and board.sshd.known_hosts.read_text() == ""


@pytest.mark.parametrize(
    ("serials", "state", "address", "status", "message"),
    [
        ([SERIAL, "10.0.0.2:5555"], "device", "adb", 2, "several devices"),
        ([SERIAL], "device", "adb:other", 3, "no device 'other'"),
        ([], "device", "adb", 3, "finds no device"),
        ([SERIAL], "unauthorized", "adb", 3, "unauthorized"),
        ([SERIAL], "device", "usb", 2, "is not a device"),
    ],
)
def test_no_device_is_chosen_silently(board, models, serials, state, address, status, message):
    board.attach(*serials, state=state)
    board.inspect(models, address, status=status)
    assert message in board.done.stderr and not board.log("runs")


@pytest.mark.parametrize("destination", ["-oProxyCommand=x", "a b", "127.0.0.1:port", "127.0.0.1:70000", "root@"])
def test_a_malformed_ssh_destination_never_reaches_ssh(board, models, destination):
    write_script(board.programs / "ssh", "exit 99")
    done = board.run("inspect", models.reference, models.dlc, "--random", 1, f"--device=ssh:{destination}", status=2)
    assert "not an ssh destination" in done.stderr


def test_a_command_too_long_for_old_adb(board, models):
    assert_figures(board.inspect(models, "old adb", *QUICK, "--device-env", "LONG=" + "x" * 5000), models, 2)


def test_missing_tools_are_named(board, models):
    (board.programs / "snpe-diagview").unlink()
    assert "snpe-diagview is not on PATH" in " ".join(board.inspect(models, "adb", "--limit", "1")["notes"])
    for tool, advice in ("snpe-net-run", "--device-env PATH"), ("snpe-dlc-info", "envsetup.sh"):
        (board.programs / tool).unlink()
        board.inspect(models, "adb", status=3)
        assert tool in board.done.stderr and advice in board.done.stderr


def test_sixteen_bits_and_an_input_whose_sizes_fit_both_layouts(board, tmp_path):
    models = build_models(tmp_path, channels=8, activation_type=QuantType.QUInt16)
    board.misbehave(old_viewer=True)
    result = board.inspect(models, "adb", "--limit", "2", "--no-diagnose")
    assert_figures(result, models, 2)
    assert "fit both layouts" in " ".join(result["notes"])
    assert any(time["cycles"] for time in rows(result, "layers")["head"]["times"])


def test_a_dlc_alone_shows_its_layers(board, models):
    layerscope("inspect", models.dlc, "-o", "out", **board.options())
    assert rows(load_result(board.folder / "out"), "layers")["head"]["shape"] == [1, 8, 8, 4]
    done = layerscope("inspect", models.reference, models.dlc, "--input", models.inputs, status=2, **board.options())
    assert "--device" in done.stderr


def test_a_dlc_over_http(board, models):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=models.dlc.parent)
    board.environment["no_proxy"] = "127.0.0.1"
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        assert_figures(board.inspect(models, "local", *QUICK, dlc=f"{site}/model.dlc?signature=secret"), models, 2)
        assert "secret" not in (board.folder / "out" / "result.json").read_text() + board.done.stderr
        board.inspect(models, "local", dlc=f"{site}/absent.dlc", status=3)
        assert "404" in board.done.stderr
        server.shutdown()


@pytest.mark.parametrize(("url", "tool", "call"), [("s3", "aws", "s3 cp s3"), ("gcs", "gcloud", "storage cp gs")])
def test_a_dlc_in_a_bucket(board, models, url, tool, call):
    write_script(board.programs / tool, f'[ "$1 $2 $3" = "{call}://bucket/m.dlc" ] && cp {models.dlc} "$4"')
    assert board.inspect(models, "local", *QUICK, dlc=f"{url}://bucket/m.dlc")["samples"] == 2


def test_an_ignored_sigchld_is_named_and_does_not_hang(board, models):
    def ignore_children():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    arguments = board.inspect_arguments(models, "adb")
    assert "SIGCHLD" in layerscope(*arguments, status=3, preexec_fn=ignore_children, **board.options()).stderr
