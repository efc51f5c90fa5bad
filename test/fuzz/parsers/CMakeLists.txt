# Only a parser's own sources are built again, with sanitizers and coverage. Their definitions
# come first, so the linker takes them over the product's.
function(heddle_fuzzed name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${sources})
  # LLVM's own libraries break the rules of `function` and `vptr`.
  target_compile_options(${name} PUBLIC -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined
                         -fno-sanitize=function,vptr -fno-sanitize-recover=all)
  target_link_options(${name} PUBLIC -fsanitize=fuzzer,address,undefined
                      LINKER:--allow-multiple-definition)
endfunction()

function(heddle_fuzzer name)
  add_executable(fuzz-${name} Sanitizers.cpp)
  target_link_libraries(fuzz-${name} PRIVATE ${ARGN})
endfunction()

set(root ${PROJECT_SOURCE_DIR})

heddle_fuzzed(heddle_fuzzed_npy Npy.cpp ${root}/tools/heddle/Array.cpp)
heddle_fuzzer(npy heddle_fuzzed_npy heddle_host)

set(ptx Decoder FunctionBuilder Lexer Loader Operands Parser Symbols Target Types)
list(TRANSFORM ptx REPLACE ".+" "${root}/simulator/ptx/\\0.cpp")
heddle_fuzzed(heddle_fuzzed_ptx Ptx.cpp ${ptx} ${root}/simulator/ControlFlow.cpp)
heddle_fuzzer(ptx heddle_fuzzed_ptx heddle_simulator)

heddle_fuzzed(heddle_fuzzed_mlir Mlir.cpp ${root}/compiler/frontend/Reader.cpp
              ${root}/compiler/frontend/Malformed.cpp
              ${root}/compiler/frontend/stablehlo/S[hy]*.cpp
              ${root}/compiler/frontend/triton/TritonDialect.cpp)
# These cannot use the precompiled header, so they share one reading of MLIR's.
set_target_properties(heddle_fuzzed_mlir PROPERTIES UNITY_BUILD ON)
target_include_directories(heddle_fuzzed_mlir SYSTEM PRIVATE ${PROJECT_BINARY_DIR} ${LLVM_INCLUDE_DIRS})
target_compile_options(heddle_fuzzed_mlir PRIVATE -O0 -Wno-deprecated-declarations)
add_dependencies(heddle_fuzzed_mlir heddle_generated)
add_library(heddle_unfuzzed STATIC $<TARGET_OBJECTS:heddle_compiler>)
heddle_fuzzer(mlir heddle_fuzzed_mlir heddle_unfuzzed MLIR LLVM)

add_custom_target(heddle_fuzzers DEPENDS fuzz-npy fuzz-ptx fuzz-mlir)
