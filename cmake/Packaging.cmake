# What `cmake --install` and CPack make. Nothing in it names the prefix, so it can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/phi)
install(TARGETS phi_kernels EXPORT phi FILE_SET HEADERS)
install(EXPORT phi NAMESPACE phi:: FILE phiTargets.cmake DESTINATION ${package_dir})

# The static library leaves the CUDA runtime for its user to link.
if(PHI_WITH_CUDA AND NOT BUILD_SHARED_LIBS)
  set(phi_needs_cuda_runtime ON)
  set(phi_cuda_flags "-L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -lrt")
else()
  set(phi_needs_cuda_runtime OFF)
endif()
configure_file(cmake/phiConfig.cmake.in phiConfig.cmake @ONLY)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/phiConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/phiConfig.cmake ${PROJECT_BINARY_DIR}/phiConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH phi_pc_to_libs ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH phi_pc_to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(NOT BUILD_SHARED_LIBS)
  set(phi_static_flags "${phi_cuda_flags} -lstdc++ -lm -ldl -pthread")
endif()
configure_file(cmake/phi.pc.in phi.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/phi.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PHI_BUILD_TOOLS)
  file(RELATIVE_PATH tools_to_libs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(phi_ops PROPERTIES INSTALL_RPATH $ORIGIN/${tools_to_libs})
  install(TARGETS phi_ops)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_PACKAGE_NAME phi-kernels)
  set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
