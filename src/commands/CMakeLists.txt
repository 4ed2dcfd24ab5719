find_package(pugixml REQUIRED GLOBAL)
layerscope_layer(commands USES builtin device diff dumps encodings engine fix foreign model_file onnx report samples speed
                 LIBRARIES pugixml::pugixml)

# A vendor's commands call `inspect`, which knows the vendors only through this generated list.
get_property(backends GLOBAL PROPERTY LAYERSCOPE_BACKENDS)
foreach(kind IN LISTS backends)
  string(APPEND declarations "Backend ${kind}_backend();\n")
  string(APPEND entries "${kind}_backend(), ")
  target_link_libraries(layerscope_commands PRIVATE layerscope_${kind})
endforeach()
configure_file(all_backends.cpp.in all_backends.cpp @ONLY)
target_sources(layerscope_commands PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/all_backends.cpp)
