layerscope_backend(horizon USES dumps)
