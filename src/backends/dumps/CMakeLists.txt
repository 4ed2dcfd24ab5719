layerscope_backend(dumps USES target files)
