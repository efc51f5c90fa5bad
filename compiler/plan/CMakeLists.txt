add_library(heddle_plan STATIC KernelPlan.cpp)
target_link_libraries(heddle_plan PUBLIC heddle_runtime)
