# layerscope_layer(<name> [USES <layer>...] [LIBRARIES <target>...])
#
# Makes the current folder's sources the library `layerscope_<name>`. USES lists the layers whose headers it may
# include. LIBRARIES are private, so that third-party headers stay out of other layers.
function(layerscope_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(TRANSFORM arg_USES PREPEND layerscope_)
  if(sources)
    add_library(layerscope_${name} STATIC ${sources})
    target_include_directories(layerscope_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(layerscope_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
  else()
    add_library(layerscope_${name} INTERFACE)
    target_link_libraries(layerscope_${name} INTERFACE ${arg_USES})
  endif()
  set_property(GLOBAL APPEND PROPERTY LAYERSCOPE_LAYERS ${name})
endfunction()

# layerscope_backend(<kind> [USES ...] [LIBRARIES ...])
#
# A layer that also registers a kind of target: it defines `Backend layerscope::<kind>_backend()`.
function(layerscope_backend kind)
  layerscope_layer(${kind} ${ARGN})
  set_property(GLOBAL APPEND PROPERTY LAYERSCOPE_BACKENDS ${kind})
endfunction()
