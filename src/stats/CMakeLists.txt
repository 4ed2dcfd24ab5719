find_package(hwy REQUIRED GLOBAL)
layerscope_layer(stats USES tensor LIBRARIES hwy::hwy)
