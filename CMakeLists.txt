cmake_minimum_required(VERSION 3.28)
project(layerscope VERSION 0.1.0 LANGUAGES C CXX)

option(LAYERSCOPE_TESTS "Build the unit tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Fused multiply-adds chosen by the compiler would make figures differ between CPUs.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

include(cmake/layers.cmake)

# Every folder with a CMakeLists.txt takes part. `commands` and the fronts link all the others, so they come last.
file(GLOB layer_lists CONFIGURE_DEPENDS src/*/CMakeLists.txt src/formats/*/CMakeLists.txt src/backends/*/CMakeLists.txt)
list(FILTER layer_lists EXCLUDE REGEX "/src/(commands|cli)/CMakeLists.txt$")
file(GLOB command_list CONFIGURE_DEPENDS src/commands/CMakeLists.txt)
file(GLOB front_lists CONFIGURE_DEPENDS src/cli/CMakeLists.txt python/CMakeLists.txt)
if(LAYERSCOPE_TESTS)
  file(GLOB test_lists CONFIGURE_DEPENDS tests/*/CMakeLists.txt)
endif()
foreach(list_file IN LISTS layer_lists command_list front_lists test_lists)
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
