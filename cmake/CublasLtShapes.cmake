# cuBLASLt tells an algorithm's tile and cluster as enumerators, whose names alone give their sizes.
function(phi_list_cublaslt_shapes variable pattern)
  find_file(header cublasLt.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(STRINGS ${header} lines REGEX "^ *${pattern} =")
  list(TRANSFORM lines REPLACE "^ *(${pattern}) =.*" "{\\1, \\2, \\3}")
  list(JOIN lines ",\n" ${variable})
  return(PROPAGATE ${variable})
endfunction()

phi_list_cublaslt_shapes(tiles "CUBLASLT_MATMUL_TILE_([0-9]+)x([0-9]+)")
phi_list_cublaslt_shapes(clusters "CUBLASLT_CLUSTER_SHAPE_([0-9]+)x([0-9]+)x1")
file(CONFIGURE OUTPUT cublaslt_shapes.inc CONTENT
     "static constexpr Shape kTiles[] = {\n@tiles@};\nstatic constexpr Shape kClusters[] = {\n@clusters@};\n")
set_source_files_properties(kernels/gpu/runtime/cublaslt.cc PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
