# A plug-in for the stock ONNX Runtime. It needs none of the runtime's headers or libraries.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(phi_onnxruntime MODULE ${sources})
target_link_libraries(phi_onnxruntime PRIVATE phi::phi)
# A session may outlive the runtime's hold on the library.
target_link_options(phi_onnxruntime PRIVATE "LINKER:-z,nodelete")
set_target_properties(phi_onnxruntime PROPERTIES INSTALL_RPATH $ORIGIN)

if(SKBUILD)
  install(TARGETS phi_onnxruntime LIBRARY DESTINATION phi_kernels COMPONENT python)
elseif(PHI_INSTALL)
  install(TARGETS phi_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
