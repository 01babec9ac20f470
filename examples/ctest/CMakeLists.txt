# A HIP project whose tests run under anyhip, and so need no GPU:
#
#     cmake -S examples/ctest -B build && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.21)
# With no GPU to ask, CMake must be told what to build for. These two have wave32 and wave64.
set(CMAKE_HIP_ARCHITECTURES gfx1100 gfx90a CACHE STRING "The AMD GPUs to build for")
project(example LANGUAGES HIP)
enable_testing()
find_program(ANYHIP anyhip REQUIRED)

add_executable(vector_add ../vector_add.hip)

foreach(gpu IN LISTS CMAKE_HIP_ARCHITECTURES)
  add_test(NAME vector_add.${gpu} COMMAND ${ANYHIP} run --arch ${gpu} --stats -- $<TARGET_FILE:vector_add>)
  # Some programs fall back to their own CPU code and still pass.
  set_tests_properties(vector_add.${gpu} PROPERTIES FAIL_REGULAR_EXPRESSION ": 0 kernels launched")
endforeach()
