#include "tests/support/array.h"

namespace phi::testing {
namespace {

constexpr std::array<float, 2> kValues = {-1, 2};

TEST(AConstView, IsReadWithNoCast) {
  Context context;
  const Tensor x(kValues.data(), {DType::kFloat32, {2}});
  EXPECT_EQ(x.data<const float>(), kValues.data());
  EXPECT_EQ(Abs(context, x).data<float>()[0], 1);
  EXPECT_FALSE(context.CopyTo(Device::Cpu(), x).is_read_only());
}

TEST(AConstView, IsNeverWritten) {
  Context context;
  Tensor x(kValues.data(), {DType::kFloat32, {2}});
  Tensor part = x.AsStrided({1}, {1}, 1);
  EXPECT_TRUE(Refuses([&] { x.data<float>(); }, {"read-only"}));
  EXPECT_TRUE(Refuses([&] { Abs(context, x, &x); }, {"'out'", "read-only"}));
  EXPECT_TRUE(Refuses([&] { Abs(context, part, &part); }, {"'out'", "read-only"}));
  EXPECT_TRUE(Refuses([&] { Plan(context, SignatureOf("abs", {x})).Run(context, {x}, {&x}); },
                      {"'out'", "read-only"}));
}

TEST(TypedData, MustFitTheDType) {
  Context context;
  const auto of = [&](DType dtype) { return context.Allocate({dtype, {1}}); };
  EXPECT_TRUE(Refuses([&] { of(DType::kFloat64).data<float>(); }, {"float64"}));
  EXPECT_TRUE(Refuses([&] { of(DType::kInt32).data<const float>(); }, {"int32"}));
  EXPECT_TRUE(Refuses([&] { of(DType::kFloat32).data<std::int32_t>(); }, {"float32"}));
  EXPECT_TRUE(Refuses([&] { of(DType::kUInt8).data<std::int8_t>(); }, {"uint8"}));
  EXPECT_NE(of(DType::kComplex64).data<std::complex<float>>(), nullptr);
  EXPECT_NE(of(DType::kBFloat16).data<std::uint16_t>(), nullptr);
  EXPECT_NE(of(DType::kFloat64).data<std::byte>(), nullptr);
}

}  // namespace
}  // namespace phi::testing
