"""`tidlrunner-cli inspect`. TIDL_STAND_IN holds JSON: "fail", or `Compiled`'s "gain" and "narrow"."""

import argparse
import json
import os
import random
import shutil
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import yaml
from PIL import Image

from support.tidl.compiler import Compiled
from support.tidl.folder import write, write_frames, write_work_folder


def install(folder):
    """Makes `folder/tidlrunner-cli`, and returns an environment that finds it."""
    program = Path(folder) / "tidlrunner-cli"
    tests = Path(__file__).resolve().parents[2]
    write(program, ["#!/bin/sh", f'PYTHONPATH="{tests}" exec "{sys.executable}" -m support.tidl.runner "$@"'])
    program.chmod(0o755)
    return os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def gcrn_spectrum(path):
    with wave.open(str(path)) as file:
        signal = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
    padded = np.pad(np.pad(signal, (0, max(0, 64000 - signal.size)))[:64000], 160, mode="reflect")
    spectrum = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, 320)[::160] * np.hamming(320))
    return np.stack([spectrum.real, spectrum.imag])[None].astype(np.float32)


def load_frames(config, data_path):
    if config["preprocess"].get("audio_model_type") == "gcrn":
        return [gcrn_spectrum(path) for path in sorted(Path(data_path, "test", "noisy").glob("*.wav"))]
    files = os.listdir(data_path)
    random.Random(1).shuffle(files)
    mean, scale = config["session"]["input_mean"], config["session"]["input_scale"]
    images = [(np.asarray(Image.open(Path(data_path, file))) - mean) * scale for file in files]
    return [image.transpose(2, 0, 1)[None].astype(np.float32) for image in images]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["inspect"])
    for flag in (
        "config_path",
        "run_dir",
        "target_device",
        "num_frames",
        "tensor_bits",
        "data_path",
        "tidl_offload",
        "deny_list_layer_type",
    ):
        parser.add_argument(f"--{flag}")
    flags, _ = parser.parse_known_args()
    faults = json.loads(os.environ.get("TIDL_STAND_IN", "{}"))
    print("INFO: starting model import")
    if faults.get("fail"):
        sys.exit("TIDL Compute Import Failed.")

    config = yaml.safe_load(Path(flags.config_path).read_text())
    session = config["session"]
    options = session.setdefault("runtime_options", {})
    options["tensor_bits"] = int(flags.tensor_bits or options.get("tensor_bits", 8))
    session["target_device"] = flags.target_device
    session["tidl_offload"] = yaml.safe_load(flags.tidl_offload or str(session.get("tidl_offload", True)))
    run_dir = Path(flags.run_dir)
    shutil.rmtree(run_dir, ignore_errors=True)
    write(run_dir / "config.yaml", [yaml.safe_dump(config)])
    write(run_dir / "arguments.json", [json.dumps(sys.argv[1:])])
    (run_dir / "model").mkdir()
    (run_dir / "artifacts").mkdir()
    model = onnx.load(shutil.copy(Path(flags.config_path).parent / session["model_path"], run_dir / "model"))
    frames = [
        {model.graph.input[0].name: frame}
        for frame in load_frames(config, flags.data_path or config["dataloader"]["path"])
    ]

    denied = (flags.deny_list_layer_type or options.get("deny_list:layer_type", "")).split(",")
    if not session["tidl_offload"]:
        on_arm = Compiled(model, frames[:1], denied=[node.op_type for node in model.graph.node])
        write_frames(on_arm, run_dir, frames[: int(flags.num_frames)])
        return
    calibration = frames[: options.get("advanced_options:calibration_frames", 12)]
    for folder, bits in ((run_dir, options["tensor_bits"]), (run_dir / "tidl32", 32)):
        compiled = Compiled(model, calibration, bits, denied, **faults)
        write_work_folder(compiled, folder, frames[: int(flags.num_frames)], tvm=session["session_name"] == "tvmrt")
        print(f"INFO: TIDL traces generated at {bits} bits")
    (run_dir / "tidl").symlink_to(f"../{run_dir.name}")
    write(run_dir / "inspect" / "modelinspector.html", ["<html>TI's own report on ~/layerscope/net.onnx</html>"])


if __name__ == "__main__":
    main()
