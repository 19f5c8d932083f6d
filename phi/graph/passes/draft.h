// A node that a pass is changing, with its inputs by name. Internal.
#pragma once

#include <optional>

#include "phi/graph/program.h"
#include "phi/infermeta/conv.h"

namespace phi::inline v1::graph {

/// Nothing unless the node is a forward convolution, plain or fused.
std::optional<ConvKind> ConvKindOf(const Node& node);
std::string FusedConvOp(ConvKind kind);

struct Draft {
  /// A convolution is drafted as its fused op.
  explicit Draft(const Node& node);

  /// kNoValue if it has none of that name.
  ValueId input(std::string_view name) const;
  /// Whether a residual or an activation follows its own result already.
  bool has_residual() const;
  bool has_activation() const;
  void set_activation(Activation activation, double slope = 0);

  /// Adds a node that has the inputs and the attributes that `op` knows.
  ValueId Emit(Program& program) const;

  std::string op;
  std::map<std::string, ValueId, std::less<>> inputs;
  AttributeMap attributes;
};

}  // namespace phi::inline v1::graph
