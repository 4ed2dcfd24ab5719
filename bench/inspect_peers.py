"""What `inspect` is measured against. Usage: PEER REFERENCE TARGET SAMPLES SECONDS_FILE"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.quantization import qdq_loss_debug as peer

from bench.networks import Reader


def floor(reference: Path, target: Path, files: list[Path]) -> None:
    """Both models with each quantized activation and its float partner tapped, and no statistics."""
    models = onnx.load(reference), onnx.load(target)
    quantizers = [node for node in models[1].graph.node if node.op_type == "QuantizeLinear"]
    codes = {node.output[0] for node in quantizers}
    sources = {node.input[0] for node in quantizers}
    taps = (
        [name for node in models[0].graph.node for name in node.output if name in sources],
        [node.output[0] for node in models[1].graph.node if node.input[0] in codes],
    )
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Idle threads of one session would otherwise take the cores from the other.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    sessions = []
    for model, names in zip(models, taps):
        model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n != model.graph.output[0].name)
        sessions.append(ort.InferenceSession(model.SerializeToString(), options))
    for path in files:
        sample = {"x": np.load(path)}
        for session in sessions:
            session.run(None, sample)


def qdq_loss_debug(reference: Path, target: Path, files: list[Path]) -> None:
    """ONNX Runtime's own debugger, used as its documentation shows."""
    activations = []
    with tempfile.TemporaryDirectory() as folder:
        for model in (target, reference):
            tapped = Path(folder) / model.name
            peer.modify_model_output_intermediate_tensors(model, tapped)
            activations.append(peer.collect_activations(str(tapped), Reader(files)))
    peer.compute_activation_error(peer.create_activation_matching(*activations))
    peer.compute_weight_error(peer.create_weight_matching(str(reference), str(target)))


def polygraphy(reference: Path, target: Path, files: list[Path]) -> None:
    """NVIDIA's comparison of every tensor that has one name in both models, as `--onnx-outputs mark all` makes it."""
    from polygraphy import constants
    from polygraphy.backend.onnx import BytesFromOnnx, ModifyOutputs, OnnxFromPath
    from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
    from polygraphy.comparator import Comparator

    tapped = (ModifyOutputs(OnnxFromPath(str(model)), outputs=constants.MARK_ALL) for model in (reference, target))
    runners = [OnnxrtRunner(SessionFromOnnx(BytesFromOnnx(model))) for model in tapped]
    Comparator.compare_accuracy(Comparator.run(runners, data_loader=[{"x": np.load(path)} for path in files]))


PEERS = {"floor": floor, "qdq_loss_debug": qdq_loss_debug, "polygraphy": polygraphy}

if __name__ == "__main__":
    reference, target, samples, seconds_file = map(Path, sys.argv[2:])
    start = time.perf_counter()
    PEERS[sys.argv[1]](reference, target, sorted(samples.iterdir()))
    seconds_file.write_text(str(time.perf_counter() - start))
