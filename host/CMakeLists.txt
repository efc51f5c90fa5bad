# The compiler, the runtime and the simulator as one library that knows nothing of Python. The
# command and the binding are thin, so an edit to a pass costs one link for both, and the GPU kit
# can build the binding for another Python without MLIR.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(heddle_host SHARED ${sources})
add_subdirectory(profiler)
set_target_properties(heddle_host PROPERTIES
  OUTPUT_NAME heddle
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
)
target_link_libraries(heddle_host PRIVATE
  heddle_compiler heddle_mlir_static heddle_probes
  # Upstream's passes on linalg refer to it.
  ${LLVM_LIBRARY_DIR}/libMLIRSparseTensorDialect.a
  $<LINK_LIBRARY:WHOLE_ARCHIVE,heddle_runtime>)
set_property(TARGET heddle_host PROPERTY LINK_LIBRARY_OVERRIDE WHOLE_ARCHIVE,heddle_runtime)
target_link_options(heddle_host PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--as-needed,--gc-sections,--no-undefined,-Bsymbolic,--build-id
)
install(TARGETS heddle_host LIBRARY DESTINATION lib)
