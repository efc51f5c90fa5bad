# All of upstream is too much to link statically after each edit.
add_executable(heddle-opt main.cpp)
target_link_libraries(heddle-opt PRIVATE heddle_compiler MLIR LLVM)
