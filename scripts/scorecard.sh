#!/usr/bin/env bash
# Judge the diagnosis on planted faults, real toolchains' output and public bug reports: `./dev scorecard [PATTERN...]`
./dev build
PYTHONPATH=.:tests exec python -m scorecard.run "$@"
