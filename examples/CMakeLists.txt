add_executable(phi_demo demo.cc)
target_link_libraries(phi_demo PRIVATE phi::phi)
