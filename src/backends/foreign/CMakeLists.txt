layerscope_layer(foreign USES base)
