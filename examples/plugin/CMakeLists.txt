# A plug-in. Copy this folder to start one of your own.
cmake_minimum_required(VERSION 3.25...4.1)
project(phi_example_plugin LANGUAGES CXX)

if(NOT TARGET phi::phi)
  find_package(phi 1.0 REQUIRED)
endif()

add_library(phi_example_plugin MODULE plugin.cc max_pool.cc)
target_link_libraries(phi_example_plugin PRIVATE phi::phi)
set_target_properties(phi_example_plugin PROPERTIES CXX_VISIBILITY_PRESET hidden)

option(PHI_WITH_CUDA "Build the CUDA kernel too" OFF)
if(PHI_WITH_CUDA)
  enable_language(CUDA)
  # The kernel's file sees none of phi's headers, so it needs no C++20.
  add_library(phi_example_plugin_cuda OBJECT pool_window.cu)
  set_target_properties(phi_example_plugin_cuda PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(phi_example_plugin PRIVATE phi_example_plugin_cuda)
  target_compile_definitions(phi_example_plugin PRIVATE WITH_CUDA)
endif()
