find_package(hwy REQUIRED GLOBAL)
find_package(Eigen3 REQUIRED GLOBAL)
layerscope_layer(stats USES tensor LIBRARIES hwy::hwy Eigen3::Eigen)
