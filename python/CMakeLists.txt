find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# A wheel's binding uses the stable ABI of Python 3.11. nanobind then needs the part of itself that
# depends on Python's version as a package of its own, which a checkout can do without.
if(SKBUILD)
  set(stable_abi BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11)
endif()
file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(heddle_native NB_SUPPRESS_WARNINGS NOMINSIZE ${stable_abi} ${sources})
# Without it, nanobind asks who holds the GIL at each reference that a launch counts.
target_compile_definitions(heddle_native PRIVATE NDEBUG)
target_link_libraries(heddle_native PRIVATE heddle_host)
set_target_properties(heddle_native PROPERTIES OUTPUT_NAME _native INSTALL_RPATH $ORIGIN/lib)

# In a checkout the package is imported from this folder, so a build needs no install step.
if(SKBUILD)
  install(TARGETS heddle_native LIBRARY DESTINATION .)
else()
  set_target_properties(heddle_native PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/heddle)
endif()
