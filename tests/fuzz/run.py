"""Runs libFuzzer on each parser, and prints what each did. Corpora, logs and new findings stay in .cache/fuzz."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz.seeds import seeds
from support.product import ROOT

FUZZER = ROOT / "build" / "fuzz" / "bin" / "fuzzer"
WORK = ROOT / ".cache" / "fuzz"
# The prebuilt libraries share containers with our code without marking them for ASan.
SANITIZERS = {
    "ASAN_OPTIONS": "detect_container_overflow=0:quarantine_size_mb=32",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def run_for(process, seconds):
    """libFuzzer's own limit is wall time, of which a busy machine would leave it little. Returns the CPU time used."""
    used = 0
    while process.poll() is None:
        used = cpu_seconds(process)
        if used >= seconds:
            process.send_signal(signal.SIGUSR1)  # It then ends after the current input, with its statistics.
            process.wait()
        time.sleep(0.5)
    return used


def fuzz(name, samples, seconds):
    corpus, findings, log = WORK / name / "corpus", WORK / name / "findings", WORK / name / "log.txt"
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    for index, sample in enumerate(samples):
        (corpus / f"seed-{index}").write_bytes(sample)
    flags = [f"-artifact_prefix={findings}/", "-timeout=120", "-print_final_stats=1"]
    flags += ["-report_slow_units=60", "-reload=0", "-entropic_scale_per_exec_time=1"]
    with log.open("wb") as output:
        environment = os.environ | SANITIZERS | {"LAYERSCOPE_FUZZ": name}
        process = subprocess.Popen([FUZZER, *flags, corpus], stdout=output, stderr=output, env=environment)
        used = run_for(process, seconds)
    runs = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace")) or ["?"]
    verdict = "clean" if process.returncode == 0 else f"FAILED, see {log.relative_to(ROOT)}"
    print(f"| {name} | {used:.0f} | {runs[-1]} | {verdict} |", flush=True)
    return process.returncode == 0


def main():
    known = subprocess.check_output([FUZZER], text=True).split()
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("parsers", nargs="*", metavar="PARSER", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--seconds", type=int, default=120, help="of CPU time, for each parser")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="parsers at a time")
    arguments = parser.parse_args()
    if unknown := set(arguments.parsers) - set(known):
        parser.error(f"no such parser: {', '.join(sorted(unknown))}")
    samples = seeds()
    print("| Parser | CPU seconds | Inputs | Result |\n| --- | --- | --- | --- |", flush=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(lambda name: fuzz(name, samples[name], arguments.seconds), arguments.parsers or known))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
