#include "tests/support/buffer.h"

#include <cstring>

namespace phi::testing {
namespace {

constexpr int kPoison = 0xff;
constexpr std::int64_t kGuardElements = 256;

Dims StridesOf(Dims shape, Layout layout) {
  const int rank = shape.size();
  if (rank == 0) return {};
  if (layout == Layout::kShiftedSlice) layout = Layout::kSlicedChannelsLast;
  if (layout == Layout::kSliced) shape[rank - 1] += 3;
  if (layout == Layout::kSlicedChannelsLast) shape[std::min(1, rank - 1)] += 8;
  if (layout == Layout::kColumnMajor) {
    Dims order;
    for (int dim = rank - 1; dim >= 0; --dim) order.push_back(dim);
    return DenseStrides(shape, order);
  }
  const bool last = layout == Layout::kChannelsLast || layout == Layout::kMisalignedChannelsLast ||
                    layout == Layout::kSlicedChannelsLast;
  Dims strides = last && rank > 2 ? ChannelsLastStrides(shape) : RowMajorStrides(shape);
  if (layout == Layout::kReversed) {
    for (std::int64_t& stride : strides) stride *= -2;
  }
  return strides;
}

}  // namespace

Layout RandomLayout(Random& random) { return kAllLayouts[random() % kAllLayouts.size()]; }

Buffer::Buffer(Context& context, Device device, DType dtype, const Dims& shape, Layout layout)
    : context_(&context) {
  Create(device, dtype, shape, nullptr, layout);
}

Buffer::Buffer(Context& context, Device device, DType dtype, const Array& array, Layout layout)
    : context_(&context) {
  Create(device, dtype, array.shape, &array, layout);
}

void Buffer::Create(Device device, DType dtype, const Dims& shape, const Array* array,
                    Layout layout) {
  const TensorMeta meta{dtype, shape, StridesOf(shape, layout)};
  const ByteRange range = ByteRangeOf(meta);
  const std::int64_t size = SizeOf(dtype);
  const bool misaligned = layout == Layout::kMisaligned ||
                          layout == Layout::kMisalignedChannelsLast ||
                          layout == Layout::kShiftedSlice;
  first_ = kGuardElements - range.begin / size + (misaligned ? 1 : 0);
  const Tensor host = context_->Allocate({dtype, {range.size() / size + 2 * kGuardElements}});
  std::memset(host.data(), kPoison, host.numel() * size);
  if (array != nullptr) {
    auto value = array->values.begin();
    for (const std::int64_t offset : Offsets(shape, meta.strides))
      WriteElement(*value++, dtype, host.data<std::byte>() + (first_ + offset) * size);
  }
  storage_ = device.is_cuda() ? context_->CopyTo(device, host) : host;
  tensor_ = storage_.AsStrided(shape, meta.strides, first_);
}

Array Buffer::Read() const {
  const Tensor host = context_->CopyTo(Device::Cpu(), storage_);
  const std::int64_t size = SizeOf(host.dtype());
  auto* bytes = static_cast<std::uint8_t*>(host.data());
  Array array{tensor_.shape(), {}};
  for (const std::int64_t offset : Offsets(tensor_.shape(), tensor_.strides())) {
    array.values.push_back(ReadElement(host.dtype(), bytes + (first_ + offset) * size));
    std::memset(bytes + (first_ + offset) * size, kPoison, size);
  }
  EXPECT_EQ(std::count(bytes, bytes + host.numel() * size, kPoison), host.numel() * size)
      << "bytes outside " << ToString(tensor_.meta()) << " were written";
  return array;
}

Tensor Upload(Context& context, Device device, DType dtype, const Array& array, Layout layout) {
  return Buffer(context, device, dtype, array, layout).tensor();
}

Array Download(Context& context, const Tensor& tensor) {
  const Tensor host = context.CopyTo(Device::Cpu(), tensor);
  Array array{host.shape(), {}};
  for (const std::int64_t offset : Offsets(host.shape(), host.strides()))
    array.values.push_back(
        ReadElement(host.dtype(), host.data<std::byte>() + offset * SizeOf(host.dtype())));
  return array;
}

}  // namespace phi::testing
