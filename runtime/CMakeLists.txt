find_package(nlohmann_json REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

# The tests build it again under each sanitizer.
function(heddle_add_runtime name)
  get_directory_property(sources DIRECTORY ${PROJECT_SOURCE_DIR}/runtime DEFINITION sources)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endfunction()

heddle_add_runtime(heddle_runtime)
