find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(heddle
  Array.cpp
  CompileCommand.cpp
  Input.cpp
  Profile.cpp
  RunCommand.cpp
  Source.cpp
  TuneCommand.cpp
  main.cpp
)
target_link_libraries(heddle PRIVATE heddle_host CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(heddle PRIVATE HEDDLE_VERSION="${PROJECT_VERSION}")
set_target_properties(heddle PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS heddle RUNTIME DESTINATION bin)
