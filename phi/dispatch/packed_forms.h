// The copies that kernels make of constant weights, and the plans that use them. Internal.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "phi/dispatch/plan_state.h"

namespace phi::inline v1 {

/// The copies of one tensor. Safe to share between threads.
class FormCache {
 public:
  /// The caller promises that every run gives the same elements as were packed.
  static constexpr std::uint64_t kTrusted = 0;

  explicit FormCache(std::uint64_t id) : id_(id) {}

  std::uint64_t id() const { return id_; }
  std::int64_t bytes() const;

  /// `plan`, with kernels that have their copies of the weights as input `input`. It calls `data`
  /// for those, unless it knows by their layouts that it has the copies.
  std::shared_ptr<const PlanState> Pack(const PlanState& plan, Context& context, int input,
                                        const std::function<const void*()>& data);

 private:
  class Sharer;
  struct Form {
    std::weak_ptr<const void> memory;
    std::int64_t bytes;
    /// The forms of PackedWeights stay when their plans go, since a CUDA graph may still read them.
    std::shared_ptr<const void> kept;
    /// The kernels that made it, each with its PackedLayout.
    std::set<std::string> layouts = {};
  };

  std::uint64_t id_;
  mutable std::mutex mutex_;
  std::vector<Form> forms_;
};

/// What PackedWeights hold. Safe to share between threads.
class PackedForms : public FormCache {
 public:
  /// `allocator` gave `weights`.
  PackedForms(Tensor weights, const Allocator* allocator, std::uint64_t id)
      : FormCache(id), weights_(std::move(weights)), allocator_(allocator) {}

  const Tensor& weights() const { return weights_; }
  const Allocator* allocator() const { return allocator_; }

  /// `plan` with the weights packed as input `input`, or null if it is to run as it is.
  std::shared_ptr<const PlanState> PlanToRun(const PlanState& plan, Context& context, int input);

 private:
  struct Derived {
    /// Once it expires, another plan may have its address.
    std::weak_ptr<const PlanState> original;
    std::shared_ptr<const PlanState> packed;
  };

  Tensor weights_;
  const Allocator* allocator_;
  std::mutex plans_mutex_;
  std::map<std::pair<const PlanState*, int>, Derived> plans_;
};

}  // namespace phi::inline v1
