add_library(heddle_compiler OBJECT driver/Compiler.cpp)
