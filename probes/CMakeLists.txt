# Rewrites a kernel so that it checks or times itself on a GPU. It reads code as the simulator does.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(heddle_probes STATIC ${sources})
set_source_files_properties(AmdClocks.cpp PROPERTIES COMPILE_OPTIONS -O1)
target_include_directories(heddle_probes SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(heddle_probes PUBLIC heddle_simulator)
