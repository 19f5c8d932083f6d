# Part of the main build, or a project of its own against a library that is already built:
#   cmake -S python -B FOLDER -DPHI_LIBRARY=/path/to/libphi_kernels.so
cmake_minimum_required(VERSION 3.25...4.1)
project(phi_python LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  add_library(phi::phi SHARED IMPORTED)
  set_target_properties(phi::phi PROPERTIES IMPORTED_LOCATION ${PHI_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/..
                                            INTERFACE_COMPILE_FEATURES cxx_std_20)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The project's warnings are for its own code, not for nanobind's.
get_directory_property(warnings COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(phi_python NB_DOMAIN phi_kernels NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_compile_options(phi_python PRIVATE ${warnings})
target_link_libraries(phi_python PRIVATE phi::phi ${CMAKE_DL_LIBS})
set(package ${CMAKE_CURRENT_BINARY_DIR}/phi_kernels)
set_target_properties(phi_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/phi_kernels *.py *.pyi *.typed)
foreach(file IN LISTS files)
  configure_file(phi_kernels/${file} ${package}/${file} COPYONLY)
endforeach()
if(TARGET phi_onnxruntime)
  set_target_properties(phi_onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  add_dependencies(phi_python phi_onnxruntime)
endif()
add_custom_command(OUTPUT ${package}/__init__.pyi COMMAND ${Python_EXECUTABLE} -m phi_kernels._write_stubs
                   DEPENDS phi_python ${package}/_functions.py ${package}/_write_stubs.py)
add_custom_target(phi_python_stubs ALL DEPENDS ${package}/__init__.pyi)

if(SKBUILD)
  install(TARGETS phi_python phi_kernels LIBRARY DESTINATION phi_kernels COMPONENT python NAMELINK_SKIP)
  install(FILES ${package}/__init__.pyi DESTINATION phi_kernels COMPONENT python)
endif()
if(PHI_BUILD_TESTS)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest -q tests/python WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/..)
  set_tests_properties(python PROPERTIES ENVIRONMENT "PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR};PHI_BUILD=${CMAKE_BINARY_DIR}")
endif()
