file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(heddle_simulator PRIVATE ${sources})

# The GPUs' files are compiled in, as pairs of a name and a text.
file(GLOB gpus CONFIGURE_DEPENDS gpus/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${gpus})
foreach(gpu IN LISTS gpus)
  cmake_path(GET gpu STEM name)
  file(READ ${gpu} text)
  string(APPEND pairs "{\"${name}\", R\"gpu(${text})gpu\"},\n")
endforeach()
file(CONFIGURE OUTPUT Gpus.inc CONTENT "@pairs@" @ONLY)
set_source_files_properties(Gpu.cpp TARGET_DIRECTORY heddle_simulator
  PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR})
