"""Benchmarks. Each `bench_NAME.py` is one `./dev bench NAME`."""
