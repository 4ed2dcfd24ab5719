# build/python is an importable folder: the module, beside links to the package's sources.
set(package ${PROJECT_BINARY_DIR}/python/layerscope)
file(MAKE_DIRECTORY ${package})
file(GLOB package_files CONFIGURE_DEPENDS layerscope/*.py layerscope/*.pyi layerscope/py.typed)
foreach(file IN LISTS package_files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

# Free of Python's headers, so that it is compiled once for all versions.
file(GLOB bridge_sources CONFIGURE_DEPENDS bridge/*.cpp)
add_library(python_bridge STATIC EXCLUDE_FROM_ALL ${bridge_sources})
target_include_directories(python_bridge PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(python_bridge PUBLIC layerscope_commands)

# nanobind_add_module serves one interpreter, while a wheel holds modules for several.
find_path(NANOBIND_DIR src/nb_combined.cpp PATH_SUFFIXES python3.12/site-packages/nanobind
          PATHS $ENV{LAYERSCOPE_ENV}/lib REQUIRED)
find_path(PYTHON_HEADERS Python.h PATH_SUFFIXES python3.12 REQUIRED)
set_source_files_properties(${NANOBIND_DIR}/src/nb_combined.cpp PROPERTIES COMPILE_OPTIONS "-Os;-fno-strict-aliasing;-w")

function(add_python_module target headers suffix)
  add_library(${target} MODULE ${ARGN} native/module.cpp ${NANOBIND_DIR}/src/nb_combined.cpp)
  target_include_directories(${target} SYSTEM PRIVATE ${headers} ${NANOBIND_DIR}/include
                                                      ${NANOBIND_DIR}/ext/robin_map/include)
  target_link_libraries(${target} PRIVATE python_bridge)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} OUTPUT_NAME _core PREFIX ""
                                             SUFFIX .${suffix}.so)
endfunction()

add_python_module(python_module ${PYTHON_HEADERS} abi3)
target_compile_definitions(python_module PRIVATE Py_LIMITED_API=0x030C0000)

# `./dev package` fetches these headers.
foreach(minor 10 11)
  set(headers ${PROJECT_SOURCE_DIR}/.cache/python3.${minor}/include/python3.${minor})
  if(EXISTS ${headers}/Python.h)
    add_python_module(python_module_3.${minor} ${headers} cpython-3${minor}-${CMAKE_SYSTEM_PROCESSOR}-linux-gnu
                      EXCLUDE_FROM_ALL)
  endif()
endforeach()
