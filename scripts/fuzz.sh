#!/usr/bin/env bash
# Fuzz the file parsers under ASan and UBSan: `./dev fuzz [PARSER...] [--seconds N] [--jobs N]`
if [[ ! -f build/fuzz/build.ninja ]]; then
  cmake --preset folders -B build/fuzz --log-level=WARNING -DLAYERSCOPE_FUZZ=ON \
    -DCMAKE_CXX_FLAGS_RELEASE="-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS \
    -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all" >&2
fi
cmake --build build/fuzz --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}" --target fuzzer -- -k 0 >&2
PYTHONPATH=tests exec python -m fuzz.run "$@"
