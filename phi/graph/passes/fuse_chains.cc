// Elementwise ops whose intermediates nothing else reads become one elementwise_chain, or one
// quantized_chain if bytes go in or come out. A sum of the result joins them, in a summed_chain.
#include <set>

#include "phi/graph/passes/passes.h"
#include "phi/graph/views.h"
#include "phi/infermeta/broadcast.h"
#include "phi/infermeta/chain.h"
#include "phi/infermeta/reduce.h"

namespace phi::inline v1::graph {
namespace {

bool IsOnFloats(const Program& program, const Node& node) {
  const auto is_float = [&](ValueId value) {
    return !program.IsTensor(value) || ComputeDType(program.dtype(value)) == DType::kFloat32;
  };
  return std::ranges::all_of(node.inputs, is_float) && is_float(node.output());
}

bool IsQuantizer(const Node& node) { return node.op == "quantize_affine"; }
bool IsAffine(const Node& node) { return IsQuantizer(node) || node.op == "dequantize_affine"; }

// A chain has its scale and its zero point as literals.
bool HasLiterals(const Program& program, const Node& affine) {
  return std::all_of(affine.inputs.begin() + 1, affine.inputs.end(), [&](ValueId value) {
    return !program.IsTensor(value) ||
           (program.IsConstant(value) && NumElements(program.shape(value)) == 1);
  });
}

std::span<const ValueId> OperandsOf(const Node& node) {
  return std::span(node.inputs).first(IsAffine(node) ? 1 : node.inputs.size());
}

/// Null unless a chain can call the node's op.
const ChainFunction* FunctionOf(const Program& program, const Node& node) {
  const auto* function = std::ranges::find(kChainFunctions, node.op, &ChainFunction::op);
  if (function == kChainFunctions.end() || BroadcastAxis(node.attributes) != -1 ||
      !(IsAffine(node) ? HasLiterals(program, node) : IsOnFloats(program, node)))
    return nullptr;
  const bool has_other_form = function->flag != nullptr &&
                              (node.attributes.at(function->flag).integer() != 0) != function->when;
  return has_other_form ? nullptr : function;
}

bool IsFloatCast(const Program& program, const Node& node) {
  return node.op == "cast" && IsOnFloats(program, node);
}

// Whether each reader can do it again in a chain, and read no more than it would of the result.
bool IsCheapForItsReaders(const Program& program, const Node& node) {
  const auto is_whole = [&](ValueId value) {
    return program.IsTensor(value) &&
           NumElements(program.shape(value)) == NumElements(program.shape(node.output()));
  };
  const auto has_a_chain = [&](NodeId id) {
    const Node& reader = program.node(id);
    return FunctionOf(program, reader) != nullptr && is_whole(reader.output());
  };
  return (node.op == "multiply" || node.op == "add" || node.op == "subtract") &&
         std::ranges::count_if(node.inputs, is_whole) == 1 &&
         std::ranges::all_of(program[node.output()].users, has_a_chain);
}

// The dim of a reshape's or a transpose's input that is `dim` of its result, or -1.
int DimBefore(const Program& program, const Node& view, int dim) {
  if (view.op == kTranspose) return static_cast<int>(view.attributes.at("order").list()[dim]);
  const auto outside = [](const Dims& shape, int end) {
    return NumElements(Dims(std::span(shape.begin(), end)));
  };
  const Dims& before = program.shape(view.inputs[0]);
  const Dims& after = program.shape(view.output());
  for (int own = 0; own < before.size(); ++own) {
    if (before[own] == after[dim] && outside(before, own) == outside(after, dim)) return own;
  }
  return -1;
}

struct Sum {
  ValueId result;
  /// Of the value that is summed, before any view of it.
  Dims axes;
};

// By the value whose elements they add up.
std::map<ValueId, Sum> FindSums(const Program& program, const std::vector<NodeId>& schedule) {
  std::map<ValueId, Sum> sums;
  for (const NodeId id : schedule) {
    const Node& sum = program.node(id);
    if (sum.op != "sum" || !IsOnFloats(program, sum) ||
        NumElements(program.shape(sum.inputs[0])) <= 1)
      continue;
    ValueId terms = sum.inputs[0];
    const DimSet reduced = ReducedDims(program[terms].meta, sum.attributes);
    std::vector<int> kept;
    for (int dim = 0; dim < program.shape(terms).size(); ++dim) {
      if (!reduced[dim] && program.shape(terms)[dim] > 1) kept.push_back(dim);
    }
    const auto is_traced = [&] { return std::ranges::count(kept, -1) == 0; };
    for (const Node* view = program.ProducerOf(terms);
         view != nullptr && IsRearrangement(*view) && is_traced();
         view = program.ProducerOf(terms = view->inputs[0])) {
      for (int& dim : kept) dim = DimBefore(program, *view, dim);
    }
    Dims axes;
    for (int dim = 0; dim < program.shape(terms).size(); ++dim) {
      if (std::ranges::count(kept, dim) == 0) axes.push_back(dim);
    }
    if (is_traced() && std::ranges::is_sorted(kept) && !axes.empty())
      sums.emplace(terms, Sum{sum.output(), axes});
  }
  return sums;
}

// Grows from its last node towards the inputs.
class Chain {
 public:
  Chain(Program& program, const std::vector<NodeId>& schedule,
        const std::map<NodeId, int>& positions, int root)
      : program_(program), schedule_(schedule), root_(program.node(schedule[root])) {
    // Latest first, so that every reader of a node has been decided before the node is.
    for (std::set pending = {root}; !pending.empty();) {
      const int position = pending.extract(std::prev(pending.end())).value();
      const Node& node = program.node(schedule[position]);
      if (!Admit(node, position)) continue;
      for (const ValueId input : OperandsOf(node)) {
        if (const auto found = positions.find(program[input].producer); found != positions.end())
          pending.insert(found->second);
      }
    }
  }

