#include "phi/graph/weights.h"

#include "phi/core/memory.h"

namespace phi::inline v1::graph {
namespace {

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

std::shared_ptr<const Tensor> Weights::PackInto(std::shared_ptr<const PlanState>& plan,
                                                Context& context, int input) {
  std::shared_ptr<const Tensor> elements = Elements(context);
  plan = forms_.Pack(*plan, context, input, elements->data<const void>());
  Unpacker unpack = UnpackerOf(*plan, input);
  if (!unpack) return elements;
  const std::scoped_lock lock(mutex_);
  // A graph outlives its plans, and must keep no memory from an allocator that they were lent.
  if (given_ && IsDefault(*context.options().allocator)) {
    unpack_ = std::move(unpack);
    given_ = elements = nullptr;
    NoteFreedForGood(ByteRangeOf(meta_).size());
  }
  return nullptr;
}

}  // namespace phi::inline v1::graph
