find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(ONNX REQUIRED GLOBAL)
layerscope_layer(graph USES tensor LIBRARIES ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
