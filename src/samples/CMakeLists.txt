find_package(Eigen3 REQUIRED GLOBAL)
layerscope_layer(samples USES files runtime LIBRARIES Eigen3::Eigen)
