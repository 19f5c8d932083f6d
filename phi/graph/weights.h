// A graph's constant tensor, whose elements are let go once a kernel has packed all their bits.
// Internal.
#pragma once

#include <mutex>

#include "phi/core/workspace_pool.h"
#include "phi/dispatch/packed_forms.h"

namespace phi::inline v1::graph {

/// The memory that passes through the packing of one plan's weights.
///
/// It frees large blocks among small ones that stay. malloc would keep their pages and seldom use
/// them again, so after many megabytes it is told to give them back.
class PackingMemory {
 public:
  explicit PackingMemory(Context& context) : scratch_(context.options().allocator) {}
  ~PackingMemory();
  PackingMemory(const PackingMemory&) = delete;
  PackingMemory& operator=(const PackingMemory&) = delete;

  /// On the host. It serves until the next call.
  std::shared_ptr<void> Scratch(std::int64_t bytes);
  void NoteFreed(std::int64_t bytes);

 private:
  WorkspacePool scratch_;
  std::int64_t lent_bytes_ = 0;
  std::int64_t freed_bytes_ = 0;
};

/// Safe to share between threads.
class Weights {
 public:
  /// `allocator` gave the elements. `id` is the same for equal ones, or 0 if nothing compares them.
  Weights(const Tensor& elements, const Allocator* allocator, std::uint64_t id = 0);

  const TensorMeta& meta() const { return meta_; }
  std::uint64_t id() const { return id_; }

  /// They are unpacked if nothing holds them.
  Tensor Elements(Context& context);

  /// Has `plan` pack its input `input`. Returns what a run must give there, which may be nothing.
  Tensor PackInto(std::shared_ptr<const PlanState>& plan, Context& context, int input,
                  PackingMemory& memory);

 private:
  /// Undefined if nothing holds the elements.
  Tensor Held() const;
  void Remember(const Tensor& elements);

  TensorMeta meta_;
  const Allocator* allocator_;
  std::uint64_t id_;
  FormCache forms_{FormCache::kTrusted};
  std::mutex mutex_;
  /// One of these two is set.
  Tensor given_;
  Unpacker unpack_;
  /// The elements, for as long as the caller or a plan holds them.
  std::weak_ptr<void> owner_;
  const void* data_ = nullptr;
  /// A graph outlives its plans, and must keep no form from an allocator that only they were lent.
  bool has_lent_forms_ = false;
};

}  // namespace phi::inline v1::graph
