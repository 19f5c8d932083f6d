# Part of the main build, or a project of its own against an installed phi kernels.
cmake_minimum_required(VERSION 3.25...4.1)
project(phi_examples LANGUAGES C CXX)

if(NOT TARGET phi::phi)
  find_package(phi 1.0 REQUIRED)
endif()

add_executable(phi_demo demo.cc)
target_link_libraries(phi_demo PRIVATE phi::phi)

add_executable(phi_plain_c plain.c)
target_link_libraries(phi_plain_c PRIVATE phi::phi)

add_executable(phi_train_resnet train_resnet.cc)
target_link_libraries(phi_train_resnet PRIVATE phi::phi)

add_subdirectory(runtime)

get_target_property(library_type phi::phi TYPE)
if(library_type STREQUAL SHARED_LIBRARY)
  add_subdirectory(plugin)
endif()
