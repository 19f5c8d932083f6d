// One result of a Contraction, for the kernels that serve any problem with no workspace.
#pragma once

#include "phi/kernels/common/matmul/contraction.h"
#include "phi/kernels/common/quantize/functors.h"

namespace phi::inline v1 {

/// What an activated value is multiplied by before it is rounded to int8.
PHI_INLINE float RequantizingFactor(const ContractionData& data) {
  if (data.out_scale == nullptr) return 1;
  // Only an abs-max is kept away from zero.
  return data.unit / (data.unit == 1 ? *data.out_scale : functors::NonzeroScale(*data.out_scale));
}

PHI_INLINE float ColumnScaleOf(const Scaling& scaling, const ContractionData& data,
                               std::int64_t channel) {
  return data.column_scale == nullptr ? 1
                                      : data.column_scale[channel * scaling.column_scale_stride];
}

PHI_INLINE float BiasOf(const ContractionData& data, std::int64_t channel) {
  const Epilogue& epilogue = data.epilogue;
  return epilogue.has_bias
             ? static_cast<const float*>(epilogue.bias)[channel * epilogue.bias_stride]
             : 0;
}

PHI_INLINE float RowFactorOf(const ContractionData& data, std::int64_t offset) {
  return data.row_scale == nullptr ? 1 : data.row_scale[offset] * data.inverse_unit_squared;
}

/// The steps from its zero point that a result of bytes can take.
struct StepRange {
  PHI_INLINE StepRange(const Contraction& product, const ContractionData& data)
      : zero_point(product.c_format.ZeroPoint(data.c_zero_point)),
        high(
            static_cast<float>((product.c_format.is_unsigned ? UINT8_MAX : INT8_MAX) - zero_point)),
        low(high - (product.scaling.ties_away ? 254.0F : 255.0F)) {}

  int zero_point;
  float high;
  float low;
};

PHI_INLINE void StoreScaled(const Contraction& product, const ContractionData& data,
                            const Offsets& place, std::int64_t sum) {
  const Scaling& scaling = product.scaling;
  float value = static_cast<float>(sum) * RowFactorOf(data, place.row_scale) *
                    ColumnScaleOf(scaling, data, place.channel) +
                BiasOf(data, place.channel);
  functors::VisitActivation(product.epilogue.activation, static_cast<float>(product.epilogue.slope),
                            [&](auto activate) { value = activate(value); });
  const auto store = [&](auto element) {
    static_cast<decltype(element)*>(data.c)[place.c] = element;
  };
  if (product.result_dtype == DType::kFloat32) return store(value);
  if (product.result_dtype == DType::kFloat16) return store(Float16(value));
  if (product.result_dtype == DType::kBFloat16) return store(BFloat16(value));
  const StepRange range(product, data);
  const float steps = functors::RoundWithin(value * RequantizingFactor(data), range.low, range.high,
                                            scaling.ties_away);
  store(static_cast<std::uint8_t>(static_cast<int>(steps) + range.zero_point));
}

template <class T>
PHI_INLINE void StoreFinished(const ContractionData& data, const Offsets& place, double sum) {
  const Epilogue& epilogue = data.epilogue;
  if (epilogue.has_bias)
    sum +=
        Convert<double>(static_cast<const T*>(epilogue.bias)[place.channel * epilogue.bias_stride]);
  if (epilogue.has_residual)
    sum += Convert<double>(static_cast<const T*>(epilogue.residual)[place.residual]);
  functors::VisitActivation(epilogue.activation, epilogue.slope,
                            [&](auto activate) { sum = activate(sum); });
  static_cast<T*>(data.c)[place.c] = Convert<T>(sum);
}

template <class T>
PHI_INLINE auto FactorAt(const ByteFormat& format, const void* data, std::int64_t offset,
                         int zero_point) {
  if constexpr (std::integral<T>) {
    return format.Read(data, offset) - zero_point;
  } else {
    return static_cast<ComputeType<T>>(static_cast<const T*>(data)[offset]);
  }
}

template <class T>
PHI_INLINE void ComputeResult(const Contraction& product, const ContractionData& data,
                              std::int64_t index) {
  // Wide enough that a long sum neither wraps nor loses precision.
  using Sum = std::conditional_t<std::integral<T>, std::int64_t, double>;
  const std::int64_t row = index / product.columns.size;
  Offsets place = product.batch.Locate({}, row / product.rows.size());
  place = product.rows.Locate(place, row % product.rows.size())
              .After(product.columns.step, index % product.columns.size);
  const ContractionDim& inner = product.terms[0];
  const int a_zero = product.a_format.ZeroPoint(data.a_zero_point);
  const int b_zero = product.b_format.ZeroPoint(data.b_zero_point, place.channel);
  Sum sum = 0;
  for (std::int64_t run = 0, runs = product.terms.size(1); run < runs; ++run) {
    const Offsets start = product.terms.Locate(place, run, 1);
    std::int64_t a = 0;
    if (!product.Reaches(start, a)) continue;
    for (std::int64_t i = 0; i < inner.size; ++i) {
      sum += static_cast<Sum>(
          FactorAt<T>(product.a_format, data.a, a + i * inner.step.a, a_zero) *
          FactorAt<T>(product.b_format, data.b, start.b + i * inner.step.b, b_zero));
    }
  }
  if constexpr (!std::integral<T>) {
    StoreFinished<T>(data, place, sum);
  } else if (product.is_scaled()) {
    StoreScaled(product, data, place, sum);
  } else {
    static_cast<std::int32_t*>(data.c)[place.c] = static_cast<std::int32_t>(sum);
  }
}

/// Returns `make(T{})`, where T is the type of a product's factors.
template <class Make>
auto WithFactorType(DType dtype, const Make& make) {
  return dtype == DType::kInt8 ? make(std::int8_t{}) : WithFloatType(dtype, make);
}

}  // namespace phi::inline v1
