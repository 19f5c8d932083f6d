#include "python/operands.h"

namespace phi::python {

bool IsTensor(nb::handle object) {
  if (PyFloat_CheckExact(object.ptr()) || PyLong_CheckExact(object.ptr())) return false;
  return Framework::Of(object) != nullptr || nb::isinstance<Result>(object) ||
         nb::hasattr(object, "__dlpack__");
}

Tensor& Operands::Add(nb::handle object, bool is_written) {
  Operand& operand = operands_.emplace_back(Operand{{}, nb::borrow(object), is_written});
  if (!object) return operand.view;
  operand.framework = Framework::Of(object);
  if (operand.framework != nullptr) {
    operand.view = operand.framework->View(operand.object, is_written);
  } else if (nb::isinstance<Result>(object)) {
    operand.result = nb::inst_ptr<Result>(object);
    operand.view = operand.result->tensor();
  }
  if (framework_ == nullptr)
    framework_ = operand.result != nullptr ? operand.result->framework() : operand.framework;
  return operand.view;
}

void Operands::Place(SharedContext* given) {
  const auto device_of = [](const Operand& operand) {
    return operand.is_foreign() ? DeviceOf(operand.object) : operand.view.device();
  };
  const auto first =
      std::ranges::find_if(operands_, [](const Operand& each) { return each.object.is_valid(); });
  if (first != operands_.end()) device_ = device_of(*first);
  context_ = given != nullptr ? given : &DefaultContext(device_);
  placement_.stream = context_->stream.value_or(nullptr);
  if (device_.is_cuda() && framework_ != nullptr) {
    const Stream current = framework_->CurrentStream(device_);
    if (context_->stream.value_or(current) == current) placement_ = {current, framework_};
  }
  for (Operand& operand : operands_) {
    if (!operand.is_foreign()) continue;
    Capsule capsule(operand.object, &operand == &*first ? device_ : device_of(operand),
                    placement_.stream);
    if (operand.is_written && capsule.is_read_only) throw InvalidArgumentError("out is read-only");
    operand.view = capsule.view;
    operand.object = std::move(capsule.object);
  }
}

void Operands::AwaitOwners() {
  const Framework* ordered = placement_.framework;
  for (Operand& operand : operands_) {
    if (operand.result != nullptr) {
      if (operand.result->ShareWith(placement_.stream) && operand.is_written)
        operand.follower = operand.result->stream();
    } else if (operand.framework != nullptr && operand.framework != ordered &&
               operand.view.device() == device_) {
      ordered = operand.framework;
      const Stream current = ordered->CurrentStream(device_);
      if (Order(device_, placement_.stream, current)) operand.follower = current;
    }
  }
}

void Operands::HandBack() {
  bool must_wait = false;
  for (const Operand& operand : operands_) {
    if (operand.follower) WaitForStream(device_, *operand.follower, placement_.stream);
    if (!operand.is_foreign()) continue;
    KeepUntilDone(device_, placement_.stream, ShareAcrossThreads(operand.object));
    must_wait |= operand.is_written;
  }
  // `__dlpack__` has no way to make the producer's stream wait for ours.
  if (must_wait && !IsCapturing(device_, placement_.stream))
    Use([](Context& context) { context.Synchronize(); });
}

}  // namespace phi::python
