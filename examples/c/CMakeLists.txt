# python export.py LIBRARIES
# cmake -B build -DCMAKE_PREFIX_PATH=HEDDLE -DLIBRARIES=LIBRARIES && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(HeddleExample LANGUAGES C)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)

find_package(Heddle REQUIRED)

foreach(program on_gpu on_amd_gpu on_simulator)
  add_executable(${program} main.c reference.c)
  target_include_directories(${program} PRIVATE ${LIBRARIES})
  target_link_libraries(${program} PRIVATE
    ${LIBRARIES}/libgpt2.so ${LIBRARIES}/libkernels.so Heddle::runtime m)
endforeach()
target_compile_definitions(on_amd_gpu PRIVATE USE_HIP)
target_compile_definitions(on_simulator PRIVATE USE_SIMULATOR)
target_link_libraries(on_simulator PRIVATE Heddle::simulator)
