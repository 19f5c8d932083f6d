// The copies that kernels make of constant weights, and the plans that use them. Internal.
#pragma once

#include <map>
#include <mutex>

#include "phi/dispatch/plan_state.h"

namespace phi::inline v1 {

/// Safe to share between threads.
class PackedForms {
 public:
  /// The caller promises that every run gives the same elements as `weights`.
  static constexpr std::uint64_t kTrusted = 0;

  PackedForms(Tensor weights, std::uint64_t id) : weights_(std::move(weights)), id_(id) {}

  const Tensor& weights() const { return weights_; }
  std::uint64_t id() const { return id_; }
  /// Of the copies.
  std::int64_t bytes() const;

  /// `plan`, with kernels that have their copies of the weights as input `input`. An owner that
  /// holds the weights itself gives their `data`.
  std::shared_ptr<const PlanState> Pack(const PlanState& plan, Context& context, int input,
                                        const void* data = nullptr);
  /// The same, or null if `plan` is to run as it is.
  std::shared_ptr<const PlanState> PlanToRun(const PlanState& plan, Context& context, int input);

 private:
  class Sharer;
  struct Form {
    std::weak_ptr<const void> memory;
    std::int64_t bytes;
    /// The forms of PackedWeights stay when their plans go, since a CUDA graph may still read them.
    std::shared_ptr<const void> kept;
  };
  struct Derived {
    /// Once it expires, another plan may have its address.
    std::weak_ptr<const PlanState> original;
    std::shared_ptr<const PlanState> packed;
  };

  Tensor weights_;
  std::uint64_t id_;
  mutable std::mutex mutex_;
  std::vector<Form> forms_;
  std::map<std::pair<const PlanState*, int>, Derived> plans_;
};

}  // namespace phi::inline v1
