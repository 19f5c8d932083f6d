# Compiles the same sources once for each instruction set.
#
# Of the copies of an inline function or template, a linker keeps any one, and it may be the AVX
# copy. So each set's objects are first linked into one, where all but one symbol is made local.

set(phi_baseline_flags "")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Before it allocates registers, GCC would move a tile's loads so far ahead that its sums spill.
  set(phi_baseline_flags -fno-schedule-insns)
endif()
set(phi_avx2_flags -mavx2 -mfma -mf16c)
set(phi_avx512_flags ${phi_avx2_flags} -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512)

set(PHI_INSTRUCTION_SETS baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  list(APPEND PHI_INSTRUCTION_SETS avx2)
  if(PHI_WITH_AVX512)
    list(APPEND PHI_INSTRUCTION_SETS avx512)
  endif()
endif()

function(phi_add_simd_sources target)
  # With Clang, CMake prefers lld, which cannot dissolve section groups.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set(PHI_GNU_LINKER ${CMAKE_LINKER})
  endif()
  find_program(PHI_GNU_LINKER ld.bfd REQUIRED)
  foreach(isa IN LISTS PHI_INSTRUCTION_SETS)
    set(objects ${target}_${isa})
    set(table phi_kernels_${isa}_routines)
    add_library(${objects} OBJECT ${ARGN})
    target_include_directories(${objects} PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(${objects} PRIVATE Eigen3::Eigen)
    target_compile_definitions(${objects} PRIVATE PHI_ROUTINES=${table} EIGEN_FAST_MATH=0 EIGEN_NO_IO)
    target_compile_options(
      ${objects} PRIVATE ${phi_${isa}_flags} -ffp-contract=off -fno-math-errno -fno-lto -Wno-ignored-attributes
      "$<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique;-Wno-maybe-uninitialized;-Wno-uninitialized>")
    target_precompile_headers(${objects} PRIVATE <Eigen/Core> ${PROJECT_SOURCE_DIR}/phi/core/registry.h)
    if(PHI_SANITIZE MATCHES "address")
      # GCC 13 misaligns 64-byte vectors on the stack that this check keeps.
      target_compile_options(${objects} PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=asan-use-after-return=0>)
      # This check doubles the time to compile, so it sees each source once.
      if(NOT isa STREQUAL "avx2" AND "avx2" IN_LIST PHI_INSTRUCTION_SETS)
        target_compile_options(${objects} PRIVATE -fno-sanitize-address-use-after-scope)
      endif()
    endif()
    # clang-tidy sees each source once.
    if(NOT isa STREQUAL "avx2")
      set_target_properties(${objects} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()

    set(isolated ${CMAKE_CURRENT_BINARY_DIR}/${objects}.o)
    add_custom_command(
      OUTPUT ${isolated}
      COMMAND ${PHI_GNU_LINKER} -r --force-group-allocation -o ${isolated} "$<FILTER:$<TARGET_OBJECTS:${objects}>,INCLUDE,\\.o$>"
      COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=${table} ${isolated}
      DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
      COMMENT "Isolating the ${isa} kernels"
      COMMAND_EXPAND_LISTS VERBATIM)
    target_sources(${target} PRIVATE ${isolated})
  endforeach()
endfunction()
