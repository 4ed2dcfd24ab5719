"""`tidlrunner-cli inspect`. TIDL_STAND_IN holds JSON: "fail" ("import" or "inference"), or `Compiled`'s "gain" and
"narrow". Like the real tool, it exits with 0 after a failure or an unknown flag."""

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
from support.tidl.folder import write, write_artifacts, write_frames, write_work_folder

FLAGS = """config_path model_path run_dir target_device num_frames tensor_bits data_name data_path preprocess_name crop
tidl_offload deny_list_layer_type deny_list_layer_name_search calibration_iterations"""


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


def centre_crop(image, size):
    top, left = (int((side - size + 1) * 0.5) for side in image.shape[:2])
    return image[top : top + size, left : left + size]


def load_frames(config, flags, model, shuffle):
    """Only compiling shuffles."""
    loader = config.get("dataloader", {})
    data_path, preprocess = flags.data_path or loader.get("path"), config.get("preprocess", {})
    if not (flags.data_name or loader.get("name")):
        shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim]
        return list(np.random.default_rng(0).random((12, *shape), np.float32))
    if preprocess.get("audio_model_type") == "gcrn":
        return [gcrn_spectrum(path) for path in sorted(Path(data_path, "test", "noisy").glob("*.wav"))]
    if not (config.get("task_type") or flags.preprocess_name):
        raise RuntimeError("ERROR: the images were not preprocessed")
    files = os.listdir(data_path)
    if shuffle:
        random.Random(1).shuffle(files)
    mean = config["session"].get("input_mean", [123.675, 116.28, 103.53])
    scale = config["session"].get("input_scale", [0.017125, 0.017507, 0.017429])
    images = [(np.asarray(Image.open(Path(data_path, file))) - mean) * scale for file in files]
    images = [centre_crop(image, int(flags.crop)) if flags.crop else image for image in images]
    return [image.transpose(2, 0, 1)[None].astype(np.float32) for image in images]


def parse_flags():
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["inspect"])
    for flag in FLAGS.split():
        parser.add_argument(f"--{flag}")
    flags, unknown = parser.parse_known_args()
    if unknown:
        raise RuntimeError(f"ERROR: unknown arguments: {unknown}")
    return flags


def inspect():
    flags = parse_flags()
    faults = json.loads(os.environ.get("TIDL_STAND_IN", "{}"))
    failing = faults.pop("fail", None)
    print("INFO: starting model import")
    if failing == "import":
        raise RuntimeError("TIDL Compute Import Failed.")

    config = {"session": {"session_name": "onnxrt"}}
    if flags.config_path:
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
    source = flags.model_path or Path(flags.config_path).parent / session["model_path"]
    model = onnx.load(shutil.copy(source, run_dir / "model"))
    frames, shuffled = (
        [{model.graph.input[0].name: frame} for frame in load_frames(config, flags, model, shuffle)]
        for shuffle in (False, True)
    )

    denied = (flags.deny_list_layer_type or options.get("deny_list:layer_type", "")).split(",")
    if not session["tidl_offload"]:
        on_arm = Compiled(model, frames[:1], denied=[node.op_type for node in model.graph.node])
        write_frames(on_arm, run_dir, frames[: int(flags.num_frames)])
        return
    calibration = shuffled[: options.get("advanced_options:calibration_frames", 12)]
    for folder, bits in ((run_dir, options["tensor_bits"]), (run_dir / "tidl32", 32)):
        compiled = Compiled(model, calibration, bits, denied, **faults)
        if failing == "inference":
            write_artifacts(compiled, folder, compiled.evaluate(frames[0], quantized=False))
            raise RuntimeError("ERROR: the inference failed")
        write_work_folder(compiled, folder, frames[: int(flags.num_frames)], tvm=session["session_name"] == "tvmrt")
        print(f"INFO: TIDL traces generated at {bits} bits")
    (run_dir / "tidl").symlink_to(f"../{run_dir.name}")
    write(run_dir / "inspect" / "modelinspector.html", ["<html>TI's own report on ~/layerscope/net.onnx</html>"])
    write(run_dir / "inspect" / "modelinspector.json", ['{"from": "TI"}'])
    write(run_dir / "analyze.xlsx", ["TI's own spreadsheet"])


if __name__ == "__main__":
    try:
        inspect()
    except RuntimeError as error:
        print(error)
