"""Whatever stops a command, the files of earlier runs stay whole, and the user's own are never touched."""

import ctypes
import os
import pty
import resource
import shutil
import signal
import subprocess

import pytest
from support.product import BINARY, DIGITS, layerscope

FLOAT, INT8, INPUTS = DIGITS / "float.onnx", DIGITS / "int8.onnx", DIGITS / "inputs.npy"
DATA = ("--input", INPUTS, "--limit", 4)
OUT = "résultats du run"
COMMANDS = {
    "inspect": ("inspect", FLOAT, INT8, *DATA, "--reproduce", "conv2", "-o", OUT),
    "simulation": ("inspect", FLOAT, *DATA, "-o", OUT),
    "shard": ("inspect", FLOAT, INT8, *DATA, "--shard", "1/1", "-o", OUT),
    "merge": ("merge", "shard", "-o", OUT),
    "fix": ("fix", FLOAT, INT8, *DATA, "--min-sqnr", 10, "-o", OUT),
    "dump": ("dump", FLOAT, *DATA, "-o", OUT),
    "diff": ("diff", INPUTS, INPUTS, "-o", f"{OUT}/diff.csv"),
    "report": ("report", "shard", "-o", f"{OUT}/page.html"),
}
OWN_FILES = {"mine.txt": b"keep me", ".hidden": b"and me", "0/mine.npy": b"me too", "reproduce/1_conv2/notes": b"also"}


def snapshot(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run_once(tmp_path, command):
    """The folder of an earlier run, with the user's files in it."""
    out = tmp_path / OUT
    for name, content in OWN_FILES.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(content)
    if "shard" in COMMANDS[command]:
        layerscope(*COMMANDS["shard"][:-1], "shard", cwd=tmp_path)
    layerscope(*COMMANDS[command], cwd=tmp_path)
    return out, snapshot(out)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_run_deletes_nothing(tmp_path, command):
    out, before = run_once(tmp_path, command)
    layerscope(*COMMANDS[command], cwd=tmp_path)
    after = snapshot(out)
    assert after.keys() == before.keys() > OWN_FILES.keys()
    assert {name: after[name] for name in OWN_FILES} == OWN_FILES


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk(tmp_path, command):
    out, before = run_once(tmp_path, command)
    # Marked, so that a file that was replaced shows even if the run would write the same bytes again.
    for name in before.keys() - OWN_FILES.keys():
        if not name.startswith("reproduce"):
            (out / name).write_bytes(before[name] + b"\n")
    before = snapshot(out)
    room = max(map(len, before.values())) * 9 // 10  # For all but the largest files.

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    flags = ["--no-timing"] if COMMANDS[command][0] == "inspect" else []
    done = layerscope(*COMMANDS[command], *flags, status=2, cwd=tmp_path, preexec_fn=limit_file_size)
    assert OUT in done.stderr and "cannot write" in done.stderr
    assert snapshot(out) == before


def heed_permissions():
    """Root writes anywhere, unless the child gives up that right."""
    capbset_drop, cap_dac_override = 24, 1
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(capbset_drop, cap_dac_override, 0, 0, 0) == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_a_read_only_folder(tmp_path, command):
    out, before = run_once(tmp_path, command)
    out.chmod(0o555)
    done = layerscope(*COMMANDS[command], status=2, cwd=tmp_path, preexec_fn=heed_permissions)
    out.chmod(0o755)
    assert OUT in done.stderr and "cannot write" in done.stderr
    assert snapshot(out) == before


def test_a_file_in_place_of_the_folder(tmp_path):
    out, before = run_once(tmp_path, "inspect")
    assert "mine.txt is a file" in layerscope("inspect", FLOAT, *DATA, "-o", out / "mine.txt" / "x", status=2).stderr
    assert snapshot(out) == before


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
@pytest.mark.parametrize(("command", "models"), [("inspect", [FLOAT, INT8]), ("dump", [FLOAT])])
def test_an_interruption_at_the_progress_bar(tmp_path, command, models, signal_number, status):
    out, before = run_once(tmp_path, command)
    ours, terminal = pty.openpty()
    process = subprocess.Popen([BINARY, command, *models, "--random", "5000000", "-o", out], stderr=terminal)
    os.close(terminal)
    shown = b""
    while shown.count(b"/5000000") < 2:  # The second drawing comes after some samples.
        shown += os.read(ours, 1024)
    process.send_signal(signal_number)
    assert process.wait(timeout=60) == status
    os.close(ours)
    after = snapshot(out)
    if signal_number == signal.SIGKILL:
        after = {name: content for name, content in after.items() if ".layerscope-" not in name}
    assert after == before


def test_a_simulation_spares_the_users_own_quantized_model(tmp_path):
    shutil.copyfile(INT8, tmp_path / "quantized.onnx")
    assert "would overwrite it" in layerscope("inspect", FLOAT, *DATA, "-o", tmp_path, status=2).stderr
    assert snapshot(tmp_path) == {"quantized.onnx": INT8.read_bytes()}


def test_a_link_to_standard_output_is_written_through(tmp_path):
    """As /dev/stdout is, which root could replace."""
    link, log = tmp_path / "stdout", tmp_path / "log"
    link.symlink_to("/proc/self/fd/1")
    log.write_text("earlier\n")
    with log.open("a") as stdout:
        subprocess.run([BINARY, "diff", INPUTS, INPUTS, "-o", link], stdout=stdout, check=True)
    assert link.is_symlink()
    assert log.read_text().startswith("earlier\nLeft Files,") and "1 identical" in log.read_text()


def test_a_summary_that_cannot_be_written_is_an_error(tmp_path):
    with open("/dev/full", "w") as stdout:
        done = subprocess.run([BINARY, "inspect", FLOAT, INT8, "-i", INPUTS, "-o", tmp_path], stdout=stdout)
    assert done.returncode == 2
