find_package(onnxruntime REQUIRED GLOBAL)
layerscope_layer(runtime USES onnx_format LIBRARIES onnxruntime::onnxruntime)
