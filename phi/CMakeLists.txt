include(GNUInstallDirs)

add_library(phi_kernels)
add_library(phi::phi ALIAS phi_kernels)
# Sources stay compatible for good, and binaries within a minor version.
set_target_properties(phi_kernels PROPERTIES EXPORT_NAME phi SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

target_sources(
  phi_kernels PUBLIC FILE_SET HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR} FILES phi.h capi/phi_c.h
  api/call.h api/conv.h api/global_registry.h api/matmul.h api/normalize.h api/ops.h api/gradients.h
  api/compiled_graph.h api/copy.h api/graph.h api/norms.h api/pool.h api/reduce.h api/resample.h api/softmax.h
  api/packed_weights.h api/plan.h api/plugin.h api/quantize.h api/signature.h api/tuning_table.h
  core/activation.h core/attributes.h core/context.h core/device.h core/dims.h core/dtype.h core/error.h core/export.h
  core/kernel.h core/list.h core/op.h core/policy.h core/registry.h core/scalar.h core/tensor.h core/tensor_meta.h
  core/version.h
  infermeta/mixed_precision.h infermeta/promotion.h)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cu *.cc)
set(simd_sources ${sources})
list(FILTER simd_sources INCLUDE REGEX "\\.simd\\.cc$")
list(REMOVE_ITEM sources ${simd_sources})
if(PHI_WITH_CUDA)
  list(REMOVE_ITEM sources core/cuda/absent.cc)
  target_link_libraries(phi_kernels PRIVATE CUDA::cudart_static)
  include(${PROJECT_SOURCE_DIR}/cmake/CublasLtShapes.cmake)
else()
  list(FILTER sources EXCLUDE REGEX "^(core/cuda|kernels/gpu)/")
  list(APPEND sources core/cuda/absent.cc)
endif()
if(PHI_WITH_CUDNN)
  target_include_directories(phi_kernels SYSTEM PRIVATE ${PHI_CUDNN_INCLUDE_DIR})
else()
  list(FILTER sources EXCLUDE REGEX "^kernels/gpudnn/")
endif()
target_sources(phi_kernels PRIVATE ${sources})
# Parsing the core's headers is most of the time that a small source takes.
target_precompile_headers(phi_kernels PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_SOURCE_DIR}/core/registry.h>")
phi_add_simd_sources(phi_kernels ${simd_sources})

target_include_directories(phi_kernels PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(phi_kernels PUBLIC cxx_std_20)
target_compile_definitions(phi_kernels PRIVATE PHI_WITH_CUDA=$<BOOL:${PHI_WITH_CUDA}> PHI_WITH_CUDNN=$<BOOL:${PHI_WITH_CUDNN}>)
set_source_files_properties(core/cpu_features.cc kernels/cpu/runtime/routines.cc
                            PROPERTIES COMPILE_DEFINITIONS PHI_WITH_AVX512=$<BOOL:${PHI_WITH_AVX512}>)
# An element's bits must not depend on which multiplications the compiler chose to fuse.
target_compile_options(phi_kernels PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno>")
target_link_libraries(phi_kernels PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(BUILD_SHARED_LIBS)
  # The CUDA runtime inside must not be mistaken for the host framework's.
  target_link_options(phi_kernels PRIVATE "LINKER:--exclude-libs,ALL,--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
  # Its threads last as long as the process, and so must their code.
  target_link_options(phi_kernels PRIVATE "LINKER:-z,nodelete")
else()
  target_compile_definitions(phi_kernels PRIVATE PHI_BUILDING_STATIC)
endif()
