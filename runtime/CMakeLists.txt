find_package(nlohmann_json REQUIRED)

add_library(heddle_runtime STATIC
  Api.cpp
  Bundle.cpp
  Call.cpp
  Elements.cpp
  LoadedCode.cpp
  Memory.cpp
  Plan.cpp
  Program.cpp
  VerifyPlan.cpp
  cuda/CudaDevice.cpp
  cuda/Driver.cpp
)
target_link_libraries(heddle_runtime PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
