#include "phi/dispatch/packed_forms.h"

#include <cstring>
#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/core/context_state.h"
#include "phi/core/cuda/cuda.h"
#include "phi/core/memory.h"
#include "phi/core/text.h"

namespace phi::inline v1 {

// Copies are told apart by their bytes, so no kernel has to say what its layout depends on. One
// that does say is spared making a copy that exists.
class FormCache::Sharer final : public Packer {
 public:
  Sharer(Context& context, Device device, std::vector<Form>& forms, bool keeps_forms)
      : context_(context), device_(device), forms_(forms), keeps_forms_(keeps_forms) {
    std::erase_if(forms_, [](const Form& form) { return form.memory.expired(); });
  }

  Context& context() override { return context_; }

  std::shared_ptr<const Kernel> Packed(const Choice& choice, int input,
                                       const std::function<const void*()>& data) {
    layout_ = choice.kernel->PackedLayout(input);
    if (!layout_.empty()) layout_ = StrCat(choice.name(), " ", layout_);
    const auto has_layout = [&](const Form& form) { return form.layouts.contains(layout_); };
    if (const auto form = std::ranges::find_if(forms_, has_layout); form != forms_.end())
      known_ = form->memory.lock();
    auto packed = choice.kernel->Packed(*this, input, known_ ? nullptr : data());
    layout_.clear();
    known_.reset();
    return packed;
  }

  std::shared_ptr<const void> Pack(std::int64_t bytes,
                                   const std::function<void(void*)>& fill) override {
    if (known_) return known_;
    const std::int64_t room = CheckedAdd(bytes, kAlignment);
    // Most copies turn out to exist. Allocating each, only to free it, would fragment the heap.
    if (std::ranges::count(forms_, bytes, &Form::bytes) > 0) {
      const auto scratch = StateOf(context_).workspaces.Get(room, device_, context_.stream());
      const Tensor trial = OnHost(Filled(scratch.get(), bytes, fill), bytes);
      for (Form& form : forms_) {
        auto other = form.memory.lock();
        if (other && form.bytes == bytes &&
            std::memcmp(OnHost(other.get(), bytes).data<const void>(), trial.data<const void>(),
                        bytes) == 0) {
          NoteLayout(form);
          return other;
        }
      }
    }
    const auto owner =
        AllocateShared(context_.options().allocator, room, device_, context_.stream());
    std::shared_ptr<const void> fresh(owner, Filled(owner.get(), bytes, fill));
    NoteLayout(forms_.emplace_back(Form{fresh, bytes, keeps_forms_ ? fresh : nullptr}));
    return fresh;
  }

 private:
  static constexpr std::int64_t kAlignment = 64;

  void NoteLayout(Form& form) const {
    if (!layout_.empty()) form.layouts.insert(layout_);
  }

  void* Filled(void* memory, std::int64_t bytes, const std::function<void(void*)>& fill) const {
    void* const data = AlignUp(memory, kAlignment);
    if (device_.is_cuda()) {
      cuda::Fill(data, 0, bytes, context_.stream());
    } else {
      std::memset(data, 0, bytes);
    }
    fill(data);
    if (device_.is_cuda()) context_.Synchronize();
    return data;
  }

  Tensor OnHost(const void* data, std::int64_t bytes) const {
    const Tensor view(data, {DType::kUInt8, {bytes}, {}, device_});
    return device_.is_cuda() ? context_.CopyTo(Device::Cpu(), view) : view;
  }

  Context& context_;
  Device device_;
  std::vector<Form>& forms_;
  bool keeps_forms_;
  /// Of the kernel that is packing, and the copy that has it.
  std::string layout_;
  std::shared_ptr<const void> known_;
};

std::int64_t FormCache::bytes() const {
  const std::scoped_lock lock(mutex_);
  return std::transform_reduce(forms_.begin(), forms_.end(), std::int64_t{0}, std::plus(),
                               std::mem_fn(&Form::bytes));
}

std::shared_ptr<const PlanState> FormCache::Pack(const PlanState& plan, Context& context, int input,
                                                 const std::function<const void*()>& data) {
  const cuda::DeviceGuard guard(plan.call.device);
  const std::scoped_lock lock(mutex_);
  Sharer sharer(context, plan.call.device, forms_, /*keeps_forms=*/id_ != kTrusted);
  const auto packed = std::make_shared<PlanState>(plan);
  // A cast that was folded away cannot be made again from other weights.
  const auto is_constant = [](const Temporary& each) { return each.constant != nullptr; };
  if (plan.packed_inputs.contains(input) && std::ranges::any_of(plan.temporaries, is_constant))
    Reject("input '", plan.call.op->inputs[input].name,
           "' of this plan is cast and packed already");
  packed->packed_inputs[input] = id_;
  // The slot that holds the weights, which each cast of them moves on.
  int slot = input;
  const void* last_cast = nullptr;
  const auto in_slot = [&] { return slot == input ? data() : last_cast; };
  packed->steps.clear();
  for (Step step : plan.steps) {
    const auto place = std::ranges::find(step.input_slots, slot);
    if (step.is_cast && place != step.input_slots.end()) {
      const void* const from = in_slot();
      slot = step.output_slots[0];
      Temporary& cast = packed->temporaries[slot - plan.first_temporary_slot()];
      cast.constant = sharer.Pack(ByteRangeOf(cast.meta).size(), [&](void* memory) {
        step.choice.kernel->Run({context, {&from, 1}, {&memory, 1}, nullptr});
      });
      last_cast = cast.constant.get();
      continue;
    }
    if (place != step.input_slots.end()) {
      Choice choice = step.choice.if_packed ? *step.choice.if_packed : step.choice;
      choice.kernel = sharer.Packed(choice, input, in_slot);
      if (choice.kernel) step.choice = choice;
    }
    packed->steps.push_back(std::move(step));
  }
  if (!packed->allocates_temporaries) packed->temporary_bytes = packed->LayOutTemporaries();
  packed->SumUpSteps();
  return packed;
}

std::shared_ptr<const PlanState> PackedForms::PlanToRun(const PlanState& plan, Context& context,
                                                        int input) {
  if (const auto done = plan.packed_inputs.find(input); done != plan.packed_inputs.end()) {
    if (done->second == id() || done->second == kTrusted) return nullptr;
    Reject("input '", plan.call.op->inputs[input].name,
           "' of this plan was packed from other weights");
  }
  const std::pair key(&plan, input);
  {
    const std::scoped_lock lock(plans_mutex_);
    const auto found = plans_.find(key);
    if (found != plans_.end() && !found->second.original.expired()) return found->second.packed;
  }
  // Packing waits for the stream, which a capture forbids.
  if (IsCapturing(plan.call.device, context.stream())) return nullptr;
  auto packed = Pack(plan, context, input, [&] { return weights_.data<const void>(); });
  const std::scoped_lock lock(plans_mutex_);
  std::erase_if(plans_, [](const auto& entry) { return entry.second.original.expired(); });
  plans_[key] = {plan.weak_from_this(), packed};
  return packed;
}

}  // namespace phi::inline v1
