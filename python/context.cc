#include "python/context.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "python/openmp.h"
#include "python/values.h"

namespace phi::python {
namespace {

using namespace nb::literals;

// The enumerator whose place in `names` `value` has.
template <class Enum>
Enum Choose(std::string_view option, std::string_view value,
            std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, value);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string message = std::string(option) + " must be one of ";
  for (const std::string_view name : names) message.append(name).append(", ");
  throw InvalidArgumentError(message.append("got '").append(value).append("'"));
}

std::optional<Stream> ToStream(std::optional<std::intptr_t> code) {
  if (code && *code < 0)
    throw InvalidArgumentError("stream must be a cudaStream_t, got " + std::to_string(*code));
  return code ? std::optional(StreamOf(*code)) : std::nullopt;
}

ContextOptions WithAllocator(ContextOptions options, std::shared_ptr<Allocator> allocator) {
  options.allocator = std::move(allocator);
  return options;
}

void Create(SharedContext* self, int cuda_device, std::optional<std::intptr_t> stream, int threads,
            bool openmp, std::string_view max_isa, bool deterministic, bool strict, bool allow_tf32,
            std::string_view promotion, std::string_view mixed_precision, nb::handle low_dtype,
            bool use_promote, const std::map<std::string, std::string>& precision_lists,
            std::size_t workspace_limit, std::size_t cache_capacity, bool tuning,
            std::shared_ptr<TuningTable> tuning_table, std::string force_kernel) {
  MixedPrecision precision{
      Choose<PrecisionLevel>("mixed_precision", mixed_precision, {"off", "O1", "O2"}),
      ToDType(low_dtype), use_promote};
  for (const auto& [op, list] : precision_lists)
    precision.lists[op] =
        Choose<PrecisionClass>("a precision list", list, {"unlisted", "low", "float32", "exempt"});
  new (self) SharedContext(
      {.cuda_device = cuda_device,
       .threads = threads,
       .parallel_for = openmp ? OpenMpThreads(threads) : nullptr,
       .max_isa = Choose<Isa>("max_isa", max_isa, {"baseline", "avx2", "avx512"}),
       .deterministic = deterministic,
       .strict = strict,
       .allow_tf32 = allow_tf32,
       .promotion = Choose<PromotionPolicy>("promotion", promotion, {"paddle", "full"}),
       .mixed_precision = precision,
       .workspace_limit = workspace_limit,
       .cache_capacity = cache_capacity,
       .tuning = tuning,
       .tuning_table = std::move(tuning_table),
       .force_kernel = std::move(force_kernel)},
      ToStream(stream));
}

}  // namespace

SharedContext::SharedContext(ContextOptions options, std::optional<Stream> own_stream)
    : stream(own_stream), context_(WithAllocator(std::move(options), allocator_)) {}

void SharedContext::Synchronize() {
  const CallScope scope;
  const std::optional<Stream> own = stream;
  const Unlocked unlocked;
  const std::lock_guard lock(mutex_);
  if (own) context_.set_stream(*own);
  context_.Synchronize();
}

SharedContext& DefaultContext(Device device) {
  thread_local std::map<int, SharedContext> contexts;
  return contexts.try_emplace(device.index, ContextOptions{.cuda_device = device.index})
      .first->second;
}

void BindContext(nb::module_& module) {
  nb::class_<TuningTable>(module, "TuningTable", "The kernels that timed fastest.")
      .def(nb::init<>())
      .def("load", &TuningTable::Load, "file"_a)
      .def("save", &TuningTable::Save, "file"_a)
      .def("__len__", &TuningTable::size);
  const ContextOptions defaults;
  nb::class_<SharedContext>(module, "Context",
                            "The settings, threads and plan cache of a series of calls.")
      .def("__init__", Create, nb::kw_only(), "cuda_device"_a = 0, "stream"_a = nb::none(),
           "threads"_a = 0, "openmp"_a = false, "max_isa"_a = "avx512", "deterministic"_a = false,
           "strict"_a = false, "allow_tf32"_a = false, "promotion"_a = "paddle",
           "mixed_precision"_a = "off", "low_dtype"_a = "float16", "use_promote"_a = true,
           "precision_lists"_a = std::map<std::string, std::string>(),
           "workspace_limit"_a = defaults.workspace_limit,
           "cache_capacity"_a = defaults.cache_capacity, "tuning"_a = false,
           "tuning_table"_a = nb::none(), "force_kernel"_a = "")
      .def_prop_rw(
          "stream",
          [](const SharedContext& self) {
            return self.stream ? std::optional(std::bit_cast<std::intptr_t>(*self.stream))
                               : std::nullopt;
          },
          [](SharedContext& self, std::optional<std::intptr_t> code) {
            self.stream = ToStream(code);
          },
          nb::for_setter(nb::arg("stream").none()),
          "A cudaStream_t as an integer, or None to follow the framework's current stream.")
      .def_prop_ro("threads", &SharedContext::threads)
      .def("synchronize", &SharedContext::Synchronize);
}

}  // namespace phi::python
