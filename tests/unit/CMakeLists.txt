find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
get_property(layers GLOBAL PROPERTY LAYERSCOPE_LAYERS)
list(TRANSFORM layers PREPEND layerscope_)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE ${layers} fuzzed_parsers hwy::hwy GTest::gtest_main ${RAPIDCHECK_LIBRARY})
# Tests are slow to optimise and quick to run.
target_compile_options(unit_tests PRIVATE -O0)
target_compile_definitions(unit_tests PRIVATE LAYERSCOPE_SHARED="${PROJECT_SOURCE_DIR}/../shared")
