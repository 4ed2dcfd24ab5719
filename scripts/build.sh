#!/usr/bin/env bash
# Build build/bin/layerscope, or the named CMake targets
if [[ ! -f build/build.ninja ]]; then
  cmake --preset release --log-level=WARNING >&2
fi
cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}" --target "${@:-layerscope}" >&2
