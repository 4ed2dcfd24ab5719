layerscope_layer(engine USES align diagnose runtime tasks)
