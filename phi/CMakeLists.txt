add_library(phi_kernels)
add_library(phi::phi ALIAS phi_kernels)
set_target_properties(phi_kernels PROPERTIES EXPORT_NAME phi)

function(phi_glob variable)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

phi_glob(sources core/*.cc infermeta/*.cc api/*.cc kernels/*.cc kernels/funcs/*.cc kernels/cpu/*.cc kernels/cpu/conv/*.cc
         kernels/cpu/matmul/*.cc)
if(PHI_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "/cuda_absent\\.cc$")
  phi_glob(gpu_sources kernels/gpu/*.cc kernels/gpu/*/*.cc kernels/gpu/*/*.cu)
  target_link_libraries(phi_kernels PRIVATE CUDA::cudart_static)
else()
  list(FILTER sources EXCLUDE REGEX "/cuda\\.cc$")
endif()
if(PHI_WITH_CUDNN)
  phi_glob(gpudnn_sources kernels/gpudnn/*.cc)
  target_include_directories(phi_kernels SYSTEM PRIVATE ${PHI_CUDNN_INCLUDE_DIR})
endif()
target_sources(phi_kernels PRIVATE ${gpu_sources} ${sources} ${gpudnn_sources})

phi_glob(simd_sources kernels/cpu/simd/*.cc)
phi_add_simd_sources(phi_kernels ${simd_sources})

target_include_directories(phi_kernels PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_compile_features(phi_kernels PUBLIC cxx_std_20)
target_compile_definitions(phi_kernels PRIVATE PHI_WITH_CUDA=$<BOOL:${PHI_WITH_CUDA}> PHI_WITH_CUDNN=$<BOOL:${PHI_WITH_CUDNN}>)
# An element's bits must not depend on which multiplications the compiler chose to fuse.
target_compile_options(phi_kernels PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno>")
target_link_libraries(phi_kernels PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(BUILD_SHARED_LIBS)
  # The CUDA runtime inside must not be mistaken for the host framework's.
  target_link_options(phi_kernels PRIVATE "LINKER:--exclude-libs,ALL")
endif()
