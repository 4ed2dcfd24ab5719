layerscope_layer(tensor USES base)
