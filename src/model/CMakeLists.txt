layerscope_layer(model USES tensor)
