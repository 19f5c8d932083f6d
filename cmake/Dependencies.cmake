# Finds what the library builds on. Every version requirement is stated here.

include(CheckLanguage)

find_package(Threads REQUIRED)

# Eigen's package file refuses a version range that spans major versions.
find_package(Eigen3 REQUIRED NO_MODULE)
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "phi kernels needs Eigen 3.4 or later, found ${Eigen3_VERSION}")
endif()

# A parent project that enables CUDA first leaves its own list here, or else the compiler's default,
# which is older than our kernels allow. This changes the list for our folder alone.
function(phi_keep_supported_architectures)
  set(architectures ${CMAKE_CUDA_ARCHITECTURES})
  if(architectures STREQUAL "native" AND CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]")
    set(architectures ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
  endif()
  list(FILTER architectures INCLUDE REGEX "^([89][0-9]|[1-9][0-9][0-9])[a-z]?(-|$)")
  if(NOT architectures)
    set(architectures ${phi_default_architectures})
  endif()
  if(NOT architectures STREQUAL CMAKE_CUDA_ARCHITECTURES)
    message(STATUS "phi kernels: compiling for CUDA architectures ${architectures}, not ${CMAKE_CUDA_ARCHITECTURES}")
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} PARENT_SCOPE)
endfunction()

# Hopper's own code, and Ampere's with PTX for every other GPU from then on.
set(phi_default_architectures "80;90a-real")

if(NOT DEFINED PHI_WITH_CUDA)
  check_language(CUDA)
  find_package(CUDAToolkit 12.5 QUIET)
  if(CMAKE_CUDA_COMPILER AND CUDAToolkit_FOUND)
    set(phi_found_cuda ON)
  endif()
endif()
option(PHI_WITH_CUDA "Build the GPU backend (default: if CUDA 12.5 or later is found)" ${phi_found_cuda})

if(PHI_WITH_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES ${phi_default_architectures} CACHE STRING "The GPUs to compile for")
  endif()
  enable_language(CUDA)
  phi_keep_supported_architectures()
  find_package(CUDAToolkit 12.5 REQUIRED)

  # Only cuDNN's headers are needed: the library is loaded on first use.
  find_path(PHI_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV CUDNN_ROOT PATH_SUFFIXES include)
  if(PHI_CUDNN_INCLUDE_DIR)
    set(phi_found_cudnn ON)
  endif()
endif()
option(PHI_WITH_CUDNN "Build the GPUDNN backend (default: if cuDNN 9 is found)" ${phi_found_cudnn})

if(PHI_WITH_CUDNN AND NOT (PHI_WITH_CUDA AND PHI_CUDNN_INCLUDE_DIR))
  message(FATAL_ERROR "PHI_WITH_CUDNN needs PHI_WITH_CUDA and cuDNN 9's headers; set CUDNN_ROOT")
endif()
message(STATUS "phi kernels: Eigen ${Eigen3_VERSION}, CUDA ${PHI_WITH_CUDA}, cuDNN ${PHI_WITH_CUDNN}")
