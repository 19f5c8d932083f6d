#include "python/packed_weights.h"

#include "python/operands.h"
#include "python/values.h"

namespace phi::python {
namespace {

using namespace nb::literals;

struct PackedResult : Result {
  PackedWeights weights;
};

void Create(PackedResult* self, nb::handle weights, SharedContext* given) {
  const CallScope scope;
  if (!IsTensor(weights)) RejectValue("weights", "a DLPack tensor", weights);
  Operands operands(1);
  const Tensor& view = operands.Add(weights, /*is_written=*/false);
  operands.Place(given);
  std::optional<PackedWeights> packed;
  operands.Run([&](Context& context) { packed.emplace(context, view); });
  new (self) PackedResult{operands.ResultOf(*packed), *packed};
}

}  // namespace

void BindPackedWeights(nb::module_& module) {
  nb::class_<PackedResult, Result>(
      module, "PackedWeights",
      "A read-only copy of a filter or a matrix, which calls on any image size pack only once.")
      .def("__init__", Create, "weights"_a, nb::kw_only(), "context"_a = nb::none())
      .def_prop_ro(
          "nbytes", [](const PackedResult& self) { return self.weights.bytes(); },
          "All the memory that it holds.");
}

}  // namespace phi::python
