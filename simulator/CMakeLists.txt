find_package(Threads REQUIRED)

add_library(heddle_simulator STATIC
  Async.cpp
  Block.cpp
  Cluster.cpp
  ControlFlow.cpp
  Floats.cpp
  Grid.cpp
  MatrixProduct.cpp
  Memory.cpp
  Paths.cpp
  Program.cpp
  Printing.cpp
  Regions.cpp
  RegisterPool.cpp
  Simulator.cpp
  TensorMemory.cpp
  Traffic.cpp
  Warp.cpp
  Workers.cpp
  checks/Checker.cpp
  checks/Clock.cpp
  checks/FactorReads.cpp
  checks/Order.cpp
  checks/Phases.cpp
  checks/Products.cpp
  checks/Races.cpp
  checks/Reports.cpp
  checks/TensorHazards.cpp
  checks/TensorMaps.cpp
  checks/Uninitialised.cpp
  ptx/AsyncCopy.cpp
  ptx/Atomic.cpp
  ptx/Bits.cpp
  ptx/BulkCopy.cpp
  ptx/Clusters.cpp
  ptx/Collective.cpp
  ptx/Compare.cpp
  ptx/Control.cpp
  ptx/Convert.cpp
  ptx/Decoder.cpp
  ptx/Float.cpp
  ptx/Fragments.cpp
  ptx/FunctionBuilder.cpp
  ptx/Integer.cpp
  ptx/LaunchControl.cpp
  ptx/Lexer.cpp
  ptx/LoadStore.cpp
  ptx/Loader.cpp
  ptx/Matrix.cpp
  ptx/MemoryBarrier.cpp
  ptx/MmaDescriptor.cpp
  ptx/Move.cpp
  ptx/Operands.cpp
  ptx/Parser.cpp
  ptx/SharedMatrix.cpp
  ptx/SpecialRegisters.cpp
  ptx/Symbols.cpp
  ptx/SystemCalls.cpp
  ptx/Target.cpp
  ptx/Tcgen05.cpp
  ptx/TensorCopy.cpp
  ptx/TensorLoadStore.cpp
  ptx/TensorMap.cpp
  ptx/TensorMma.cpp
  ptx/Types.cpp
  ptx/Unpacking.cpp
  ptx/Warpgroup.cpp
)
# Results must not depend on whether the host fuses, and errno would keep sqrt from vectorising.
# Registers and memory are read as whatever type an instruction names.
target_compile_options(heddle_simulator PRIVATE -ffp-contract=off -fno-math-errno -fno-strict-aliasing)
target_link_libraries(heddle_simulator PUBLIC Threads::Threads)

add_subdirectory(amdgpu)
add_subdirectory(timing)
