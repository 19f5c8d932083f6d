#include "tests/support/buffer.h"

namespace phi::testing {
namespace {

using enum DType;

DType ResultOf(const Signature& signature, const ContextOptions& options = {}) {
  return InferMeta(signature, options).front().dtype;
}
TensorMeta Vector(DType dtype) { return {dtype, {3}}; }
TensorMeta ZeroDim(DType dtype) { return {dtype, {}}; }

TEST(Promotion, FollowsTheTable) {
  // Each digit is a place in kAllDTypes.
  constexpr std::array<std::string_view, 12> kTable = {
      "0123456789ab", "1133456789ab", "2323456789ab", "3333456789ab",
      "4444456789ab", "5555556789ab", "6666666889ab", "7777778789ab",
      "8888888889ab", "9999999999bb", "aaaaaaaaabab", "bbbbbbbbbbbb"};
  for (const DType a : kAllDTypes) {
    for (const DType b : kAllDTypes) {
      const DType expected = kAllDTypes[std::stoi(
          std::string(1, kTable[static_cast<int>(a)][static_cast<int>(b)]), nullptr, 16)];
      EXPECT_EQ(PromoteTypes(a, b, PromotionPolicy::kFull), expected);
      if (a == b || KindOf(std::min(a, b)) == DTypeKind::kFloat ||
          KindOf(std::max(a, b)) == DTypeKind::kComplex) {
        EXPECT_EQ(PromoteTypes(a, b), expected);
      } else {
        EXPECT_TRUE(Refuses([&] { PromoteTypes(a, b); }, {ToString(a), ToString(b), "policy"}));
      }
    }
  }
}

TEST(Promotion, AZeroDimTensorYieldsWithinItsKind) {
  EXPECT_EQ(ResultOf({"add", {Vector(kFloat16), ZeroDim(kFloat64)}}), kFloat16);
  EXPECT_EQ(ResultOf({"add", {ZeroDim(kInt64), Vector(kInt8)}}), kInt8);
  EXPECT_EQ(ResultOf({"add", {Vector(kInt32), ZeroDim(kFloat64)}}), kFloat64);
  EXPECT_EQ(ResultOf({"add", {ZeroDim(kFloat16), ZeroDim(kFloat64)}}), kFloat64);
  EXPECT_EQ(ResultOf({"floor_divide", {Vector(kInt8), ZeroDim(kInt64)}}), kInt64);
  EXPECT_EQ(ResultOf({"maximum", {Vector(kFloat16), ZeroDim(kFloat64)}}), kFloat64);
}

TEST(Promotion, AScalarCountsOnlyByItsKind) {
  EXPECT_EQ(ResultOf({"add", {Vector(kBFloat16), TensorMeta::HostScalar(kFloat64)}}), kBFloat16);
  EXPECT_EQ(ResultOf({"add", {TensorMeta::HostScalar(kFloat64), Vector(kInt64)}}), kFloat32);
  EXPECT_EQ(ResultOf({"add", {Vector(kBool), TensorMeta::HostScalar(kInt64)}}), kInt64);
  EXPECT_EQ(ResultOf({"add", {Vector(kFloat64), TensorMeta::HostScalar(kComplex128)}}),
            kComplex128);
  EXPECT_EQ(ResultOf({"divide", {Vector(kInt64), TensorMeta::HostScalar(kInt64)}}), kFloat32);
}

TEST(Promotion, SomeOpsDoNotPromote) {
  EXPECT_TRUE(Refuses(
      [] {
        ResultOf({"bitwise_and", {Vector(kInt8), Vector(kInt32)}},
                 {.promotion = PromotionPolicy::kFull});
      },
      {"int8", "int32"}));
  EXPECT_TRUE(Refuses(
      [] {
        ResultOf({"conv1d", {{kFloat32, {1, 1, 1}}, {kFloat16, {1, 1, 1}}}});
      },
      {"float32", "float16"}));
}

TEST(MixedPrecision, FollowsTheListsAtEachLevel) {
  const Signature conv{"conv3d_transpose",
                       {{kFloat32, {1, 1, 1, 1, 1}}, {kFloat32, {1, 1, 1, 1, 1}}}};
  const Signature exp{"exp", {Vector(kBFloat16)}};
  const Signature add{"add", {Vector(kBFloat16), Vector(kFloat32)}};
  ContextOptions options{.mixed_precision = {PrecisionLevel::kO1, kBFloat16}};
  EXPECT_EQ(ResultOf(conv, options), kBFloat16);
  EXPECT_EQ(ResultOf(exp, options), kFloat32);
  EXPECT_EQ(ResultOf(add, options), kFloat32);
  EXPECT_EQ(ResultOf({"exp", {Vector(kFloat64)}}, options), kFloat64);
  options.mixed_precision = {PrecisionLevel::kO2, kBFloat16, false};
  EXPECT_EQ(ResultOf(exp, options), kBFloat16);
  EXPECT_EQ(ResultOf(add, options), kBFloat16);
  options.mixed_precision.lists = {{"conv3d_transpose", PrecisionClass::kFloat32},
                                   {"elementwise_add", PrecisionClass::kExempt}};
  EXPECT_EQ(ResultOf(conv, options), kFloat32);
  EXPECT_EQ(ResultOf(add, options), kFloat32);
}

TEST(MixedPrecision, ComesBeforePromotionInCallsAndPlans) {
  // Promoting first would make these float32, which mixed precision then leaves alone.
  Context context({.mixed_precision = {PrecisionLevel::kO1, kFloat16}});
  const Tensor x = Upload(context, {}, kFloat16, {{1}, {1}});
  const Tensor y = Upload(context, {}, kBFloat16, {{1}, {2}});
  EXPECT_EQ(PromoteTypes(x.dtype(), y.dtype()), kFloat32);
  EXPECT_EQ(Plan(context, SignatureOf("add", {x, y})).outputs()[0].dtype, kFloat16);
  const Tensor sum = Add(context, x, y);
  EXPECT_EQ(sum.dtype(), kFloat16);
  EXPECT_TRUE(Near(Download(context, sum), {{1}, {3}}));
}

TEST(MixedPrecision, RoundsInputsAndGivesGradientsInTheirOwnDType) {
  Context context({.mixed_precision = {PrecisionLevel::kO1, kBFloat16}});
  const Tensor input = Upload(context, {}, kFloat32, {{1, 1, 1}, {1 + 0x1p-10}});
  const Tensor out = Conv1d(context, input, input);
  Tensor filter_grad;
  Conv1d.Grad(context, input, input, out, {}, nullptr, &filter_grad);
  EXPECT_EQ(filter_grad.dtype(), kFloat32);
  EXPECT_TRUE(Near(Download(context, filter_grad), {{1, 1, 1}, {1}}));
}

}  // namespace
}  // namespace phi::testing
