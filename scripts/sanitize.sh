#!/usr/bin/env bash
# Run the unit tests under AddressSanitizer and UndefinedBehaviorSanitizer
[[ -f build/sanitize/build.ninja ]] || cmake --preset sanitize --log-level=WARNING >&2
cmake --build build/sanitize --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}" --target unit_tests >&2
LSAN_OPTIONS="suppressions=$PWD/tests/unit/leaks.supp:print_suppressions=0" build/sanitize/bin/unit_tests --gtest_brief=1 "$@"