  bool is_worthwhile() const { return members_.size() > 1 && calls_ > 0; }

  bool can_sum() const {
    const auto is_affine = [&](NodeId id) { return IsAffine(program_.node(id)); };
    return !members_.empty() && std::ranges::none_of(ids_, is_affine);
  }

  void Emit(Evaluator& evaluator, const Sum* sum) {
    std::vector<ValueId> inputs;
    std::vector<std::string> statements;
    std::map<ValueId, std::string> names;
    bool has_bytes = false;
    const auto name_of = [&](ValueId value) {
      if (!program_.IsTensor(value)) return ToString(AttributeValue(program_[value].number.real()));
      if (names.emplace(value, StrCat("x", inputs.size())).second) inputs.push_back(value);
      return names.at(value);
    };
    for (const int position : members_) {
      const Node& node = program_.node(schedule_[position]);
      std::vector<std::string> arguments;
      for (const ValueId input : OperandsOf(node)) arguments.push_back(name_of(input));
      for (const ValueId input : std::span(node.inputs).subspan(arguments.size())) {
        has_bytes = true;
        const double literal = program_.IsTensor(input) ? evaluator.NumberOf(program_, input) : 0;
        arguments.push_back(ToString(AttributeValue(literal)));
      }
      if (node.op == "cast") {
        names[node.output()] = arguments[0];
        continue;
      }
      for (const char* name : FunctionOf(program_, node)->attributes) {
        if (name != nullptr)
          arguments.push_back(ToString(AttributeValue(node.attributes.at(name).number().real())));
      }
      std::string call = StrCat(node.op, "(", Join(arguments, ","), ")");
      // Only a store saturates.
      if (IsQuantizer(node) && &node != &root_)
        call = StrCat("clip(", call,
                      program_.dtype(node.output()) == DType::kInt8 ? ",-128,127)" : ",0,255)");
      const auto same = &node == &root_ ? statements.end() : std::ranges::find(statements, call);
      names[node.output()] = StrCat("t", same - statements.begin());
      if (same == statements.end()) statements.push_back(call);
    }
    if (statements.empty()) statements.push_back("multiply(x0,1)");
    const ValueId result = root_.output();
    AttributeMap attributes = {{"expression", Join(statements, ";")},
                               {"dtype", program_.dtype(result)}};
    if (sum == nullptr)
      return program_.Replace(
          result,
          program_.Add(has_bytes ? "quantized_chain" : "elementwise_chain", inputs, attributes));
    attributes["sum_axis"] = sum->axes;
    attributes["sum_dtype"] = program_.dtype(sum->result);
    Node& fused = program_.AddNamed({}, "summed_chain", inputs, attributes);
    for (const NodeId id : ids_)
      fused.origins.insert(program_.node(id).origins.begin(), program_.node(id).origins.end());
    program_.Replace(sum->result,
                     Reshaped(program_, fused.outputs[1], program_.shape(sum->result)));
    if (!program_[result].users.empty()) program_.Replace(result, fused.output());
  }

