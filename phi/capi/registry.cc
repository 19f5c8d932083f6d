#include "phi/capi/boundary.h"

using namespace phi::capi;

const char* phi_version() { return phi::Version().data(); }

phi_status phi_list_ops(void (*visit)(void*, const char*), void* user) {
  return Guarded([&] {
    NonNull(visit, "visit");
    for (const std::string& op : phi::GlobalRegistry().OpNames()) visit(user, op.c_str());
  });
}

phi_status phi_list_parameters(const char* op,
                               void (*visit)(void*, std::int32_t, const char*, const char*),
                               void* user) {
  return Guarded([&] {
    NonNull(visit, "visit");
    const phi::OpDef& def = phi::GlobalRegistry().FindOp(NonNull(op, "op"));
    for (const phi::InputDef& input : def.inputs)
      visit(user,
            input.is_list    ? PHI_INPUT_LIST
            : input.optional ? PHI_OPTIONAL_INPUT
                             : PHI_INPUT,
            input.name.c_str(), nullptr);
    for (const phi::OutputDef& output : def.outputs)
      visit(user, output.is_list ? PHI_OUTPUT_LIST : PHI_OUTPUT, output.name.c_str(), nullptr);
    for (const phi::AttributeDef& attribute : def.attributes)
      visit(user, PHI_ATTRIBUTE, attribute.name.c_str(), ToString(attribute.default_value).c_str());
  });
}

phi_status phi_list_kernels(const char* op,
                            void (*visit)(void*, const char*, phi_dtype, const char*), void* user) {
  return Guarded([&] {
    NonNull(visit, "visit");
    for (const auto& [backend, dtype, candidate] :
         phi::GlobalRegistry().Candidates(NonNull(op, "op")))
      visit(user, std::string(backend.name).c_str(), ToC(dtype), candidate->name.c_str());
  });
}

phi_status phi_load_plugin(const char* file) {
  return Guarded([&] { phi::LoadPlugin(NonNull(file, "file")); });
}
