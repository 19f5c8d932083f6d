find_package(benchmark REQUIRED)

add_executable(phi_benchmarks main.cc workloads.cc)
target_link_libraries(phi_benchmarks PRIVATE phi::phi benchmark::benchmark)
target_compile_definitions(phi_benchmarks PRIVATE PHI_WORKLOADS="${CMAKE_CURRENT_SOURCE_DIR}/workloads" PHI_WITH_CUDA=$<BOOL:${PHI_WITH_CUDA}>)
if(PHI_WITH_CUDA)
  target_sources(phi_benchmarks PRIVATE gpu_timing.cu)
endif()
