#include "phi/graph/weights.h"

#include <malloc.h>

#include <atomic>

#include "phi/core/memory.h"

namespace phi::inline v1::graph {
namespace {

// Packing frees large blocks among small ones that stay. malloc would keep their pages, and seldom
// use them again, so it gives them back after every few megabytes of weights.
void TrimHeapAfter([[maybe_unused]] std::int64_t bytes) {
#ifdef __GLIBC__
  constexpr std::int64_t kPeriod = 16 << 20;
  static std::atomic<std::int64_t> total = 0;
  if (total.fetch_add(bytes) % kPeriod + bytes >= kPeriod) malloc_trim(0);
#endif
}

Unpacker UnpackerOf(const PlanState& plan, int input) {
  const auto reads = [&](const Step& step) {
    return std::ranges::count(step.input_slots, input) > 0;
  };
  if (std::ranges::count_if(plan.steps, reads) != 1) return nullptr;
  const Step& step = *std::ranges::find_if(plan.steps, reads);
  return step.is_cast ? nullptr : step.choice.kernel->UnpackerOf(input);
}

}  // namespace

Weights::Weights(const Tensor& elements, std::uint64_t id)
    : meta_(elements.meta()),
      id_(id),
      // A plain view, so that no call packs the caller's PackedWeights for itself.
      given_(std::make_shared<Tensor>(elements.AsStrided(elements.shape(), elements.strides()))),
      elements_(given_) {}

std::shared_ptr<const Tensor> Weights::Elements(Context& context) {
  const std::scoped_lock lock(mutex_);
  if (auto held = elements_.lock()) return held;
  const auto fresh = std::make_shared<Tensor>(context.Allocate(meta_));
  unpack_(fresh->data());
  elements_ = fresh;
  return fresh;
}

// Most plans find the forms that they need. Allocating for each, only to free it, would fragment
// the heap.
std::shared_ptr<const void> Weights::Borrow(WorkspacePool& scratch) {
  const std::scoped_lock lock(mutex_);
  if (const auto held = elements_.lock()) return {held, held->data<const void>()};
  std::shared_ptr<void> memory = scratch.Get(ByteRangeOf(meta_).size(), meta_.device, nullptr);
  unpack_(memory.get());
  return memory;
}

std::shared_ptr<const Tensor> Weights::PackInto(std::shared_ptr<const PlanState>& plan,
                                                Context& context, int input,
                                                WorkspacePool& scratch) {
  plan = forms_.Pack(*plan, context, input, Borrow(scratch).get());
  if (!meta_.device.is_cuda()) TrimHeapAfter(ByteRangeOf(meta_).size());
  Unpacker unpack = UnpackerOf(*plan, input);
  if (!unpack) return Elements(context);
  const std::scoped_lock lock(mutex_);
  // A graph outlives its plans, and must keep no memory from an allocator that they were lent.
  if (given_ && IsDefault(*context.options().allocator)) {
    unpack_ = std::move(unpack);
    given_ = nullptr;
  }
  return nullptr;
}

}  // namespace phi::inline v1::graph
