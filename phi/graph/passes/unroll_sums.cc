// A sum of a few slices, such as a network's weighted branches, becomes additions. They then join
// the ops around them in a chain, and the terms are never written.
#include "phi/graph/passes/draft.h"
#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/copy.h"
#include "phi/infermeta/reduce.h"

namespace phi::inline v1::graph {
namespace {

constexpr std::int64_t kMostTerms = 4;
/// The elementwise ops that are repeated for each term.
constexpr int kMostOps = 3;

// Gives one slice of values that broadcast together.
struct Slicer {
  ValueId Of(ValueId value, int depth = 0) const {
    if (!program.IsTensor(value)) return value;
    const int dim = program.shape(value).size() - dims_from_end;
    if (dim < 0 || program.shape(value)[dim] == 1) return value;
    if (const ValueId part = PartOfConcat(value, dim); part != kNoValue) return part;
    if (const Node* node = Repeatable(value); node != nullptr && depth < kMostOps) {
      std::vector<ValueId> inputs = node->inputs;
      for (ValueId& input : inputs) input = Of(input, depth + 1);
      return AddLike(program, *node, inputs);
    }
    return Sliced(program, value, dim, index, index + 1);
  }

  ValueId PartOfConcat(ValueId value, int dim) const {
    const Node* concat = program.ProducerOf(value);
    if (concat == nullptr || concat->op != "concat" ||
        ConcatDim({program[value].meta}, concat->attributes) != dim)
      return kNoValue;
    Dims shape = program.shape(value);
    shape[dim] = 1;
    const auto is_slice = [&](ValueId part) {
      return program.shape(part) == shape && program.dtype(part) == program.dtype(value);
    };
    return std::ranges::all_of(concat->inputs, is_slice) ? concat->inputs[index] : kNoValue;
  }

  // The elementwise op that gives `value` to the sum alone. A chain makes a cast for nothing.
  const Node* Repeatable(ValueId value) const {
    const Node* node = program.ProducerOf(value);
    const bool is_cast = node != nullptr && node->op == "cast";
    if (!is_cast) node = program.SoleProducer(value);
    return is_cast || (node != nullptr && IsPlainElementwise(*node)) ? node : nullptr;
  }

  Program& program;
  int dims_from_end;
  std::int64_t index;
};

ValueId Unroll(Program& program, const Node& sum) {
  const ValueId terms = sum.inputs[0];
  const Dims& shape = program.shape(terms);
  const DimSet reduced = ReducedDims(program[terms].meta, sum.attributes);
  int dim = 0;
  while (dim < shape.size() && !reduced[dim]) ++dim;
  // Along the last dim, a slice would be a few bytes of each cache line.
  if (reduced.count() != 1 || dim + 1 >= shape.size() || shape[dim] < 2 ||
      shape[dim] > kMostTerms || ComputeDType(program.dtype(terms)) != DType::kFloat32 ||
      ComputeDType(program.dtype(sum.output())) != DType::kFloat32)
    return kNoValue;
  ValueId total = kNoValue;
  for (std::int64_t index = 0; index < shape[dim]; ++index) {
    const ValueId term =
        program.Cast(Slicer{program, shape.size() - dim, index}.Of(terms), DType::kFloat32);
    total = index == 0 ? term : program.Add("add", {total, term});
  }
  return Reshaped(program, program.Cast(total, program.dtype(sum.output())),
                  program.shape(sum.output()));
}

}  // namespace

void UnrollSums(Program& program, const PassContext& /*context*/) {
  Rewrite(program,
          [&](const Node& node) { return node.op == "sum" ? Unroll(program, node) : kNoValue; });
}

}  // namespace phi::inline v1::graph
