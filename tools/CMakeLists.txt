add_library(phi_operands STATIC operands.cc)
target_link_libraries(phi_operands PUBLIC phi::phi)

add_executable(phi_ops main.cc listing.cc problems.cc)
target_link_libraries(phi_ops PRIVATE phi_operands)
set_target_properties(phi_ops PROPERTIES OUTPUT_NAME phi-ops)
