find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(ONNX REQUIRED GLOBAL)
layerscope_layer(onnx_format USES model LIBRARIES ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
