find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(layerscope ${sources})
target_link_libraries(layerscope PRIVATE layerscope_commands CLI11::CLI11)
# Flags are parsed once, and optimising CLI11 would take a tenth of the whole build.
target_compile_options(layerscope PRIVATE -O0)
get_property(programs GLOBAL PROPERTY LAYERSCOPE_PROGRAMS)
foreach(program IN LISTS programs)
  add_custom_command(TARGET layerscope POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E create_symlink layerscope $<TARGET_FILE_DIR:layerscope>/${program})
endforeach()
