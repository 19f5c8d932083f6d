// Which nodes the provider takes, and in which groups.
#pragma once

#include <set>

#include "integrations/onnxruntime/model.h"

namespace phi::ort {

struct LeftNode {
  std::string name;
  std::string op;
  std::string reason;
};

struct Partition {
  /// No path leaves a group and comes back to it.
  std::vector<std::vector<const abi::Node*>> groups;
  std::vector<LeftNode> left;
};

Partition PartitionNodes(const std::vector<Node>& nodes);

/// The values whose elements the converters of a group read, and those that they are made of.
std::set<std::string> ValuesReadOnHost(const std::vector<Node>& group);

}  // namespace phi::ort
