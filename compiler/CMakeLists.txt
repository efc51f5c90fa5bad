find_program(HEDDLE_TABLEGEN mlir-tblgen REQUIRED HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH)

# Runs one TableGen back end. Paths are relative to this folder.
function(heddle_tablegen input output)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${output})
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${path}
    COMMAND ${HEDDLE_TABLEGEN} ${ARGN} -I ${PROJECT_SOURCE_DIR} -I ${LLVM_INCLUDE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${input} --write-if-changed -o ${path} -d ${path}.d
    DEPENDS ${input}
    DEPFILE ${path}.d)
  set_property(DIRECTORY APPEND PROPERTY HEDDLE_GENERATED ${path})
endfunction()

function(heddle_dialect input prefix dialect)
  set(kinds dialect enum attrdef typedef op)
  set(names Dialect Enums Attrs Types Ops)
  foreach(kind name IN ZIP_LISTS kinds names)
    set(only -dialect=${dialect} -attrdefs-dialect=${dialect} -typedefs-dialect=${dialect})
    heddle_tablegen(${input} ${prefix}${name}.h.inc -gen-${kind}-decls ${only})
    heddle_tablegen(${input} ${prefix}${name}.cpp.inc -gen-${kind}-defs ${only})
  endforeach()
endfunction()

# A further dialect, whose ops the same file declares.
function(heddle_other_dialect input prefix dialect)
  heddle_tablegen(${input} ${prefix}Dialect.h.inc -gen-dialect-decls -dialect=${dialect})
  heddle_tablegen(${input} ${prefix}Dialect.cpp.inc -gen-dialect-defs -dialect=${dialect})
endfunction()

function(heddle_passes folder group)
  heddle_tablegen(${folder}/Passes.td ${folder}/Passes.h.inc -gen-pass-decls -name ${group})
  heddle_tablegen(${folder}/Passes.td ${folder}/Passes.md -gen-pass-doc)
endfunction()

heddle_dialect(tile/ir/TileOps.td tile/ir/Tile tile)
heddle_tablegen(tile/ir/TileOps.td tile/ir/TileInterfaces.h.inc -gen-op-interface-decls)
heddle_tablegen(tile/ir/TileOps.td tile/ir/TileInterfaces.cpp.inc -gen-op-interface-defs)
heddle_tablegen(tile/ir/ChannelOps.td tile/ir/ChannelOps.h.inc -gen-op-decls)
heddle_tablegen(tile/ir/ChannelOps.td tile/ir/ChannelOps.cpp.inc -gen-op-defs)
heddle_tablegen(tile/ir/ExplicitOps.td tile/ir/ExplicitOps.h.inc -gen-op-decls)
heddle_tablegen(tile/ir/ExplicitOps.td tile/ir/ExplicitOps.cpp.inc -gen-op-defs)
heddle_tablegen(tile/ir/TensorMemoryOps.td tile/ir/TensorMemoryOps.h.inc -gen-op-decls)
heddle_tablegen(tile/ir/TensorMemoryOps.td tile/ir/TensorMemoryOps.cpp.inc -gen-op-defs)
heddle_dialect(frontend/triton/TritonOps.td frontend/triton/Triton tt)
heddle_other_dialect(frontend/triton/TritonOps.td frontend/triton/TritonGpu ttg)
heddle_other_dialect(frontend/triton/TritonOps.td frontend/triton/Proton proton)
heddle_dialect(frontend/gluon/GluonOps.td frontend/gluon/Gluon ttg)
heddle_other_dialect(frontend/gluon/GluonOps.td frontend/gluon/Nvidia ttng)
heddle_other_dialect(frontend/gluon/GluonOps.td frontend/gluon/Amd amdg)
heddle_dialect(tensor/ir/ArrayOps.td tensor/ir/Array array)
heddle_dialect(tensor/ir/FusedOps.td tensor/ir/Fused fused)
heddle_dialect(plan/ir/PlanOps.td plan/ir/Plan plan)
heddle_passes(frontend Frontend)
heddle_passes(tensor Tensor)
heddle_passes(instrument Instrument)
heddle_passes(plan/transforms Plan)
heddle_passes(tile/transforms Tile)
heddle_passes(tile/explicit Explicit)
heddle_passes(thread Thread)
heddle_passes(backend Backend)
get_property(generated DIRECTORY PROPERTY HEDDLE_GENERATED)
add_custom_target(heddle_generated DEPENDS ${generated})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/compiler/plan/[^/]*$")
add_library(heddle_compiler OBJECT ${sources})
add_dependencies(heddle_compiler heddle_generated)
target_include_directories(heddle_compiler SYSTEM PUBLIC ${PROJECT_BINARY_DIR} ${LLVM_INCLUDE_DIRS})
target_link_libraries(heddle_compiler INTERFACE ${LLVM_LIBRARY_DIR}/liblldELF.a
                      ${LLVM_LIBRARY_DIR}/liblldCommon.a z zstd)
