#include "phi/capi/boundary.h"

#include <cstring>
#include <exception>
#include <new>

namespace phi::inline v1::capi {
namespace {

static_assert(ToC(DType::kComplex128) == PHI_COMPLEX128 && ToC(DType::kFloat16) == PHI_FLOAT16);
static_assert(static_cast<int>(ErrorCode::kDevice) == PHI_DEVICE_ERROR);
static_assert(static_cast<int>(OperandKind::kAbsent) == PHI_ABSENT);
static_assert(static_cast<int>(PrecisionLevel::kO2) == PHI_PRECISION_O2);

// Holding the exception, not a copy of its message, needs no memory.
thread_local std::exception_ptr last_failure;
thread_local const char* last_message = "";

template <class T>
T Read(const void* data) {
  T value;
  std::memcpy(&value, NonNull(data, "data"), sizeof(value));
  return value;
}

AttributeValue ValueOf(const phi_attribute& attribute) {
  constexpr int kMaxItems = 1 << 20;
  switch (attribute.type) {
    case PHI_ATTRIBUTE_INTEGER:
      return attribute.integer;
    case PHI_ATTRIBUTE_REAL:
      return attribute.real;
    case PHI_ATTRIBUTE_TEXT:
      return NonNull(attribute.text, "text");
    case PHI_ATTRIBUTE_LIST:
      return NumberList<std::int64_t>::Borrowing(
          ItemsOf(attribute.list, attribute.list_size, kMaxItems, "list"));
    case PHI_ATTRIBUTE_REALS:
      return NumberList<double>::Borrowing(
          ItemsOf(attribute.reals, attribute.list_size, kMaxItems, "reals"));
    default:
      Reject("'", attribute.name, "' has the unknown type ", attribute.type);
  }
}

}  // namespace

phi_status RecordFailure() noexcept {
  last_failure = std::current_exception();
  try {
    throw;
  } catch (const Error& error) {
    last_message = error.what();
    return static_cast<phi_status>(error.code());
  } catch (const std::bad_alloc&) {
    last_message = "the host is out of memory";
    return PHI_RESOURCE_EXHAUSTED;
  } catch (const std::exception& error) {
    last_message = error.what();
  } catch (...) {
    last_message = "a plug-in or a callback threw something that is not a std::exception";
  }
  return PHI_UNKNOWN_ERROR;
}

Scalar ScalarOf(const phi_tensor& operand) {
  if (operand.dtype == PHI_BOOL) return Read<char>(operand.data) != 0;
  if (operand.dtype == PHI_INT64) return Read<std::int64_t>(operand.data);
  if (operand.dtype == PHI_FLOAT64) return Read<double>(operand.data);
  const auto [real, imaginary] = Read<std::array<double, 2>>(operand.data);
  return std::complex(real, imaginary);
}

TensorMeta MetaOf(const phi_tensor& operand) {
  if (operand.kind == PHI_PACKED) return TensorOf(operand).meta();
  const OperandKind kind = EnumOf(operand.kind, OperandKind::kAbsent, "kind");
  if (kind == OperandKind::kAbsent) return TensorMeta::Absent();
  const DType dtype = DTypeOf(operand.dtype, "dtype");
  if (kind == OperandKind::kScalar) {
    if (dtype != DType::kBool && dtype != DType::kInt64 && RealDType(dtype) != DType::kFloat64)
      Reject("a scalar must be bool, int64, float64 or complex128, got ", dtype);
    return TensorMeta::HostScalar(dtype);
  }
  const DeviceType type = EnumOf(operand.device.type, DeviceType::kCuda, "device.type");
  return {dtype, Dims(ItemsOf(operand.shape, operand.rank, kMaxRank, "shape")),
          operand.strides != nullptr ? Dims(std::span(operand.strides, operand.rank)) : Dims(),
          type == DeviceType::kCpu ? Device::Cpu() : Device::Cuda(operand.device.index)};
}

Tensor TensorOf(const phi_tensor& operand) {
  if (operand.kind != PHI_PACKED) return {operand.data, MetaOf(operand)};
  return static_cast<const phi_weights*>(NonNull(operand.data, "data"))->weights;
}

List<Attribute> AttributesOf(std::vector<Attribute>& converted, const phi_attribute* attributes,
                             std::int32_t count) {
  constexpr int kMaxAttributes = 256;
  converted.clear();
  for (const phi_attribute& attribute : ItemsOf(attributes, count, kMaxAttributes, "attributes"))
    converted.push_back(About("attribute", converted.size(), [&] {
      return Attribute{NonNull(attribute.name, "name"), ValueOf(attribute)};
    }));
  return converted;
}

Operands::Operands(phi_context* context, const phi_operands& given)
    : context_(*NonNull(context, "context")) {
  context_.inputs.clear();
  for (const phi_tensor& input : ItemsOf(given.inputs, given.input_count, kMaxOperands, "inputs")) {
    context_.inputs.push_back(About("input", context_.inputs.size(), [&]() -> Input {
      if (input.kind == PHI_TENSOR || input.kind == PHI_PACKED) return TensorOf(input);
      return MetaOf(input).is_scalar() ? Input(ScalarOf(input)) : std::nullopt;
    }));
  }
  const std::span outputs = ItemsOf(given.outputs, given.output_count, kMaxOperands, "outputs");
  context_.output_tensors.resize(outputs.size());
  context_.outputs.assign(outputs.size(), nullptr);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].kind == PHI_INFERRED) Reject("an output of a run must be a tensor, or absent");
    if (outputs[i].kind == PHI_ABSENT) continue;
    context_.output_tensors[i] = About("output", i, [&] { return TensorOf(outputs[i]); });
    context_.outputs[i] = &context_.output_tensors[i];
  }
}

}  // namespace phi::inline v1::capi

const char* phi_last_error() { return phi::capi::last_message; }
