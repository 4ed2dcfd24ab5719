"""Speech and language models as users export and quantize them. Run in an environment of its own: FOLDER WAV"""

import logging
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.quantization import QuantType, matmul_nbits_quantizer, quantize_dynamic

WHISPER = "openai/whisper-tiny"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "The capital of France is Paris, and the capital of Italy is",
    "To make tea, first boil some water and then",
    "def add(a, b):\n    return a",
    "Glaciers carve deep valleys over thousands of",
]


def export(name: str, folder: Path, file: str) -> Path:
    if not (folder / file).exists():
        from optimum.exporters.onnx import main_export

        main_export(name, folder, do_validation=False)
    return folder / file


def save_samples(folder: Path, samples: list[dict[str, Any]]) -> None:
    folder.mkdir(exist_ok=True)
    for index, sample in enumerate(samples):
        np.savez(folder / f"{index:02}.npz", **sample)


def empty_cache(session: Any) -> dict[str, Any]:
    shapes = {port.name: port.shape for port in session.get_inputs() if port.name.startswith("past_key_values")}
    return {name: np.zeros((1, shape[1], 0, shape[3]), np.float32) for name, shape in shapes.items()}


def step(session: Any, sample: dict[str, Any]) -> dict[str, Any]:
    """The inputs for the next token. With its cache in use, Whisper does not return the encoder's part of it."""
    results = dict(zip((port.name for port in session.get_outputs()), session.run(None, sample)))
    cache = {name.replace("present", "past_key_values"): value for name, value in results.items() if value.size}
    return sample | {"input_ids": cache.pop("logits")[:, -1:].argmax(-1)} | cache


def whisper(folder: Path, recording: Path) -> None:
    from transformers import WhisperProcessor

    decoder, encoder = export(WHISPER, folder, "decoder_model_merged.onnx"), folder / "encoder_model.onnx"
    processor = WhisperProcessor.from_pretrained(folder)
    with wave.open(str(recording)) as file:
        sound = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
    features = [dict(processor(part, sampling_rate=16000, return_tensors="np")) for part in np.array_split(sound, 2)]
    save_samples(folder / "speech", features)

    session = ort.InferenceSession(decoder)
    start = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    steps = [
        empty_cache(session)
        | {
            "input_ids": np.array([processor.tokenizer.convert_tokens_to_ids(start)]),
            "encoder_hidden_states": ort.InferenceSession(encoder).run(None, features[0])[0],
            "use_cache_branch": np.array([False]),
        }
    ]
    while len(steps) < 7:
        steps.append(step(session, steps[-1]) | {"use_cache_branch": np.array([True])})
    save_samples(folder / "cached_steps", steps[1:])
    save_samples(folder / "all_steps", steps)
    for model in (encoder, decoder):
        quantize_dynamic(
            model,
            model.with_suffix(".int8.onnx"),
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            weight_type=QuantType.QInt8,
            extra_options={"EnableSubgraph": True},
        )


def smol(folder: Path) -> None:
    from transformers import AutoTokenizer

    model = export(SMOL, folder, "model.onnx")
    session, tokenizer = ort.InferenceSession(model), AutoTokenizer.from_pretrained(folder)
    samples = []
    for prompt in PROMPTS:
        tokens = np.array([tokenizer(prompt).input_ids])
        count = tokens.shape[1]
        first = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "position_ids": np.arange(count)[None]}
        later = {"attention_mask": np.ones((1, count + 1), np.int64), "position_ids": np.array([[count]])}
        samples += [first | empty_cache(session), step(session, first | empty_cache(session)) | later]
    save_samples(folder / "steps", samples)
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, model.with_suffix(".q4.onnx"))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    whisper(Path(sys.argv[1]) / "whisper", Path(sys.argv[2]))
    smol(Path(sys.argv[1]) / "smol")
