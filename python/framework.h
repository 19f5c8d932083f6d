// What a framework lends through DLPack's C exchange table: its tensors with no call to Python, its
// current stream and its allocator.
#pragma once

#include <mutex>
#include <unordered_map>

#include "python/dlpack.h"

namespace phi::python {

class Framework {
 public:
  /// Null if the tensor's type has no table. A Framework lasts as long as the process.
  static const Framework* Of(nb::handle tensor);
  /// Whether `stream` is the default one or a framework's current one, which are never destroyed.
  static bool IsLasting(Device device, Stream stream);

  /// It lasts as long as `tensor`, which an input may replace with a copy that DLPack can describe.
  Tensor View(nb::object& tensor, bool is_written) const;
  Stream CurrentStream(Device device) const;
  /// On the current stream. Null if the framework refuses.
  DLManagedTensorVersioned* Allocate(std::size_t bytes, Device device) const;

 private:
  struct ExchangeTable;

  Framework(nb::handle type, const ExchangeTable* table);

  const ExchangeTable* table_;
  // The table hands over tensors that `__dlpack__` would refuse. Each is null if the type lacks it.
  nb::handle requires_grad_;
  nb::handle is_grad_enabled_;
  nb::handle is_neg_;
  nb::handle is_conj_;
};

/// GPU memory from the framework of the call at hand, if it has one.
class FrameworkAllocator final : public Allocator {
 public:
  void set_framework(const Framework* framework) { framework_ = framework; }

  void* Allocate(std::size_t bytes, Device device, Stream stream) override;
  void Deallocate(void* data, std::size_t bytes, Device device, Stream stream) noexcept override;
  bool is_stream_ordered() const override { return true; }

 private:
  const Framework* framework_ = nullptr;
  std::shared_ptr<Allocator> own_ = MakeDefaultAllocator();
  std::mutex mutex_;
  std::unordered_map<void*, DLManagedTensorVersioned*> borrowed_;
};

}  // namespace phi::python
