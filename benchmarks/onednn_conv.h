// One pass of a convolution in oneDNN, on the caller's activations.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "benchmarks/workloads.h"

namespace phi::benchmarks {

/// Its filter, or filter gradient, stays in the format that it prefers.
class OneDnnConv {
 public:
  /// With `own_layout` it picks the activations' format too, and each run reorders to and from
  /// that. The result goes to a tensor of its own, laid out as the one in `operands`.
  OneDnnConv(Context& context, const Signature& signature, const Operands& operands,
             bool own_layout);

  void Run();
  const Tensor& Result();

 private:
  struct Step {
    dnnl::primitive primitive;
    std::unordered_map<int, dnnl::memory> arguments;
  };

  Step Reorder(const dnnl::memory& from, const dnnl::memory& to) const;

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  Tensor result_;
  std::vector<Step> steps_;
  std::optional<Step> export_filter_;
};

}  // namespace phi::benchmarks
