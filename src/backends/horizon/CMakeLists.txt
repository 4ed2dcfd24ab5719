find_package(Eigen3 REQUIRED GLOBAL)
layerscope_backend(horizon USES diff dumps onnx LIBRARIES Eigen3::Eigen)
set_property(GLOBAL APPEND PROPERTY LAYERSCOPE_PROGRAMS vec_diff)
