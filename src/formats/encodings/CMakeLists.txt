layerscope_layer(encodings_format USES tensor)
