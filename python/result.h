// phi_kernels.Tensor: a tensor that a call allocated.
#pragma once

#include "python/context.h"

namespace phi::python {

/// Makes `waiter` wait for `source`. Returns false if that cannot be said, as between a graph that
/// is being captured and the work before it.
bool Order(Device device, Stream waiter, Stream source);

class Result {
 public:
  /// `stream` writes it, and is the one that it was allocated for.
  Result(Tensor tensor, Stream stream, const Framework* framework);

  const Tensor& tensor() const { return memory_->tensor; }
  Stream stream() const { return stream_; }
  /// That of the call's operands, or null.
  const Framework* framework() const { return framework_; }

  /// Makes `stream` wait for the values, and the memory's release wait for `stream`.
  bool ShareWith(Stream stream) const;
  /// It keeps the memory.
  std::shared_ptr<const Tensor> Lend() const { return {memory_, &memory_->tensor}; }

 private:
  struct Memory {
    explicit Memory(Tensor owned) : tensor(std::move(owned)) {}
    ~Memory();
    Memory(const Memory&) = delete;
    Memory& operator=(const Memory&) = delete;

    Tensor tensor;
    /// Other streams that use it. Nothing stands for those that may be destroyed before it is.
    std::vector<std::optional<Stream>> readers;
  };

  std::shared_ptr<Memory> memory_;
  Stream stream_;
  const Framework* framework_;
};

void BindResult(nb::module_& module);

}  // namespace phi::python
