// The nodes that only describe their input's memory in another way. Internal.
#pragma once

#include <optional>

#include "phi/graph/program.h"

namespace phi::inline v1::graph {

// No registered op has a colon in its name.
inline constexpr std::string_view kReshape = "view:reshape";
inline constexpr std::string_view kTranspose = "view:transpose";
inline constexpr std::string_view kSlice = "view:slice";
inline constexpr std::string_view kExpand = "view:expand";

inline bool IsView(const Node& node) { return node.op.starts_with("view:"); }
inline bool IsRearrangement(const Node& node) {
  return node.op == kReshape || node.op == kTranspose;
}
inline std::string_view ShortName(std::string_view op) { return op.substr(op.find(':') + 1); }

// For passes.

/// `value` itself if it has that shape. A size of 0 means the input's, so it cannot empty a dim.
ValueId Reshaped(Program& program, ValueId value, const Dims& shape);
/// The same, in the place of a reshape that gave `value` to its one reader.
ValueId ReshapedAtOnce(Program& program, ValueId value, const Dims& shape);
ValueId Sliced(Program& program, ValueId value, int dim, std::int64_t begin, std::int64_t end);

/// The reshapes and transposes that lead to `value` and to nothing else.
class Rearrangements {
 public:
  Rearrangements(const Program& program, ValueId value);

  ValueId source() const { return source_; }
  /// The last comes first.
  const std::vector<const Node*>& views() const { return views_; }
  /// Adds the same views of another source.
  ValueId Of(Program& program, ValueId other) const;

 private:
  ValueId source_;
  std::vector<const Node*> views_;
};

/// Checks the node's attributes. It accepts unknown dims.
Dims ViewShape(const Node& view, const Dims& input);

struct StridedView {
  TensorMeta meta;
  /// In elements.
  std::int64_t offset = 0;
};

/// Nothing if it is a reshape that no strides can give. A row-major input always has one.
std::optional<StridedView> ViewOf(const Node& view, const TensorMeta& input);

/// A packed layout of `input` that the reshape has a view of. The innermost dim of `input` stays
/// innermost, with the dims that the reshape mixes it with, so that the copy is no transpose.
TensorMeta Reshapable(const Node& reshape, const TensorMeta& input);

/// Whether the reshape splits no dim of `input`, so that any layout of its result has a view of
/// that shape, which Unmerged gives.
bool OnlyMerges(const Node& reshape, const Dims& input);
TensorMeta Unmerged(TensorMeta result, const Dims& input);

/// The layout whose transpose by `view` is `result`.
TensorMeta Untransposed(const Node& view, const TensorMeta& result);

}  // namespace phi::inline v1::graph
