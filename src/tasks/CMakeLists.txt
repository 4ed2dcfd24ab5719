find_package(Eigen3 REQUIRED GLOBAL)
layerscope_layer(tasks USES model result samples LIBRARIES Eigen3::Eigen)
