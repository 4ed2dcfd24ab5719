layerscope_layer(align USES target stats runtime)
