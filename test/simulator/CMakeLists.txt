add_executable(heddle_simulator_tests
  ArithmeticTest.cpp
  AsyncTest.cpp
  BlackwellTest.cpp
  CheckerTest.cpp
  ClusterTest.cpp
  CollectiveTest.cpp
  ControlTest.cpp
  CountersTest.cpp
  FloatsTest.cpp
  HopperTest.cpp
  LaunchTest.cpp
  LoaderTest.cpp
  MachineTest.cpp
  MatrixTest.cpp
  MemoryTest.cpp
  ProbeTest.cpp
  Rig.cpp
  TensorCoreTest.cpp
  TensorMemoryTest.cpp
  TimingTest.cpp
)
# The simulator is optimised; the tests only have to build quickly.
target_compile_options(heddle_simulator_tests PRIVATE -O0)
target_precompile_headers(heddle_simulator_tests PRIVATE <gtest/gtest.h>)
target_link_libraries(heddle_simulator_tests PRIVATE heddle_probes GTest::gtest_main)
gtest_discover_tests(heddle_simulator_tests PROPERTIES TIMEOUT 120)
