# A framework's project, which fetches phi kernels if PHI_GIT_URL is set, and else finds it.
cmake_minimum_required(VERSION 3.25...4.1)
project(consumer LANGUAGES C CXX)

if(PHI_GIT_URL)
  # Enabled first, CUDA gets the compiler's default architecture, which is too old for the kernels.
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    enable_language(CUDA)
  endif()
  include(FetchContent)
  FetchContent_Declare(phi GIT_REPOSITORY ${PHI_GIT_URL} GIT_TAG ${PHI_GIT_TAG})
  FetchContent_MakeAvailable(phi)
else()
  find_package(phi 1.0 REQUIRED)
endif()

# The static library must go into a shared one too.
add_library(framework SHARED framework.cc)
target_link_libraries(framework PRIVATE phi::phi)

add_executable(application application.c)
target_link_libraries(application PRIVATE framework)
