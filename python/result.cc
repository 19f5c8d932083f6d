#include "python/result.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "python/values.h"

namespace phi::python {
namespace {

using namespace nb::literals;

constexpr std::intptr_t kNoOrdering = -1;

Result CopyOf(const Result& result, Device device) {
  const Device own = result.tensor().device();
  const CallScope scope;
  return {DefaultContext(own).Use(
              {result.stream()},
              [&](Context& context) { return context.CopyTo(device, result.tensor()); }),
          result.stream(), nullptr};
}

nb::object Export(const Result& self, std::optional<std::intptr_t> stream,
                  std::optional<std::pair<int, int>> max_version,
                  std::optional<DeviceCode> device_code, std::optional<bool> copy) {
  const Device own = self.tensor().device();
  const Device device = device_code ? DeviceOf(*device_code) : own;
  if (device != own && (device.is_cuda() || copy == false))
    throw nb::buffer_error(
        ("a tensor on " + ToString(own) + " is exported there, or as a copy on the CPU").c_str());
  // Frameworks write to what they import, whatever DLPack's flags say.
  const bool is_read_only = self.tensor().is_read_only();
  if (is_read_only && copy == false)
    throw nb::buffer_error("packed weights are exported as a copy");
  const bool copies = device != own || copy == true || is_read_only;
  const Result exported = copies ? CopyOf(self, device) : self;
  if (device.is_cuda() && stream != kNoOrdering)
    exported.ShareWith(stream ? StreamOf(*stream) : nullptr);
  return ToCapsule(exported.Lend(), max_version && max_version->first >= 1, copies);
}

nb::object ToArray(nb::handle self, nb::handle dtype, std::optional<bool> copy) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::object values = numpy.attr("from_dlpack")(self, "device"_a = "cpu", "copy"_a = copy);
  return numpy.attr("asarray")(values, dtype, "copy"_a = copy == false ? copy : std::nullopt);
}

}  // namespace

bool Order(Device device, Stream waiter, Stream source) {
  if (waiter == source || (IsCapturing(device, waiter) && !IsCapturing(device, source)))
    return false;
  WaitForStream(device, waiter, source);
  return true;
}

Result::Result(Tensor tensor, Stream stream, const Framework* framework)
    : memory_(std::make_shared<Memory>(std::move(tensor))),
      stream_(stream),
      framework_(framework) {}

bool Result::ShareWith(Stream stream) const {
  const Device device = tensor().device();
  if (stream == stream_ || !device.is_cuda()) return false;
  const auto reader = Framework::IsLasting(device, stream) ? std::optional(stream) : std::nullopt;
  if (std::ranges::count(memory_->readers, reader) == 0) memory_->readers.push_back(reader);
  return Order(device, stream, stream_);
}

Result::Memory::~Memory() {
  try {
    for (const std::optional<Stream>& reader : readers)
      KeepUntilDone(tensor.device(), reader, std::make_shared<Tensor>(tensor));
  } catch (const std::exception&) {
    // CUDA has failed or is shutting down, so nothing reads it.
  }
}

void BindResult(nb::module_& module) {
  nb::class_<Result>(module, "Tensor", "A result. Hand it to your framework's from_dlpack.")
      .def("__dlpack__", Export, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](const Result& self) { return CodeOf(self.tensor().device()); })
      .def("__array__", ToArray, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def_prop_ro("shape", [](const Result& self) { return ToTuple(self.tensor().shape()); })
      .def_prop_ro("dtype", [](const Result& self) { return ToString(self.tensor().dtype()); })
      .def_prop_ro("device", [](const Result& self) { return ToString(self.tensor().device()); })
      .def("__repr__", [](const Result& self) {
        return "<phi_kernels.Tensor " + ToString(self.tensor().meta()) + " on " +
               ToString(self.tensor().device()) + ">";
      });
}

}  // namespace phi::python
