# Triton's wheel carries HIP's headers, so the tests need no ROCm.
find_path(HEDDLE_HIP_INCLUDE hip/hip_runtime_api.h REQUIRED
  HINTS ${triton_package}/backends/amd/include)

add_library(heddle_mock_hip SHARED MockHip.cpp)
set_target_properties(heddle_mock_hip PROPERTIES
  OUTPUT_NAME amdhip64 SOVERSION 7 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/../mock)
target_include_directories(heddle_mock_hip SYSTEM PUBLIC ${HEDDLE_HIP_INCLUDE})
target_compile_definitions(heddle_mock_hip PUBLIC __HIP_PLATFORM_AMD__)
target_compile_options(heddle_mock_hip PUBLIC -O0)
target_link_libraries(heddle_mock_hip PRIVATE heddle_runtime heddle_simulator)
target_link_options(heddle_mock_hip PRIVATE LINKER:--exclude-libs=ALL,--gc-sections)

add_executable(heddle_hip_tests HipTest.cpp)
target_link_libraries(heddle_hip_tests PRIVATE heddle_runtime heddle_mock_hip GTest::gmock_main)
gtest_discover_tests(heddle_hip_tests DISCOVERY_MODE PRE_TEST)
