"""NNCF's search for a goal. Run in its own environment: MODEL INPUTS MIN_SQNR OUTPUT. Prints its CPU seconds."""

import logging
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort

from bench.stock_runtime import load_samples, run, worst_db

# NNCF bounds the drop from the float model's score, so that score has to be finite.
FLOAT_DB = 100.0


class Session(ort.InferenceSession):  # type: ignore[misc]
    """Threads that spin while they wait would count as NNCF's CPU time."""

    def __init__(self, model: Any, sess_options: Any = None, **others: Any) -> None:
        options = sess_options or ort.SessionOptions()
        options.intra_op_num_threads = 1
        super().__init__(model, options, **others)


def main() -> None:
    os.environ["NNCF_CI"] = "1"  # Turns its telemetry off.
    import nncf

    ort.InferenceSession = Session

    nncf.set_log_level(logging.ERROR)
    model, samples, goal = onnx.load(sys.argv[1]), load_samples(Path(sys.argv[2])), float(sys.argv[3])
    start = time.process_time()
    expected = run(model, samples)

    def score(candidate: Any, indices: Iterable[int]) -> tuple[float, list[float]]:
        chosen = list(indices)
        reference, outputs = [expected[i] for i in chosen], run(candidate, [samples[i] for i in chosen])
        each = [min(worst_db([r], [t]), FLOAT_DB) for r, t in zip(reference, outputs)]
        return min(worst_db(reference, outputs), FLOAT_DB), each

    data = nncf.Dataset(list(range(len(samples))), lambda index: samples[index])
    fixed = nncf.quantize_with_accuracy_control(model, data, data, score, max_drop=FLOAT_DB - goal)
    seconds = time.process_time() - start
    onnx.save(fixed, sys.argv[4])
    print(seconds)


if __name__ == "__main__":
    main()