 private:
  // A quantized model has a dequantizer for each reader, and the chain calls it once for all.
  bool Repeats(const Node& node) const {
    return node.op == "dequantize_affine" && std::ranges::any_of(ids_, [&](NodeId id) {
             const Node& member = program_.node(id);
             return member.op == node.op && member.inputs == node.inputs;
           });
  }

  bool Admit(const Node& node, int position) {
    const bool is_root = &node == &root_;
    const ValueId result = node.output();
    // A chain computes in float32, so it can widen anywhere, but rounds only at its end.
    const bool is_cast =
        IsFloatCast(program_, node) && (is_root || program_.dtype(result) == DType::kFloat32);
    // An op on a smaller operand would be repeated for each element of the result.
    const int calls = is_cast || Repeats(node) ? 0 : !is_root && IsQuantizer(node) ? 2 : 1;
    const bool is_call =
        FunctionOf(program_, node) != nullptr && calls_ + calls <= kMaxChainSteps &&
        NumElements(program_.shape(result)) == NumElements(program_.shape(root_.output()));
    const auto is_taken = [&](NodeId user) { return taken_.contains(user); };
    const bool is_private = is_root || std::ranges::all_of(program_[result].users, is_taken);
    // What costs next to nothing is done by each chain for itself, whatever else reads the result.
    if (!is_cast && !(is_call && (is_private || IsCheapForItsReaders(program_, node))))
      return false;
    std::set<ValueId> inputs = inputs_;
    inputs.erase(result);
    for (const ValueId input : OperandsOf(node)) {
      if (program_.IsTensor(input)) inputs.insert(input);
    }
    if (inputs.size() > kMaxChainInputs) return false;
    inputs_ = std::move(inputs);
    members_.insert(position);
    ids_.insert(node.id);
    if (is_private) taken_.insert(node.id);
    calls_ += calls;
    return true;
  }

  Program& program_;
  const std::vector<NodeId>& schedule_;
  const Node& root_;
  /// The nodes, as places in the schedule and as ids.
  std::set<int> members_;
  std::set<NodeId> ids_;
  /// Those that nothing outside the chain needs.
  std::set<NodeId> taken_;
  std::set<ValueId> inputs_;
  int calls_ = 0;
};

}  // namespace

void FuseChains(Program& program, const PassContext& context) {
  const std::vector<NodeId> schedule = program.Schedule();
  std::map<NodeId, int> positions;
  for (const NodeId id : schedule) positions.emplace(id, positions.size());
  const std::map<ValueId, Sum> sums = FindSums(program, schedule);
  for (int position = static_cast<int>(schedule.size()) - 1; position >= 0; --position) {
    const ValueId result = program.node(schedule[position]).output();
    if (program[result].users.empty()) continue;  // A later chain has taken it.
    Chain chain(program, schedule, positions, position);
    if (const auto sum = sums.find(result); sum != sums.end() && chain.can_sum()) {
      chain.Emit(context.evaluator, &sum->second);
    } else if (chain.is_worthwhile()) {
      chain.Emit(context.evaluator, nullptr);
    }
  }
}

}  // namespace phi::inline v1::graph
