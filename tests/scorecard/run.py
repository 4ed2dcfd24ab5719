"""Runs every case, and fails if one is wrong that still_wrong.txt does not list."""

import argparse
import fnmatch
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.product import BINARY, SHARED

STILL_WRONG = Path(__file__).with_name("still_wrong.txt")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'corpus/aimet/*'")
    parser.add_argument("--seed", type=int, default=0, help="another seed makes other faults")
    parser.add_argument("--binary", type=Path, default=BINARY)
    arguments = parser.parse_args()
    if not SHARED.is_dir() and not os.environ.get("CI"):
        return print("scorecard: skipped, as ../shared is absent")
    sys.dont_write_bytecode = True
    sys.path.append(str(SHARED / "tools"))
    from scorecard.cases import all_cases

    cases = {
        name: judge
        for name, judge in all_cases(arguments.binary.resolve(), arguments.seed)
        if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.patterns)
    }
    listed = {line for line in STILL_WRONG.read_text().splitlines() if not line.startswith("#")}
    right, tried, newly_wrong = Counter(), Counter(), 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, objection in zip(cases, pool.map(lambda judge: judge(), cases.values())):
            part = name.split("/")[0]
            tried[part] += 1
            right[part] += not objection
            if objection:
                newly_wrong += name not in listed
                label = "still wrong" if name in listed else "WRONG"
                print(f"{label}: {name}: {' '.join(objection.split())[:240]}", flush=True)
            elif name in listed:
                print(f"now right: {name}: take it out of {STILL_WRONG.name}", flush=True)
    print("; ".join(f"{part}: {right[part]} of {tried[part]} right" for part in tried))
    print(f"scorecard: {right.total()} passed, {newly_wrong} failed")
    sys.exit(newly_wrong > 0 or not cases)


if __name__ == "__main__":
    main()
