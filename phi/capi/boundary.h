// Between C's values and ours. Internal.

#pragma once

#include <span>

#include "phi/capi/phi_c.h"
#include "phi/core/text.h"
#include "phi/phi.h"

// NOLINTBEGIN(readability-identifier-naming): C's conventions.
struct phi_tuning_table {
  std::shared_ptr<phi::TuningTable> table = std::make_shared<phi::TuningTable>();
};

struct phi_context {
  phi::Context context;
  // These keep their room, so that a warm call allocates nothing.
  std::vector<phi::Attribute> attributes = {};
  std::vector<phi::Input> inputs = {};
  std::vector<phi::Tensor> input_tensors = {};
  std::vector<phi::Tensor> output_tensors = {};
  std::vector<phi::Tensor*> outputs = {};
};

struct phi_weights {
  phi::PackedWeights weights;
};
// NOLINTEND(readability-identifier-naming)

namespace phi::inline v1::capi {

/// Keeps the exception in flight for phi_last_error.
phi_status RecordFailure() noexcept;

template <class Body>
phi_status Guarded(const Body& body) noexcept {
  try {
    body();
    return PHI_OK;
  } catch (...) {
    return RecordFailure();
  }
}

template <class T>
T* NonNull(T* pointer, const char* name) {
  if (pointer == nullptr) Reject("'", name, "' is null");
  return pointer;
}

template <class T>
std::span<const T> ItemsOf(const T* items, std::int32_t count, int most, const char* name) {
  if (count < 0 || count > most)
    Reject("'", name, "' must have 0 to ", most, " items, got ", count);
  return {count > 0 ? NonNull(items, name) : nullptr, static_cast<std::size_t>(count)};
}

/// The codes from `first_code` on stand for the values up to `last`.
template <class Enum>
Enum EnumOf(std::int32_t code, Enum last, const char* name, std::int32_t first_code = 0) {
  if (code < first_code || code > first_code + static_cast<std::int32_t>(last))
    Reject("'", name, "' has the unknown code ", code);
  return static_cast<Enum>(code - first_code);
}

constexpr phi_dtype ToC(DType dtype) { return PHI_BOOL + static_cast<phi_dtype>(dtype); }
inline DType DTypeOf(phi_dtype code, const char* name) {
  return EnumOf(code, kAllDTypes.back(), name, PHI_BOOL);
}

/// Says which of several items an error in `body` is about, as in "input 1: ".
template <class Body>
auto About(const char* role, std::size_t index, const Body& body) {
  try {
    return body();
  } catch (Error& error) {
    Annotate(error, StrCat(role, " ", index, ": "));
    throw;
  }
}

inline Context& ContextOf(phi_context* context) { return NonNull(context, "context")->context; }
inline phi_device ToC(Device device) {
  return {static_cast<std::int32_t>(device.type), device.index};
}

/// It points into `meta`.
inline phi_tensor ToC(const TensorMeta& meta) {
  return {nullptr,
          ToC(meta.dtype),
          meta.rank(),
          meta.shape.begin(),
          meta.strides.begin(),
          ToC(meta.device),
          static_cast<std::int32_t>(meta.kind)};
}

/// Makes a new `Handle` of what `make` gives.
template <class Handle, class Make>
phi_status Create(Handle** result, const Make& make) {
  return Guarded([&] {
    NonNull(result, "the new object's address");
    *result = new Handle{make()};
  });
}

Scalar ScalarOf(const phi_tensor& operand);
TensorMeta MetaOf(const phi_tensor& operand);
Tensor TensorOf(const phi_tensor& operand);
/// They lie in `converted`.
List<Attribute> AttributesOf(std::vector<Attribute>& converted, const phi_attribute* attributes,
                             std::int32_t count);
inline List<Attribute> AttributesOf(phi_context* context, const phi_attribute* attributes,
                                    std::int32_t count) {
  return AttributesOf(NonNull(context, "context")->attributes, attributes, count);
}

/// The operands of a run, in the context's lists.
class Operands {
 public:
  Operands(phi_context* context, const phi_operands& given);
  ~Operands() { context_.inputs.clear(); }
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;

  List<Input> inputs() const { return context_.inputs; }
  List<Tensor*> outputs() const { return context_.outputs; }

 private:
  phi_context& context_;
};

}  // namespace phi::inline v1::capi
