find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp checks/*.cpp ptx/*.cpp)
list(FILTER sources EXCLUDE REGEX "/Api.cpp$")
add_library(heddle_simulator STATIC ${sources})
# Results must not depend on whether the host fuses, and errno would keep sqrt from vectorising.
# Registers and memory are read as whatever type an instruction names.
target_compile_options(heddle_simulator PRIVATE -ffp-contract=off -fno-math-errno -fno-strict-aliasing)
target_link_libraries(heddle_simulator PUBLIC Threads::Threads)

add_subdirectory(amdgpu)
add_subdirectory(timing)
