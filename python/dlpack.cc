#include "python/dlpack.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

namespace phi::python {
namespace {

using namespace nb::literals;

constexpr int kCpuCode = 1;
constexpr int kCudaCode = 2;
constexpr int kPinnedCode = 3;
constexpr std::intptr_t kLegacyStream = 1;
constexpr std::intptr_t kNoOrdering = -1;
constexpr std::uint64_t kReadOnlyFlag = 1;

// DLManagedTensor.
struct LegacyCapsule {
  static constexpr const char* kName = "dltensor";

  nb::dlpack::dltensor tensor = {};
  void* manager = nullptr;
  void (*deleter)(LegacyCapsule*) = nullptr;
};

// DLManagedTensorVersioned.
struct VersionedCapsule {
  static constexpr const char* kName = "dltensor_versioned";

  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* manager = nullptr;
  void (*deleter)(VersionedCapsule*) = nullptr;
  std::uint64_t flags = 0;
  nb::dlpack::dltensor tensor = {};
};

nb::dlpack::dtype CodeOf(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  constexpr std::array kByKind = {Code::Bool, Code::Int, Code::Float, Code::Complex};
  const Code code = dtype == DType::kUInt8      ? Code::UInt
                    : dtype == DType::kBFloat16 ? Code::Bfloat
                                                : kByKind[static_cast<int>(KindOf(dtype))];
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * SizeOf(dtype)), 1};
}

std::pair<int, int> CodeOf(Device device) {
  return {device.is_cuda() ? kCudaCode : kCpuCode, device.index};
}

Tensor ViewOf(const nb::dlpack::dltensor& from, Device device, nb::object capsule) {
  const auto* dtype =
      std::ranges::find(kAllDTypes, from.dtype, [](DType each) { return CodeOf(each); });
  if (dtype == kAllDTypes.end())
    throw InvalidArgumentError("no dtype has DLPack code " + std::to_string(from.dtype.code) +
                               " and " + std::to_string(from.dtype.bits) + " bits");
  const auto rank = static_cast<std::size_t>(from.ndim);
  const TensorMeta meta{*dtype, Dims(std::span(from.shape, rank)),
                        from.strides != nullptr ? Dims(std::span(from.strides, rank)) : Dims(),
                        device};
  // The capsule is never marked as used, so its own destructor tells the producer.
  return {static_cast<std::byte*>(from.data) + from.byte_offset, meta,
          std::make_shared<nb::object>(std::move(capsule))};
}

template <class Capsule>
nb::object Export(const Tensor& tensor) {
  struct Held {
    Tensor tensor;
    Capsule capsule;
  };
  auto* held = new Held{
      tensor, {.deleter = [](Capsule* self) { delete static_cast<Held*>(self->manager); }}};
  held->capsule.manager = held;
  const TensorMeta& meta = held->tensor.meta();
  const auto [type, index] = CodeOf(meta.device);
  held->capsule.tensor = {tensor.data(),
                          {type, index},
                          meta.rank(),
                          CodeOf(meta.dtype),
                          const_cast<std::int64_t*>(meta.shape.begin()),
                          const_cast<std::int64_t*>(meta.strides.begin()),
                          0};
  return nb::steal(PyCapsule_New(&held->capsule, Capsule::kName, [](PyObject* object) {
    if (PyCapsule_IsValid(object, Capsule::kName) == 0) return;  // A consumer owns it now.
    auto* capsule = static_cast<Capsule*>(PyCapsule_GetPointer(object, Capsule::kName));
    capsule->deleter(capsule);
  }));
}

nb::object ToCapsule(const OwnedTensor& self, std::optional<std::intptr_t> stream,
                     std::optional<std::pair<int, int>> max_version,
                     std::optional<std::pair<int, int>> device, std::optional<bool> copy) {
  const Device own = self.tensor.device();
  if (copy.value_or(false) || device.value_or(CodeOf(own)) != CodeOf(own))
    throw nb::buffer_error("a phi_kernels.Tensor is exported only as it is, without a copy");
  if (const std::intptr_t waiter = stream.value_or(kLegacyStream);
      own.is_cuda() && waiter != kNoOrdering)
    WaitForStream(own, waiter == kLegacyStream ? nullptr : std::bit_cast<Stream>(waiter),
                  self.stream);
  return max_version && max_version->first >= 1 ? Export<VersionedCapsule>(self.tensor)
                                                : Export<LegacyCapsule>(self.tensor);
}

nb::object RequestCapsule(nb::handle tensor, const nb::object& stream) {
  try {
    return tensor.attr("__dlpack__")("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    // The protocol's way to reach a producer from before version 1.
    if (!error.matches(PyExc_TypeError)) throw;
    return tensor.attr("__dlpack__")("stream"_a = stream);
  }
}

}  // namespace

nb::tuple ToTuple(const Dims& dims) {
  nb::list values;
  for (const std::int64_t value : dims) values.append(value);
  return nb::tuple(values);
}

bool IsTensor(nb::handle object) { return nb::hasattr(object, "__dlpack__"); }

Device DeviceOf(nb::handle tensor) {
  const nb::object device = tensor.attr("__dlpack_device__")();
  const int type = nb::cast<int>(nb::int_(device[0]));
  if (type == kCudaCode) return Device::Cuda(nb::cast<int>(device[1]));
  if (type == kCpuCode || type == kPinnedCode) return Device::Cpu();
  throw InvalidArgumentError("DLPack device type " + std::to_string(type) +
                             " is neither the CPU nor CUDA");
}

Tensor Import(nb::handle tensor, Stream stream, bool writable) {
  const Device device = DeviceOf(tensor);
  const std::intptr_t stream_code =
      stream == nullptr ? kLegacyStream : std::bit_cast<std::intptr_t>(stream);
  const nb::object capsule =
      RequestCapsule(tensor, device.is_cuda() ? nb::cast(stream_code) : nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), LegacyCapsule::kName) != 0)
    return ViewOf(
        static_cast<LegacyCapsule*>(PyCapsule_GetPointer(capsule.ptr(), LegacyCapsule::kName))
            ->tensor,
        device, capsule);
  const auto* versioned =
      static_cast<VersionedCapsule*>(PyCapsule_GetPointer(capsule.ptr(), VersionedCapsule::kName));
  if (versioned == nullptr) throw nb::python_error();
  if (versioned->major != 1)
    throw InvalidArgumentError("DLPack version " + std::to_string(versioned->major) +
                               " is not supported");
  if (writable && (versioned->flags & kReadOnlyFlag) != 0)
    throw InvalidArgumentError("out is read-only");
  return ViewOf(versioned->tensor, device, capsule);
}

void BindTensor(nb::module_& module) {
  nb::class_<OwnedTensor>(module, "Tensor", "A result. Hand it to your framework's from_dlpack.")
      .def("__dlpack__", ToCapsule, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__",
           [](const OwnedTensor& self) { return CodeOf(self.tensor.device()); })
      .def_prop_ro("shape", [](const OwnedTensor& self) { return ToTuple(self.tensor.shape()); })
      .def_prop_ro("dtype", [](const OwnedTensor& self) { return ToString(self.tensor.dtype()); })
      .def_prop_ro("device", [](const OwnedTensor& self) { return ToString(self.tensor.device()); })
      .def("__repr__", [](const OwnedTensor& self) {
        return "<phi_kernels.Tensor " + ToString(self.tensor.meta()) + " on " +
               ToString(self.tensor.device()) + ">";
      });
}

}  // namespace phi::python
