#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "phi/core/context.h"
#include "phi/core/op.h"

namespace phi::inline v1 {

/// One op on operands of known layout, as a candidate sees it: checked, cast and complete.
struct Problem {
  const OpDef* op = nullptr;
  Device device = {};
  /// The dtype of the promoted data inputs.
  DType dtype = DType::kFloat32;
  std::vector<TensorMeta> inputs = {};
  /// An output that the caller left out is absent. At least one output has elements.
  std::vector<TensorMeta> outputs = {};
  AttributeMap attributes = {};
  /// A kernel that needs more than this is passed over.
  std::size_t workspace_limit = 0;
  /// The kernels are about to be timed, so offer every variant that might win.
  bool tuning = false;
  /// Otherwise no call gives an output the memory of an input.
  bool may_run_in_place = true;
};

struct KernelArgs {
  Context& context;
  /// For each input: its data, a pointer to its Scalar, or null if it is absent.
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  /// Uninitialised, and aligned to 256 bytes.
  void* workspace;
};

/// Gives kernels their own copies of constant weights.
class PHI_API Packer {
 public:
  virtual Context& context() = 0;
  /// So many bytes on the weights' device, which start as zeros and which `fill` then writes. They
  /// are aligned to 64 bytes on the CPU, ready for any stream, and shared with every equal copy.
  virtual std::shared_ptr<const void> Pack(std::int64_t bytes,
                                           const std::function<void(void* memory)>& fill) = 0;

 protected:
  ~Packer() = default;
};

/// Writes the bits of packed weights back to a tensor that is laid out as they were.
using Unpacker = std::function<void(void* data)>;

/// Code that is set up for one problem. It serves any pointers, from any thread.
class PHI_API Kernel {
 public:
  virtual ~Kernel() = default;

  /// Neither allocates nor waits for the device.
  virtual void Run(const KernelArgs& args) const = 0;
  virtual std::size_t workspace_bytes() const { return 0; }
  /// Tells apart the kernels of one candidate: an instruction set, say, or a cuDNN engine.
  virtual std::string variant() const { return {}; }
  /// This kernel with its own, better-ordered copy of an input's `data`; null if it gains nothing.
  virtual std::shared_ptr<const Kernel> Packed(Packer& /*packer*/, int /*input*/,
                                               const void* /*data*/) const {
    return nullptr;
  }
  /// Empty, or text that holds all that `Packed`'s one copy depends on, besides the weights. Where
  /// a copy with that text exists, `Packed` is given no `data`, and `fill` is not called.
  virtual std::string PackedLayout(int /*input*/) const { return {}; }
  /// Not null only if it has packed all of that input, and never reads the input itself.
  virtual Unpacker UnpackerOf(int /*input*/) const { return nullptr; }
};

/// How long a kernel is expected to run on the device at hand.
struct Estimate {
  /// 0 if it is not known.
  double seconds = 0;
  /// The part of that which goes when the weights are packed ahead of time.
  double packing_seconds = 0;
};

/// A candidate's answer: kernels, best first, or else the reason why there are none.
template <class K>
struct BasicOffer {
  std::vector<std::shared_ptr<const K>> kernels = {};
  std::string reason = {};
  /// Of the first kernel.
  Estimate estimate = {};

  static BasicOffer Accept(std::shared_ptr<const K> kernel, Estimate estimate = {}) {
    return {.kernels = {std::move(kernel)}, .estimate = estimate};
  }
  static BasicOffer Decline(std::string reason) { return {.reason = std::move(reason)}; }
};

using Offer = BasicOffer<Kernel>;

/// One way to run an op.
struct Candidate {
  std::string name;
  /// Touches no tensor data. The kernels may outlive the context.
  std::function<Offer(const Problem& problem, Context& context)> prepare;
  /// Candidates of all the backends of a device are tried together, highest priority first. Among
  /// those of one priority whose offers have estimates, the least estimate wins.
  int priority = 0;
  /// It is general but slow, so tuning does not time it when another candidate accepts. If its
  /// scratch passes the workspace limit, each run allocates that as a tensor.
  bool last_resort = false;
  /// Inputs of the role kScale that it also takes in the op's 16-bit dtype. If every candidate
  /// names them, and all that a call has are of that dtype, they are not cast.
  std::vector<std::string> narrow_inputs = {};
};

}  // namespace phi::inline v1
