find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(heddle ${sources})
target_link_libraries(heddle PRIVATE heddle_host CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(heddle PRIVATE HEDDLE_VERSION="${PROJECT_VERSION}")
set_target_properties(heddle PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS heddle RUNTIME DESTINATION bin)
