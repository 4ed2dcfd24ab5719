"""Runs `fix` on a model and its samples, and what it wrote in stock ONNX Runtime."""

import numpy as np

from support.oracle import quantize_static, run_model, save_samples, sqnr_db
from support.product import layerscope, load_result


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


class Case:
    def __init__(self, folder, model, samples):
        self.folder, self.model, self.samples = folder, model, samples
        self.inputs = save_samples(folder / "inputs", samples)
        self.fixed = folder / "out" / "fixed.onnx"

    def quantized(self, **options):
        return quantize_static(self.model, self.folder / "int8.onnx", self.samples, **options)

    def fix(self, *arguments, status=0, report=False):
        flags = ["--input", self.inputs, "-o", self.fixed.parent, *([] if report else ["--no-diagnose", "--no-timing"])]
        self.done = layerscope("fix", self.model, *arguments, *flags, status=status)
        self.result = load_result(self.fixed.parent)
        return self.result["repair"]

    def decibels(self, path, samples=None):
        sides = (run_model(model, samples or self.samples) for model in (self.model, path))
        return sqnr_db(*([value for outputs in side for value in outputs.values()] for side in sides))

    def export(self, name):
        return (self.fixed.parent / name).read_text()

    def kinds(self):
        return [change["kind"] for change in self.result["repair"]["changes"]]
