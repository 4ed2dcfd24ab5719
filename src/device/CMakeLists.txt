layerscope_layer(device USES base)