target_precompile_headers(heddle_compiler PRIVATE Upstream.h)
# libstdc++ 12 uses a function that it deprecates in every stable sort, and clang warns of that.
target_compile_options(heddle_compiler PRIVATE -Wno-deprecated-declarations)
# Nearly all of a compilation's time is spent in upstream's libraries, so -O2 here buys nothing.
target_compile_options(heddle_compiler PRIVATE -O1 -fpch-instantiate-templates
                                               "SHELL:-Xclang -fno-pch-timestamp")

# Debian's MLIR targets all depend on the shared LLVM, so the archives are named directly. The
# linker takes only what is used.
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
list(FILTER archives EXCLUDE REGEX "CAPI|Test|SPIRV|Tosa|Xe|Lsp|ExecutionEngine")
llvm_map_components_to_libnames(llvm_archives NVPTXCodeGen AMDGPUCodeGen AMDGPUAsmParser Passes Linker
                                IRReader FrontendOpenMP LTO DTLTO Option)
add_library(heddle_mlir_static INTERFACE)
target_link_libraries(heddle_mlir_static INTERFACE ${archives} ${llvm_archives})
# lld names every back end of LLVM, for link-time optimisation.
foreach(target IN LISTS LLVM_TARGETS_TO_BUILD)
  if(NOT target MATCHES "NVPTX|AMDGPU")
    foreach(part Target TargetInfo TargetMC AsmPrinter AsmParser)
      target_link_options(heddle_mlir_static INTERFACE
                          LINKER:--defsym=LLVMInitialize${target}${part}=heddleSkipTarget)
    endforeach()
  endif()
endforeach()
# llvm::sys::RemoveFileOnSignal, which lld calls too.
set(remover _ZN4llvm3sys18RemoveFileOnSignalENS_9StringRefEPNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE)
target_link_options(heddle_mlir_static INTERFACE LINKER:--wrap=${remover}
                    LINKER:--defsym=__wrap_${remover}=heddleKeepFileOnSignal)

set(references frontend tensor tile/transforms tile/explicit instrument plan/transforms thread
               backend)
list(TRANSFORM references REPLACE ".+" "${CMAKE_CURRENT_BINARY_DIR}/\\0/Passes.md")
set(reference ${PROJECT_BINARY_DIR}/passes.md)
add_custom_command(
  OUTPUT ${reference}
  COMMAND ${CMAKE_COMMAND} -E cat ${CMAKE_CURRENT_SOURCE_DIR}/PassesIntro.md ${references} > ${reference}
  DEPENDS PassesIntro.md ${references})
add_custom_target(heddle_pass_reference ALL DEPENDS ${reference})
add_dependencies(heddle_pass_reference heddle_generated)
add_custom_target(heddle_pass_docs
  COMMAND ${CMAKE_COMMAND} -E copy ${reference} ${PROJECT_SOURCE_DIR}/docs/passes.md
  DEPENDS heddle_pass_reference)
