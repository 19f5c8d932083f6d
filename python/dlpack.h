// DLPack's structures, and tensors to and from them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "phi/phi.h"

namespace phi::python {

namespace nb = nanobind;

using DLTensor = nb::dlpack::dltensor;

struct DLManagedTensor {
  static constexpr const char* kCapsuleName = "dltensor";

  DLTensor tensor = {};
  void* manager = nullptr;
  void (*deleter)(DLManagedTensor*) = nullptr;
};

struct DLManagedTensorVersioned {
  static constexpr const char* kCapsuleName = "dltensor_versioned";
  static constexpr std::uint64_t kReadOnly = 1;
  static constexpr std::uint64_t kIsCopied = 2;

  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* manager = nullptr;
  void (*deleter)(DLManagedTensorVersioned*) = nullptr;
  std::uint64_t flags = 0;
  DLTensor tensor = {};
};

/// A device's type and index.
using DeviceCode = std::pair<int, int>;

DeviceCode CodeOf(Device device);
Device DeviceOf(DeviceCode code);
nb::dlpack::dtype CodeOf(DType dtype);

/// The protocol calls the default stream 1.
std::intptr_t CodeOf(Stream stream);
Stream StreamOf(std::intptr_t code);

/// It owns nothing.
Tensor ViewOf(const DLTensor& tensor);

/// A capsule that views `tensor` and keeps it.
nb::object ToCapsule(std::shared_ptr<const Tensor> tensor, bool is_versioned, bool is_copy);

/// What `__dlpack__` gives. The view lasts as long as the capsule.
struct Capsule {
  /// The producer makes `stream` wait for its own.
  Capsule(nb::handle producer, Device device, Stream stream);

  nb::object object;
  Tensor view;
  bool is_read_only = false;
};

/// By `__dlpack_device__`.
Device DeviceOf(nb::handle producer);

}  // namespace phi::python
