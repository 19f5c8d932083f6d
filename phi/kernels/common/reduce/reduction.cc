#include "phi/kernels/common/reduce/reduction.h"

#include <cstdlib>

#include "phi/infermeta/quantize.h"
#include "phi/infermeta/reduce.h"

namespace phi::inline v1 {
namespace {

using Dim = ReduceDims::Dim;

Reduction::Kind KindOfOp(std::string_view op) {
  using enum Reduction::Kind;
  if (op == "abs_max") return kAbsMax;
  if (op.starts_with("arg")) return op == "argmax" ? kArgMax : kArgMin;
  if (op.ends_with("max")) return kMax;
  return op.ends_with("min") ? kMin : kSum;
}

ReduceDims Merged(std::vector<Dim> dims) {
  std::erase_if(dims, [](const Dim& dim) { return dim.size == 1; });
  // A broadcast dim goes outside, so that the innermost one runs through memory.
  std::ranges::stable_sort(
      dims, {}, [](const Dim& dim) { return dim.stride == 0 ? INT64_MAX : std::abs(dim.stride); });
  ReduceDims merged{.dims = {{1, 0, 0}}, .rank = 0, .size = 1};
  if (std::ranges::count(dims, 0, &Dim::size) > 0) dims = {{0, 0, 0}};
  for (const Dim& dim : dims) {
    merged.size *= dim.size;
    Dim& last = merged.dims[std::max(merged.rank - 1, 0)];
    if (merged.rank > 0 && dim.stride == last.stride * last.size &&
        dim.step == last.step * last.size) {
      last.size *= dim.size;
    } else {
      merged.dims[merged.rank++] = dim;
    }
  }
  merged.rank = std::max(merged.rank, 1);
  return merged;
}

}  // namespace

Reduction::Reduction(const Problem& problem)
    : kind(KindOfOp(problem.op->name)),
      input_dtype(problem.inputs[0].dtype),
      output_dtype(problem.outputs[0].dtype) {
  const TensorMeta& x = problem.inputs[0];
  const TensorMeta& out = problem.outputs[0];
  DimSet is_reduced = ~DimSet();
  if (kind != Kind::kAbsMax) {
    is_reduced = ReducedDims(x, problem.attributes);
  } else if (const std::optional<int> axis = QuantAxis(x, problem.attributes)) {
    is_reduced.reset(*axis);
  }
  std::vector<Dim> kept_dims;
  std::vector<Dim> reduced_dims;
  std::int64_t index_step = kind == Kind::kArgMax || kind == Kind::kArgMin ? 1 : 0;
  for (int dim = x.rank() - 1, own = out.rank() - 1; dim >= 0; --dim) {
    if (is_reduced[dim]) {
      reduced_dims.push_back({x.shape[dim], x.strides[dim], index_step});
      index_step *= x.shape[dim];
    } else {
      kept_dims.push_back({x.shape[dim], x.strides[dim], out.strides[own]});
    }
    if (!is_reduced[dim] || out.rank() == x.rank()) --own;
  }
  kept = Merged(kept_dims);
  reduced = Merged(reduced_dims);
  divisor = problem.op->name == "mean" ? static_cast<double>(reduced.size) : 1;
}

}  // namespace phi::inline v1
