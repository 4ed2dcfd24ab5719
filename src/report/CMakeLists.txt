find_package(ZLIB REQUIRED GLOBAL)
find_package(pugixml REQUIRED GLOBAL)
layerscope_layer(report USES result LIBRARIES ZLIB::ZLIB PkgConfig::unicode PkgConfig::zip pugixml::pugixml)

# The page in web/ is bundled into one source file. Its packages go into the build folder, so that building writes
# nothing among the sources.
find_program(NODE_PROGRAM node REQUIRED)
find_program(NPM_PROGRAM npm REQUIRED)
cmake_path(GET NODE_PROGRAM PARENT_PATH node_folder)
set(web ${PROJECT_SOURCE_DIR}/web)
set(stage ${CMAKE_CURRENT_BINARY_DIR}/web)
file(MAKE_DIRECTORY ${stage})
file(GLOB_RECURSE web_sources CONFIGURE_DEPENDS ${web}/src/*)

add_custom_command(
  OUTPUT ${stage}/installed
  COMMAND ${CMAKE_COMMAND} -E copy ${web}/package.json ${web}/package-lock.json ${stage}
  COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${node_folder}
          ${NPM_PROGRAM} ci --omit=dev --ignore-scripts --prefer-offline --no-audit --no-fund --loglevel=error
  COMMAND ${CMAKE_COMMAND} -E touch installed
  DEPENDS ${web}/package-lock.json
  WORKING_DIRECTORY ${stage}
  COMMENT "Installing the report's packages"
  VERBATIM)
add_custom_command(
  OUTPUT ${stage}/page.cpp
  COMMAND ${NODE_PROGRAM} ${web}/bundle.js ${stage}/page.cpp
  DEPENDS ${stage}/installed ${web}/bundle.js ${web_sources}
  WORKING_DIRECTORY ${stage}
  COMMENT "Bundling the report"
  VERBATIM)
target_sources(layerscope_report PRIVATE ${stage}/page.cpp)
