#include "phi/kernels/cpu/copy/convert_run.h"

#include "phi/kernels/cpu/vec/row.h"

namespace phi::inline v1::cpu {
namespace {

template <class From, class To>
void ConvertRun(const From* from, std::int64_t from_stride, std::int64_t count, To* to,
                std::int64_t to_stride) {
  if (from_stride == 1 && to_stride == 1) {
    if constexpr (std::same_as<ComputeType<From>, float> && std::same_as<ComputeType<To>, float>) {
      ForEachVector<float>(0, count, [=](std::int64_t i, auto lanes) {
        StoreFirst(to + i, LoadFirst(from + i, lanes), lanes);
      });
    } else {
      for (std::int64_t i = 0; i < count; ++i) to[i] = Convert<To>(from[i]);
    }
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) to[i * to_stride] = Convert<To>(from[i * from_stride]);
}

template <class T>
constexpr bool kIsFloat = std::floating_point<ComputeType<T>>;

}  // namespace

template <class Lane>
void ReadRun(DType dtype, const void* from, std::int64_t stride, std::int64_t count, Lane* to) {
  VisitDType(
      dtype, [&]<class Tag, class T = typename Tag::Type>(Tag) {
        if constexpr (kIsFloat<Lane> ? std::same_as<ComputeType<T>, Lane> : std::integral<T>)
          ConvertRun(static_cast<const T*>(from), stride, count, to, 1);
      });
}

template <class Lane>
void WriteRun(const Lane* from, std::int64_t count, DType dtype, void* to, std::int64_t stride) {
  VisitDType(
      dtype, [&]<class Tag, class T = typename Tag::Type>(Tag) {
        if constexpr (kIsFloat<T> || (std::integral<T> && std::integral<Lane>))
          ConvertRun(from, 1, count, static_cast<T*>(to), stride);
      });
}

template void ReadRun(DType, const void*, std::int64_t, std::int64_t, float*);
template void ReadRun(DType, const void*, std::int64_t, std::int64_t, double*);
template void ReadRun(DType, const void*, std::int64_t, std::int64_t, std::int64_t*);
template void WriteRun(const float*, std::int64_t, DType, void*, std::int64_t);
template void WriteRun(const double*, std::int64_t, DType, void*, std::int64_t);
template void WriteRun(const std::int64_t*, std::int64_t, DType, void*, std::int64_t);

}  // namespace phi::inline v1::cpu
