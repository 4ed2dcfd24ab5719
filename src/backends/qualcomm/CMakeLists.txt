layerscope_backend(qualcomm USES dumps device)
