find_package(onnxruntime REQUIRED GLOBAL)
layerscope_layer(runtime USES graph LIBRARIES onnxruntime::onnxruntime)
