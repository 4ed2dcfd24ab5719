layerscope_backend(builtin USES quantize onnx)
