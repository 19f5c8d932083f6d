// A node that a pass is changing, with its inputs by name. Internal.
#pragma once

#include <optional>

#include "phi/graph/program.h"
#include "phi/infermeta/conv.h"

namespace phi::inline v1::graph {

/// Nothing unless the node is a forward convolution, plain or fused.
std::optional<ConvKind> ConvKindOf(const Node& node);
/// The sizes of such a node, unless it is transposed.
std::optional<ConvGeometry> UntransposedConvOf(const Program& program, const Node& node);
std::string FusedConvOp(ConvKind kind);
inline bool IsQLinear(const Node& node) { return node.op.starts_with("qlinear_"); }

/// Whether it has one result, and operands that broadcast with their last dims aligned.
bool IsPlainElementwise(const Node& node);

struct ActivationCall {
  bool operator==(const ActivationCall&) const = default;

  Activation kind;
  double slope;
};

/// Nothing unless the node's op is an activation that epilogues have, with `suffix` to its name.
std::optional<ActivationCall> ActivationOf(const Node& node, std::string_view suffix = {});

struct Draft {
  /// A convolution is drafted as its fused op.
  explicit Draft(const Node& node);

  /// kNoValue if it has none of that name.
  ValueId input(std::string_view name) const;
  /// Whether a residual or an activation follows its own result already.
  bool has_residual() const;
  bool has_activation() const;
  void set_activation(ActivationCall activation);
  /// Whether the old node has an output of that name, and something reads it.
  bool reads_output(const Program& program, std::string_view name) const;

  /// Adds a node that has the inputs and the attributes that `op` knows, and gives its first
  /// output. Its later ones replace those of the same names in the old node.
  ValueId Emit(Program& program) const;

  std::string op;
  std::map<std::string, ValueId, std::less<>> inputs;
  AttributeMap attributes;
  /// The old node's, after its first.
  std::map<std::string, ValueId, std::less<>> later_outputs;
};

}  // namespace phi::inline v1::graph
