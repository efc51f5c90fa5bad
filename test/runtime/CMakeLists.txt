# Triton's wheel carries cuda.h, so the tests need no CUDA toolkit.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('triton').origin)"
  OUTPUT_VARIABLE triton_init OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET triton_init PARENT_PATH triton_package)
find_path(HEDDLE_CUDA_INCLUDE cuda.h REQUIRED
  HINTS $ENV{CUDA_HOME}/include ${triton_package}/backends/nvidia/include)

add_library(heddle_mock_cuda SHARED MockCuda.cpp)
set_target_properties(heddle_mock_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock)
target_include_directories(heddle_mock_cuda SYSTEM PUBLIC ${HEDDLE_CUDA_INCLUDE})
target_link_libraries(heddle_mock_cuda PRIVATE heddle_simulator)
target_link_options(heddle_mock_cuda PRIVATE LINKER:--exclude-libs=ALL)

# PyTorch brings NCCL's package, and with it the header.
find_path(HEDDLE_NCCL_INCLUDE nccl.h REQUIRED HINTS ${triton_package}/../nvidia/nccl/include)
find_path(HEDDLE_CUDA_RUNTIME_INCLUDE cuda_runtime.h REQUIRED HINTS ${HEDDLE_CUDA_INCLUDE})
add_library(heddle_mock_nccl SHARED MockNccl.cpp)
set_target_properties(heddle_mock_nccl PROPERTIES
  OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock-nccl)
target_include_directories(heddle_mock_nccl SYSTEM PRIVATE
  ${HEDDLE_NCCL_INCLUDE} ${HEDDLE_CUDA_RUNTIME_INCLUDE})
target_compile_options(heddle_mock_nccl PRIVATE -O0)
target_link_libraries(heddle_mock_nccl PRIVATE heddle_mock_cuda)

add_executable(heddle_runtime_tests CudaTest.cpp PlanTest.cpp Scale.c)
set_target_properties(heddle_runtime_tests PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(heddle_runtime_tests PRIVATE -O0)
target_compile_definitions(heddle_runtime_tests PRIVATE
  HEDDLE_TEST_INPUTS="${PROJECT_SOURCE_DIR}/test/inputs")
target_link_libraries(heddle_runtime_tests PRIVATE heddle_runtime heddle_mock_cuda GTest::gmock_main)
gtest_discover_tests(heddle_runtime_tests DISCOVERY_MODE PRE_TEST)

add_executable(heddle_element_tests ElementsTest.cpp)
target_include_directories(heddle_element_tests SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(heddle_element_tests PRIVATE heddle_runtime LLVM GTest::gtest_main)
gtest_discover_tests(heddle_element_tests DISCOVERY_MODE PRE_TEST)

# test/library links these into a program of its own.
get_target_property(sources heddle_runtime SOURCES)
foreach(sanitizer address thread)
  add_library(heddle_runtime_${sanitizer} STATIC ${sources})
  target_compile_options(heddle_runtime_${sanitizer} PRIVATE -O0 -fsanitize=${sanitizer})
endforeach()

add_subdirectory(hip)
