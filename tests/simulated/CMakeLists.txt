# The library's own objects, linked again with their calls to CUDA sent to simulated_gpu.cc.
add_executable(simulated_planners_test planners_test.cc simulated_gpu.cc "$<FILTER:$<TARGET_OBJECTS:phi_kernels>,INCLUDE,\\.o$>")
foreach(source array conv_case matmul_case sample_problems)
  target_sources(simulated_planners_test PRIVATE ../support/${source}.cc)
endforeach()
list(TRANSFORM PHI_INSTRUCTION_SETS REPLACE ".+" "${PROJECT_BINARY_DIR}/phi/phi_kernels_\\0.o" OUTPUT_VARIABLE isolated)
add_dependencies(simulated_planners_test phi_kernels)
target_include_directories(simulated_planners_test PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(simulated_planners_test PRIVATE ${isolated} CUDA::cudart_static GTest::gtest_main)
target_compile_options(simulated_planners_test PRIVATE $<$<CONFIG:Release>:-O1>)
foreach(function cudaDeviceGetAttribute cudaFuncGetAttributes cudaFuncSetAttribute cudaGetDevice cudaGetDeviceCount
                 cudaGetDriverEntryPointByVersion cudaLaunchKernelExC cudaMemsetAsync
                 cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaSetDevice dlopen)
  target_link_options(simulated_planners_test PRIVATE LINKER:--wrap=${function})
endforeach()
add_test(NAME simulated_planners_test COMMAND simulated_planners_test)
