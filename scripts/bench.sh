#!/usr/bin/env bash
# Measure speed and diagnosis beside their peers: all benchmarks, or `./dev bench NAME [FLAGS]`
./dev build
if (($# > 0)); then
  exec python -m "bench.bench_$1" "${@:2}"
fi
for script in bench/bench_*.py; do
  python -m "bench.$(basename "$script" .py)"
done
