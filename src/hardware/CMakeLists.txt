layerscope_layer(hardware USES target)

# Every file in profiles/, here or in a backend, becomes a built-in profile, named after its stem.
file(GLOB profile_files CONFIGURE_DEPENDS profiles/*.yaml ../backends/*/profiles/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profile_files})
foreach(profile_file IN LISTS profile_files)
  cmake_path(GET profile_file STEM stem)
  file(READ ${profile_file} text)
  string(APPEND profile_entries "{\"${stem}\", R\"yaml(${text})yaml\"},\n")
endforeach()
configure_file(profile_files.cpp.in profile_files.cpp @ONLY)
target_sources(layerscope_hardware PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/profile_files.cpp)
