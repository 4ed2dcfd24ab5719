layerscope_layer(target USES model result)
