find_package(flatbuffers CONFIG REQUIRED GLOBAL)
find_program(FLATC flatc REQUIRED)
layerscope_layer(tflite_format USES model LIBRARIES flatbuffers::flatbuffers)

# Made when configuring, so that the linter finds it before any build.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS schema.fbs)
execute_process(COMMAND ${FLATC} --cpp --scoped-enums --gen-object-api -o new ${CMAKE_CURRENT_SOURCE_DIR}/schema.fbs
                WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
configure_file(${CMAKE_CURRENT_BINARY_DIR}/new/schema_generated.h tflite_schema.h COPYONLY)
target_include_directories(layerscope_tflite_format SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
