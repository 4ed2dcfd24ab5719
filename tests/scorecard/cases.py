"""The scorecard's cases. Each is a name, and a function that returns what is wrong with the result, if anything."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import judge_cases
import judge_corpus
import onnxruntime

from bench.bench_diagnosis import FALSE_ALARMS, Replanter, inspect, inspect_dumps
from bench.common import CACHE, SHARED
from bench.planted_faults import zoo_models

DATA = SHARED / "data"


def first_finding_misses(fault, run):
    # The detector's class scores die in its output's Concat with or without the fault.
    found = [(finding["cause"], finding["tensor"]) for finding in run()["findings"] if not finding["slice"]]
    return found[:1] != [(fault.cause, fault.tensor)] and f"{fault.cause} at {fault.tensor} is due, found {found[:3]}"


def false_alarms(run):
    return " ".join(finding["evidence"] for finding in run()["findings"] if finding["cause"] in FALSE_ALARMS)


def planted_cases(binary, seed):
    for case in zoo_models(seed):
        replanter = Replanter(case)
        for fault in [None, *case.faults]:
            judge = partial(first_finding_misses, fault) if fault else false_alarms
            name = f"{case.name.removeprefix('zoo_')}/{fault.model.stem if fault else 'healthy'}"
            as_graph = partial(inspect, case, fault.model if fault else case.healthy, binary=binary)
            as_dumps = partial(inspect_dumps, case, replanter.plant([fault] if fault else []), binary=binary)
            yield f"planted/{name}", partial(judge, as_graph)
            yield f"planted-dumps/{name}", partial(judge, as_dumps)


def corpus_objections(judge, binary, folder, case):
    with tempfile.TemporaryDirectory() as out:
        return "; ".join(judge(binary, folder, case, DATA / "zoo" / case["model"], Path(out)))


def corpus_cases(binary):
    for path in sorted(DATA.glob("corpus/*/*/case.json")):
        case, name = json.loads(path.read_text()), "/".join(path.parts[-3:-1])
        yield f"corpus/{name}", partial(corpus_objections, judge_corpus.judge_inspect, binary, path.parent, case)
        if "stages" in case:
            yield f"stages/{name}", partial(corpus_objections, judge_corpus.judge_stages, binary, path.parent, case)


def report_objection(binary, folder):
    right, reason = judge_cases.judge(binary, folder)
    return not right and reason


def report_cases(binary, seed):
    folder = CACHE / "report_cases" / str(seed)
    if not folder.exists():
        unfinished = folder.with_suffix(".part")
        subprocess.run([sys.executable, SHARED / "tools" / "make_report_cases.py", unfinished, str(seed)], check=True)
        unfinished.rename(folder)
    for case in sorted(folder.iterdir()):
        yield f"reports/{case.name}", partial(report_objection, binary, case)


def all_cases(binary, seed):
    onnxruntime.set_default_logger_severity(4)
    yield from planted_cases(binary, seed)
    yield from corpus_cases(binary)
    yield from report_cases(binary, seed)
