#include "python/framework.h"

namespace phi::python {
namespace {

constexpr const char* kTableAttribute = "__dlpack_c_exchange_api__";
constexpr const char* kTableCapsuleName = "dlpack_exchange_api";

// Each entry keeps its type, so that the address is never another's.
std::unordered_map<PyObject*, const Framework*>& FrameworksByType() {
  static auto* const kFrameworks = new std::unordered_map<PyObject*, const Framework*>;
  return *kFrameworks;
}

// Never released, since it may outlast the interpreter.
nb::handle FindAttribute(nb::handle object, const char* name) {
  return nb::hasattr(object, name) ? nb::getattr(object, name).release() : nb::handle();
}

// The package of the class that has the table, of which `type` may be a user's subclass.
nb::object PackageOf(nb::handle type) {
  nb::handle owner = type;
  for (const nb::handle base : type.attr("__mro__")) {
    if (nb::hasattr(base, kTableAttribute)) owner = base;
  }
  return nb::module_::import_("sys").attr("modules").attr("get")(
      owner.attr("__module__").attr("partition")(".")[0]);
}

bool IsTrue(const nb::object& value) { return value.is(Py_True); }

}  // namespace

// DLPackExchangeAPI.
struct Framework::ExchangeTable {
  using SetError = void(void* context, const char* kind, const char* message);

  std::uint32_t major;
  std::uint32_t minor;
  const ExchangeTable* older;
  int (*allocate)(DLTensor* prototype, DLManagedTensorVersioned** out, void* context, SetError*);
  int (*own_object)(void* object, DLManagedTensorVersioned** out);
  int (*make_object)(DLManagedTensorVersioned* tensor, void** out);
  int (*view_object)(void* object, DLTensor* out);
  int (*current_stream)(int device_type, int device_index, Stream* out);
};

Framework::Framework(nb::handle type, const ExchangeTable* table)
    : table_(table),
      requires_grad_(nb::hasattr(type, "requires_grad")
                         ? PyUnicode_InternFromString("requires_grad")
                         : nullptr),
      is_grad_enabled_(FindAttribute(PackageOf(type), "is_grad_enabled")),
      is_neg_(FindAttribute(type, "is_neg")),
      is_conj_(FindAttribute(type, "is_conj")) {}

const Framework* Framework::Of(nb::handle tensor) {
  const nb::handle type = tensor.type();
  if (const auto found = FrameworksByType().find(type.ptr()); found != FrameworksByType().end())
    return found->second;
  const nb::object capsule = nb::getattr(type, kTableAttribute, nb::none());
  const auto* table = PyCapsule_IsValid(capsule.ptr(), kTableCapsuleName) != 0
                          ? static_cast<const ExchangeTable*>(
                                PyCapsule_GetPointer(capsule.ptr(), kTableCapsuleName))
                          : nullptr;
  while (table != nullptr && table->major != 1) table = table->older;
  const Framework* const framework =
      table != nullptr && table->view_object != nullptr ? new Framework(type, table) : nullptr;
  return FrameworksByType()[type.inc_ref().ptr()] = framework;
}

bool Framework::IsLasting(Device device, Stream stream) {
  return stream == nullptr || std::ranges::any_of(FrameworksByType(), [&](const auto& entry) {
           Stream current = nullptr;
           if (entry.second == nullptr) return false;
           if (entry.second->table_->current_stream(CodeOf(device).first, device.index, &current) !=
               0)
             PyErr_Clear();  // It was built without CUDA.
           return current == stream;
         });
}

Tensor Framework::View(nb::object& tensor, bool is_written) const {
  if (requires_grad_ && IsTrue(nb::getattr(tensor, requires_grad_)) &&
      (!is_grad_enabled_ || IsTrue(is_grad_enabled_())))
    throw InvalidArgumentError("a tensor requires a gradient, which would be lost; detach() it");
  const auto resolve = [&](nb::handle is_lazy, const char* method) {
    if (!is_lazy || !IsTrue(is_lazy(tensor))) return false;
    if (is_written) throw InvalidArgumentError("out is a conjugated or negated view");
    tensor = tensor.attr(method)();
    return true;
  };
  const auto view = [&] {
    DLTensor described;
    if (table_->view_object(tensor.ptr(), &described) != 0) throw nb::python_error();
    return ViewOf(described);
  };
  resolve(is_neg_, "resolve_neg");
  const Tensor result = view();
  return KindOf(result.dtype()) == DTypeKind::kComplex && resolve(is_conj_, "resolve_conj")
             ? view()
             : result;
}

Stream Framework::CurrentStream(Device device) const {
  Stream stream = nullptr;
  if (table_->current_stream(CodeOf(device).first, device.index, &stream) != 0)
    throw nb::python_error();
  return StreamOf(CodeOf(stream));
}

DLManagedTensorVersioned* Framework::Allocate(std::size_t bytes, Device device) const {
  auto size = static_cast<std::int64_t>(bytes);
  DLTensor prototype{
      nullptr, {CodeOf(device).first, device.index}, 1, CodeOf(DType::kUInt8), &size, nullptr, 0};
  DLManagedTensorVersioned* tensor = nullptr;
  const auto ignore = [](void* /*context*/, const char* /*kind*/, const char* /*message*/) {};
  return table_->allocate(&prototype, &tensor, nullptr, ignore) == 0 ? tensor : nullptr;
}

void* FrameworkAllocator::Allocate(std::size_t bytes, Device device, Stream stream) {
  if (framework_ == nullptr || !device.is_cuda()) return own_->Allocate(bytes, device, stream);
  DLManagedTensorVersioned* const managed = framework_->Allocate(bytes, device);
  if (managed == nullptr) return nullptr;
  void* const data = static_cast<std::byte*>(managed->tensor.data) + managed->tensor.byte_offset;
  const std::scoped_lock lock(mutex_);
  borrowed_.emplace(data, managed);
  return data;
}

void FrameworkAllocator::Deallocate(void* data, std::size_t bytes, Device device,
                                    Stream stream) noexcept {
  if (device.is_cuda()) {
    std::unique_lock lock(mutex_);
    if (const auto entry = borrowed_.extract(data)) {
      lock.unlock();
      return entry.mapped()->deleter(entry.mapped());
    }
  }
  own_->Deallocate(data, bytes, device, stream);
}

}  // namespace phi::python
