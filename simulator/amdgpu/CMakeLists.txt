# A library of its own, since the rest of the simulator does without LLVM.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(heddle_amdgpu_loader STATIC ${sources})
target_compile_options(heddle_amdgpu_loader PRIVATE $<TARGET_PROPERTY:heddle_simulator,COMPILE_OPTIONS>)
# These only translate, so they are built to build quickly.
set_source_files_properties(
  Accesses.cpp Loader.cpp Source.cpp Symbols.cpp Translator.cpp Values.cpp
  WideInteger.cpp
  PROPERTIES COMPILE_OPTIONS -O1)
target_include_directories(heddle_amdgpu_loader SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(heddle_amdgpu_loader PRIVATE heddle_simulator LLVMAsmParser)
target_link_libraries(heddle_simulator PRIVATE heddle_amdgpu_loader)
