find_package(benchmark REQUIRED)

add_library(phi_workloads STATIC workloads.cc)
target_link_libraries(phi_workloads PUBLIC phi_operands)
target_compile_definitions(phi_workloads PUBLIC PHI_WORKLOADS="${CMAKE_CURRENT_SOURCE_DIR}/workloads")
target_compile_definitions(phi_workloads PUBLIC PHI_WITH_CUDA=$<BOOL:${PHI_WITH_CUDA}>)
if(PHI_WITH_CUDA)
  target_sources(phi_workloads PRIVATE gpu_timing.cu)
  add_executable(phi_estimates estimates.cc)
  target_link_libraries(phi_estimates PRIVATE phi_workloads)
endif()

add_executable(phi_benchmarks main.cc)
target_link_libraries(phi_benchmarks PRIVATE phi_workloads benchmark::benchmark)

add_executable(phi_non_finite non_finite.cc)
target_link_libraries(phi_non_finite PRIVATE phi_workloads)

add_executable(phi_scaling scaling.cc)
target_link_libraries(phi_scaling PRIVATE phi_workloads)

find_package(dnnl 3 CONFIG QUIET)
if(dnnl_FOUND)
  add_executable(phi_onednn_compare onednn_compare.cc onednn_conv.cc)
  target_link_libraries(phi_onednn_compare PRIVATE phi_workloads DNNL::dnnl)
  # conda-forge's oneDNN needs the C++ library that lies beside it.
  target_link_directories(phi_onednn_compare PRIVATE $<TARGET_FILE_DIR:DNNL::dnnl>)
endif()
