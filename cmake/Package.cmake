# What an application needs in order to use a compiled library: the runtime, the simulator as an
# optional device, their headers, and the files by which CMake and pkg-config find them.
include(CMakePackageConfigHelpers)

# Each is a static library of the build, shared, with only its C functions showing.
function(heddle_shared name)
  set(exports ${PROJECT_SOURCE_DIR}/runtime/exports.map)
  add_library(heddle_${name}_shared SHARED ${ARGN})
  set_target_properties(heddle_${name}_shared PROPERTIES
    OUTPUT_NAME heddle_${name} EXPORT_NAME ${name} SOVERSION 1 LINK_DEPENDS ${exports})
  target_include_directories(heddle_${name}_shared INTERFACE $<INSTALL_INTERFACE:include/heddle>)
  target_link_options(heddle_${name}_shared PRIVATE
    LINKER:--version-script=${exports},--as-needed,--gc-sections,--no-undefined,--strip-all)
  install(TARGETS heddle_${name}_shared EXPORT Heddle LIBRARY DESTINATION lib COMPONENT runtime)
  configure_file(cmake/heddle.pc.in heddle-${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/heddle-${name}.pc DESTINATION lib/pkgconfig COMPONENT runtime)
endfunction()

set(pc_description "Runs the libraries that Heddle compiles")
set(pc_requires "")
heddle_shared(runtime $<TARGET_OBJECTS:heddle_runtime>)
target_link_libraries(heddle_runtime_shared PRIVATE ${CMAKE_DL_LIBS})

set(pc_description "A CPU that stands in for a GPU, for Heddle's runtime")
set(pc_requires heddle-runtime)
heddle_shared(simulator simulator/Api.cpp)
target_link_libraries(heddle_simulator_shared PRIVATE heddle_simulator INTERFACE heddle_runtime_shared)

if(SKBUILD)
  target_sources(heddle_host PRIVATE cmake/OlderLibraries.cpp)
  target_sources(heddle_simulator_shared PRIVATE cmake/OlderLibraries.cpp)
endif()

# A library is linked against the runtime as it is compiled.
add_dependencies(heddle_host heddle_runtime_shared)
add_custom_target(heddle_package DEPENDS heddle heddle_simulator_shared)

find_file(HEDDLE_DLPACK_HEADER dlpack/dlpack.h REQUIRED)
install(FILES runtime/heddle.h runtime/heddle_library.h DESTINATION include/heddle COMPONENT runtime)
install(FILES ${HEDDLE_DLPACK_HEADER} DESTINATION include/heddle/dlpack COMPONENT runtime)
install(EXPORT Heddle NAMESPACE Heddle:: FILE HeddleConfig.cmake DESTINATION lib/cmake/Heddle COMPONENT runtime)
write_basic_package_version_file(HeddleConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/HeddleConfigVersion.cmake DESTINATION lib/cmake/Heddle COMPONENT runtime)
