#include "phi/graph/weights.h"

#include <cstdlib>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "phi/core/context_state.h"

namespace phi::inline v1::graph {
namespace {

constexpr std::int64_t kBytesToTrim = 16 << 20;

void TrimHeap() {
#ifdef __GLIBC__
  malloc_trim(0);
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

PackingMemory::~PackingMemory() {
  if (lent_bytes_ >= kBytesToTrim) TrimHeap();
}

std::shared_ptr<void> PackingMemory::Scratch(std::int64_t bytes) {
  lent_bytes_ += bytes;
  return scratch_.Get(bytes, Device::Cpu(), nullptr);
}

void PackingMemory::NoteFreed(std::int64_t bytes) {
  freed_bytes_ += bytes;
  if (freed_bytes_ < kBytesToTrim) return;
  freed_bytes_ = 0;
  TrimHeap();
}

Weights::Weights(const Tensor& elements, const Allocator* allocator, std::uint64_t id)
    : meta_(elements.meta()),
      allocator_(allocator),
      id_(id),
      // A plain view, so that no call packs the caller's PackedWeights for itself.
      given_(elements.AsStrided(elements.shape(), elements.strides())) {
  Remember(given_);
}

void Weights::Remember(const Tensor& elements) {
  owner_ = Context::State::OwnerOf(elements);
  data_ = elements.data<const void>();
}

Tensor Weights::Held() const {
  if (given_.defined()) return given_;
  const std::shared_ptr<const void> owner = owner_.lock();
  return owner ? Tensor(data_, meta_, owner) : Tensor();
}

Tensor Weights::Elements(Context& context) {
  const std::scoped_lock lock(mutex_);
  Tensor elements = Held();
  if (elements.defined()) return elements;
  elements = context.Allocate(meta_);
  unpack_(elements.data());
  Remember(elements);
  return elements;
}

Tensor Weights::PackInto(std::shared_ptr<const PlanState>& plan, Context& context, int input,
                         PackingMemory& memory) {
  const std::int64_t bytes = ByteRangeOf(meta_).size();
  const Allocator& allocator = *context.options().allocator;
  std::unique_lock lock(mutex_);
  has_lent_forms_ |= &allocator != allocator_ && !IsDefault(allocator);
  Tensor elements = Held();
  plan = forms_.Pack(*plan, context, input, [&] {
    if (!elements.defined()) {
      const std::shared_ptr<void> scratch = memory.Scratch(bytes);
      unpack_(scratch.get());
      elements = Tensor(scratch.get(), meta_, scratch);
    }
    return elements.data<const void>();
  });
  elements = {};
  Unpacker unpack = UnpackerOf(*plan, input);
  if (!unpack) {
    lock.unlock();
    return Elements(context);
  }
  if (given_.defined() && !has_lent_forms_) {
    unpack_ = std::move(unpack);
    given_ = {};
    if (owner_.expired()) memory.NoteFreed(bytes);
  }
  return {};
}

}  // namespace phi::inline v1::graph
