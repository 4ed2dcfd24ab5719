layerscope_backend(dumps USES target files onnx_format)
