"""The user's own metric."""

import layerscope
import numpy as np
import pytest
from support.oracle import run_model
from support.product import DIGITS

MODELS = DIGITS / "float.onnx", DIGITS / "int8-faulty.onnx"
INPUTS = np.load(DIGITS / "inputs.npy")[:24]
LABELS = np.loadtxt(DIGITS / "labels.txt", dtype=int)[:24]


def right_score(outputs, sample):
    assert sample.label == LABELS[sample.index]
    np.testing.assert_array_equal(next(iter(sample.inputs.values())).ravel(), INPUTS[sample.index].ravel())
    return outputs["scores"][0, sample.label] - sample.reference["scores"].min()


def mean_score(model):
    name = layerscope.inspect(MODELS[0], MODELS[0], inputs=INPUTS[:1], diagnose=False, timing=False).inputs[0].name
    samples = [{name: image.reshape(1, *image.shape[-3:])} for image in INPUTS]
    ours, theirs = (np.concatenate([y["scores"] for y in run_model(side, samples)]) for side in (MODELS[0], model))
    return np.mean(theirs[np.arange(len(LABELS)), LABELS] - ours.min(axis=1))


def test_it_is_the_judge_of_inspect():
    result = layerscope.inspect(*MODELS, inputs=INPUTS, labels=LABELS, metric=right_score, max_drop=0.5, timing=False)
    task = result.tasks[0]
    assert (task.kind, task.metric) == ("custom", "right_score")
    assert [task.reference, task.target] == pytest.approx([mean_score(model) for model in MODELS], abs=1e-4)
    assert result.diagnosis.verdict.startswith("right_score falls from")
    assert not result.passed


def test_it_is_the_goal_of_fix(tmp_path):
    result = layerscope.fix(*MODELS, inputs=INPUTS, labels=LABELS, metric=right_score, max_drop=0.5, output=tmp_path)
    assert result.passed and result.repair.changes
    assert mean_score(MODELS[0]) - mean_score(tmp_path / "fixed.onnx") <= 0.5


@pytest.mark.parametrize(
    ("metric", "error", "message"),
    [
        (lambda outputs, sample: outputs["nope"], KeyError, "nope"),
        (lambda outputs, sample: outputs["scores"], layerscope.InputError, "expected one number"),
        (lambda outputs, sample: float("nan"), layerscope.InputError, "expected a finite number"),
        ("mAP", TypeError, "expected a function"),
    ],
)
def test_its_mistakes_reach_the_caller(metric, error, message):
    with pytest.raises(error, match=message):
        layerscope.inspect(*MODELS, inputs=INPUTS, metric=metric, diagnose=False, timing=False)
