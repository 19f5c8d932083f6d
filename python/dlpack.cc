#include "python/dlpack.h"

namespace phi::python {
namespace {

using namespace nb::literals;

constexpr int kCpuCode = 1;
constexpr int kCudaCode = 2;
constexpr int kPinnedCode = 3;
constexpr std::intptr_t kLegacyStream = 1;

template <class Managed>
Managed* Open(PyObject* capsule) {
  return PyCapsule_IsValid(capsule, Managed::kCapsuleName) != 0
             ? static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kCapsuleName))
             : nullptr;
}

template <class Managed>
nb::object Export(std::shared_ptr<const Tensor> tensor, const Managed& header) {
  struct Held {
    std::shared_ptr<const Tensor> tensor;
    Managed managed;
  };
  auto* held = new Held{std::move(tensor), header};
  const TensorMeta& meta = held->tensor->meta();
  const auto [type, index] = CodeOf(meta.device);
  held->managed.manager = held;
  held->managed.deleter = [](Managed* self) { delete static_cast<Held*>(self->manager); };
  held->managed.tensor = {held->tensor->data(),
                          {type, index},
                          meta.rank(),
                          CodeOf(meta.dtype),
                          const_cast<std::int64_t*>(meta.shape.begin()),
                          const_cast<std::int64_t*>(meta.strides.begin()),
                          0};
  return nb::steal(PyCapsule_New(&held->managed, Managed::kCapsuleName, [](PyObject* capsule) {
    // A consumer renames the capsule, and then owns what is in it.
    if (auto* managed = Open<Managed>(capsule)) managed->deleter(managed);
  }));
}

nb::object RequestCapsule(nb::handle producer, const nb::object& stream) {
  try {
    return producer.attr("__dlpack__")("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    // The protocol's way to reach a producer from before version 1.
    if (!error.matches(PyExc_TypeError)) throw;
    return producer.attr("__dlpack__")("stream"_a = stream);
  }
}

}  // namespace

DeviceCode CodeOf(Device device) { return {device.is_cuda() ? kCudaCode : kCpuCode, device.index}; }

Device DeviceOf(DeviceCode code) {
  if (code.first == kCudaCode) return Device::Cuda(code.second);
  if (code.first == kCpuCode || code.first == kPinnedCode) return Device::Cpu();
  throw InvalidArgumentError("DLPack device type " + std::to_string(code.first) +
                             " is neither the CPU nor CUDA");
}

Device DeviceOf(nb::handle producer) {
  const nb::object code = producer.attr("__dlpack_device__")();
  // Paddle gives the CPU no index.
  return DeviceOf(
      {nb::cast<int>(nb::int_(code[0])), code[1].is_none() ? 0 : nb::cast<int>(code[1])});
}

nb::dlpack::dtype CodeOf(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  constexpr std::array kByKind = {Code::Bool, Code::Int, Code::Float, Code::Complex};
  const Code code = dtype == DType::kUInt8      ? Code::UInt
                    : dtype == DType::kBFloat16 ? Code::Bfloat
                                                : kByKind[static_cast<int>(KindOf(dtype))];
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * SizeOf(dtype)), 1};
}

std::intptr_t CodeOf(Stream stream) {
  return stream == nullptr ? kLegacyStream : std::bit_cast<std::intptr_t>(stream);
}

Stream StreamOf(std::intptr_t code) {
  return code == kLegacyStream ? nullptr : std::bit_cast<Stream>(code);
}

Tensor ViewOf(const DLTensor& tensor) {
  const auto* dtype =
      std::ranges::find(kAllDTypes, tensor.dtype, [](DType each) { return CodeOf(each); });
  if (dtype == kAllDTypes.end())
    throw InvalidArgumentError("no dtype has DLPack code " + std::to_string(tensor.dtype.code) +
                               " and " + std::to_string(tensor.dtype.bits) + " bits");
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  return {static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
          {*dtype, Dims(std::span(tensor.shape, rank)),
           tensor.strides != nullptr ? Dims(std::span(tensor.strides, rank)) : Dims(),
           DeviceOf({tensor.device.device_type, tensor.device.device_id})}};
}

nb::object ToCapsule(std::shared_ptr<const Tensor> tensor, bool is_versioned, bool is_copy) {
  if (!is_versioned) return Export(std::move(tensor), DLManagedTensor());
  return Export(std::move(tensor), DLManagedTensorVersioned{
                                       .flags = is_copy ? DLManagedTensorVersioned::kIsCopied : 0});
}

// The capsule is never marked as used, so its own destructor tells the producer.
Capsule::Capsule(nb::handle producer, Device device, Stream stream)
    : object(RequestCapsule(producer, device.is_cuda() ? nb::cast(CodeOf(stream)) : nb::none())) {
  if (const auto* legacy = Open<DLManagedTensor>(object.ptr())) {
    view = ViewOf(legacy->tensor);
    return;
  }
  const auto* versioned = Open<DLManagedTensorVersioned>(object.ptr());
  if (versioned == nullptr) throw InvalidArgumentError("__dlpack__ gave no unused DLPack capsule");
  if (versioned->major != 1)
    throw InvalidArgumentError("DLPack version " + std::to_string(versioned->major) +
                               " is not supported");
  view = ViewOf(versioned->tensor);
  is_read_only = (versioned->flags & DLManagedTensorVersioned::kReadOnly) != 0;
}

}  // namespace phi::python
