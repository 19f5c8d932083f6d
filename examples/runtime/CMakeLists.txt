find_package(Threads REQUIRED)

add_executable(phi_runtime main.cc heap_count.cc mobilenet.cc)
target_link_libraries(phi_runtime PRIVATE phi::phi Threads::Threads)

# phi kernels needs no CUDA header, but a runtime that owns its stream and memory does.
option(PHI_WITH_CUDA "Build the GPU half too" OFF)
if(PHI_WITH_CUDA)
  find_package(CUDAToolkit REQUIRED)
  target_sources(phi_runtime PRIVATE gpu.cc)
  target_link_libraries(phi_runtime PRIVATE CUDA::cudart_static)
  target_compile_definitions(phi_runtime PRIVATE WITH_CUDA)
endif()
