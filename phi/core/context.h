#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "phi/core/device.h"
#include "phi/core/policy.h"
#include "phi/core/tensor.h"

namespace phi::inline v1 {

/// Runs task(0) to task(count - 1), in any order and on any threads, and returns when all are done.
/// Tasks neither throw nor wait for one another.
using ParallelFor = std::function<void(int count, const std::function<void(int)>& task)>;

inline constexpr int kMaxThreads = 1024;

class TuningTable;

/// A call or a plan that is about to run. The views last until the callback returns.
struct TraceEvent {
  /// The problem string.
  std::string_view problem;
  /// As Plan::kernel gives it.
  std::string_view kernel;
};

struct ContextOptions {
  /// Null: the C++ heap on the CPU, and CUDA's stream-ordered allocator on the GPU.
  std::shared_ptr<Allocator> allocator = nullptr;
  /// The GPU that this context serves, besides the CPU.
  int cuda_device = 0;
  Stream stream = nullptr;

  /// How many tasks CPU work is split into. 0: one for each processor that the process may use,
  /// on threads that all such contexts share.
  int threads = 0;
  /// Null: the library starts threads, when a call is first large enough to use them.
  ParallelFor parallel_for = nullptr;
  /// CPU kernels use nothing stronger than this.
  Isa max_isa = Isa::kAvx512;

  /// A call repeats bit for bit.
  bool deterministic = false;
  /// Each result is a plain sum of its products: no Winograd, and no bfloat16 instruction that
  /// flushes subnormal numbers.
  bool strict = false;
  /// float32 convolutions and matrix products may round their inputs to TF32.
  bool allow_tf32 = false;
  PromotionPolicy promotion = PromotionPolicy::kPaddle;
  MixedPrecision mixed_precision = {};

  /// The most workspace that a plan may ask for, in bytes. Every op works with 0.
  std::size_t workspace_limit = std::size_t{1} << 30;
  /// How many plans are kept for one-shot calls.
  std::size_t cache_capacity = 1024;
  /// The first call on a problem times its candidates and keeps the fastest.
  bool tuning = false;
  /// Where tuned choices are kept and looked up, whether or not `tuning` is on.
  std::shared_ptr<TuningTable> tuning_table = nullptr;
  /// Use only this "candidate" or "candidate:variant", and fail where it declines.
  std::string force_kernel = {};
  /// Called on the caller's thread before each run. It must not use the context.
  std::function<void(const TraceEvent& event)> trace = nullptr;
};

/// The resources and settings of a series of calls. It serves one thread at a time.
class PHI_API Context {
 public:
  explicit Context(ContextOptions options = {});
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// The options in force: `allocator`, `threads` and `max_isa` have their real values.
  const ContextOptions& options() const;

  Stream stream() const;
  /// Later calls go to `stream`. Cached plans are kept.
  void set_stream(Stream stream);

  /// An uninitialised tensor from the allocator. It may outlive the context.
  Tensor Allocate(const TensorMeta& meta);

  /// A copy of `tensor`, with the same strides, on `device`. A copy to the CPU waits for the
  /// stream.
  Tensor CopyTo(Device device, const Tensor& tensor);

  /// Waits for the GPU work that is queued on the stream.
  void Synchronize();

  /// For kernels: runs `count` tasks on the context's threads.
  void RunTasks(int count, const std::function<void(int)>& task);

  std::size_t cached_plan_count() const;

  /// Opaque outside the library.
  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace phi::inline v1
