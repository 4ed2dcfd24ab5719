option(LAYERSCOPE_FUZZ "Build the libFuzzer program; see ./dev fuzz" OFF)

add_library(fuzzed_parsers STATIC EXCLUDE_FROM_ALL parsers.cpp)
target_link_libraries(fuzzed_parsers PUBLIC layerscope_commands)
target_include_directories(fuzzed_parsers PUBLIC .)
target_compile_options(fuzzed_parsers PRIVATE -O0)
target_compile_definitions(fuzzed_parsers INTERFACE LAYERSCOPE_FUZZ_FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")

if(LAYERSCOPE_FUZZ)
  add_executable(fuzzer fuzzer.cpp)
  target_link_libraries(fuzzer PRIVATE fuzzed_parsers)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  # Only so that the file has a compile command for the linter.
  add_library(fuzzer OBJECT EXCLUDE_FROM_ALL fuzzer.cpp)
  target_link_libraries(fuzzer PRIVATE fuzzed_parsers)
endif()
