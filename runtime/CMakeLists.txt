find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(heddle_runtime STATIC ${sources})
target_link_libraries(heddle_runtime PRIVATE ${CMAKE_DL_LIBS})
