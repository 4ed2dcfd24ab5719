"""The built-in quantizer beside ONNX Runtime's quantize_static, on the shared float models."""

import logging
import subprocess
import tempfile
import wave
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper, version_converter

from bench.common import BINARY, SHARED, print_table
from bench.stock_runtime import Outputs, Sample, load_samples, mean_db, quantize_static, run

MODELS = SHARED / "data" / "models"
FILES = (
    "mnist/mnist-12.onnx",
    "mlperf_resnet8/pretrainedResnet.onnx",
    "mlperf_kws/kws_ref_model_float32.onnx",
    "ppocr_cls/ch_ppocr_mobile_v2.0_cls_infer.onnx",
    "yunet/yunet_s_640_640.onnx",
    "gtcrn/gtcrn_simple.onnx",
)


def speech_frames(model: Path, count: int = 200) -> list[Sample]:
    """GTCRN's inputs for the start of its recording, each with the state that the float model had there."""
    with wave.open(str(model.parent / "mix.wav")) as file:
        audio = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
    session = ort.InferenceSession(str(model))
    state: dict[str, Any] = {i.name: np.zeros(i.shape, np.float32) for i in session.get_inputs()[1:]}
    samples = []
    for start in range(0, count * 256, 256):
        spectrum = np.fft.rfft(audio[start : start + 512] * np.sqrt(np.hanning(513)[:-1]))
        samples.append({"mix": np.stack([spectrum.real, spectrum.imag], -1)[None, :, None].astype(np.float32), **state})
        state = dict(zip(state, session.run(None, samples[-1])[1:]))
    return samples


def samples_for(model: Path) -> list[Sample]:
    if model.parent.name == "gtcrn":
        return speech_frames(model)
    if model.parent.name == "mlperf_kws":  # It comes without inputs.
        noise = np.random.default_rng(0).normal(0, 10, (100, 1, 49, 10, 1)).astype(np.float32)
        return [{"input_1": sample} for sample in noise]
    return load_samples(model.parent / "inputs")


def prepared_for_peer(model: Path, path: Path) -> Path:
    """The opset that per-channel weights need, with constants and BatchNorm folded, as its documentation advises."""
    proto = onnx.load(model)
    if next(o.version for o in proto.opset_import if not o.domain) < 13:
        proto = version_converter.convert_version(proto, 13)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(proto.SerializeToString(), options)
    return path


def spread(model: Path, samples: list[Sample], expected: Outputs) -> str:
    """The lowest and highest SQNR when the activations' scales move by about a millionth, which no setting decides."""
    random, scores = np.random.default_rng(0), []
    for _ in range(8):
        proto = onnx.load(model)
        scales = {n.input[1] for n in proto.graph.node if n.op_type == "QuantizeLinear"}
        for tensor in (t for t in proto.graph.initializer if t.name in scales):
            moved = numpy_helper.to_array(tensor) * (1 + random.normal(0, 1e-6))
            tensor.CopyFrom(numpy_helper.from_array(moved.astype(np.float32), tensor.name))
        scores.append(mean_db(expected, run(proto, samples)))
    return f"{min(scores):.1f} to {max(scores):.1f}"


def compare(model: Path, weight_scales: str, folder: Path) -> list[object]:
    samples = samples_for(model)
    for index, sample in enumerate(samples):
        np.savez(folder / f"{index:03}.npz", **sample)
    flags = ["--weight-scales", weight_scales, "--no-timing", "--no-diagnose"]
    subprocess.run(
        [BINARY, "inspect", model, "--input", folder, "-o", folder / "out", *flags], check=True, capture_output=True
    )
    expected = run(model, samples)
    ours = mean_db(expected, run(folder / "out" / "quantized.onnx", samples))
    try:
        source = prepared_for_peer(model, folder / "prepared.onnx")
        quantized = quantize_static(source, folder / "peer.onnx", samples, per_channel=weight_scales == "per-channel")
        theirs = mean_db(expected, run(quantized, samples))
    except Exception as error:
        return [model.parent.name, weight_scales, f"{ours:.1f}", f"fails ({type(error).__name__})", ""]
    difference = f"{ours - theirs:+.1f}"
    if ours < theirs - 0.5:
        chance = [spread(path, samples, expected) for path in (folder / "out" / "quantized.onnx", quantized)]
        difference += f" (by chance: {chance[0]}, against {chance[1]})"
    return [model.parent.name, weight_scales, f"{ours:.1f}", f"{theirs:.1f}", difference]


def main() -> None:
    logging.disable(logging.WARNING)
    rows = []
    for file in FILES:
        for weight_scales in ("per-channel", "per-tensor"):
            with tempfile.TemporaryDirectory() as scratch:
                rows.append(compare(MODELS / file, weight_scales, Path(scratch)))
    header = ["Model", "Weight scales", "layerscope, dB", "quantize_static, dB", "Difference"]
    print_table("Output SQNR at 8 bits, calibrated by min-max on the same samples", header, rows)


if __name__ == "__main__":
    main()
