layerscope_backend(qualcomm USES commands)
