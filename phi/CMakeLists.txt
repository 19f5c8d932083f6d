include(GNUInstallDirs)

add_library(phi_kernels)
add_library(phi::phi ALIAS phi_kernels)
# Sources stay compatible for good, and binaries within a minor version.
set_target_properties(phi_kernels PROPERTIES EXPORT_NAME phi SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

target_sources(
  phi_kernels PUBLIC FILE_SET HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR} FILES phi.h capi/phi_c.h
  api/call.h api/conv.h api/global_registry.h api/matmul.h api/normalize.h api/ops.h api/plan.h api/plugin.h
  api/quantize.h api/signature.h api/tuning_table.h
  core/activation.h core/attributes.h core/context.h core/device.h core/dims.h core/dtype.h core/error.h core/export.h
  core/kernel.h core/list.h core/op.h core/policy.h core/registry.h core/scalar.h core/tensor.h core/tensor_meta.h
  core/version.h
  infermeta/mixed_precision.h infermeta/promotion.h)

function(phi_glob variable)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

phi_glob(sources core/*.cc infermeta/*.cc api/*.cc capi/*.cc kernels/*.cc kernels/funcs/*.cc kernels/cpu/*.cc
         kernels/cpu/conv/*.cc kernels/cpu/matmul/*.cc)
if(PHI_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "/cuda_absent\\.cc$")
  phi_glob(gpu_sources core/cuda/*.cc kernels/gpu/*.cc kernels/gpu/*/*.cc kernels/gpu/*/*.cu)
  target_link_libraries(phi_kernels PRIVATE CUDA::cudart_static)
endif()
if(PHI_WITH_CUDNN)
  phi_glob(gpudnn_sources kernels/gpudnn/*.cc)
  target_include_directories(phi_kernels SYSTEM PRIVATE ${PHI_CUDNN_INCLUDE_DIR})
endif()
target_sources(phi_kernels PRIVATE ${gpu_sources} ${sources} ${gpudnn_sources})

phi_glob(simd_sources kernels/cpu/simd/*.cc)
phi_add_simd_sources(phi_kernels ${simd_sources})

target_include_directories(phi_kernels PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(phi_kernels PUBLIC cxx_std_20)
target_compile_definitions(phi_kernels PRIVATE PHI_WITH_CUDA=$<BOOL:${PHI_WITH_CUDA}> PHI_WITH_CUDNN=$<BOOL:${PHI_WITH_CUDNN}>)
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
