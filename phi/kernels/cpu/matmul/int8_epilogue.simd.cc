#include "phi/kernels/cpu/matmul/int8_epilogue.h"

#include "phi/kernels/cpu/copy/copy_tile.h"
#include "phi/kernels/cpu/vec/lanes.h"
#include "phi/kernels/cpu/vec/math.h"

namespace phi::inline v1::cpu {
namespace {

Vec LoadColumns(const void* data, std::int64_t first, std::int64_t stride, std::int64_t count) {
  const float* from = static_cast<const float*>(data) + first * stride;
  if (stride == 0) return Broadcast(*from);
  if (stride == 1) return LoadFirst(from, count);
  Vec values = {};
  for (int lane = 0; lane < std::min<std::int64_t>(count, kLanes); ++lane)
    values[lane] = from[lane * stride];
  return values;
}

PHI_INLINE Vec ToFloats(BitVec sums) {
  return __builtin_convertvector(std::bit_cast<IntVec>(sums), Vec);
}

template <Byte T>
PHI_INLINE void StoreBytes(T* to, IntVec words, std::int64_t count) {
  if (count < kLanes) return isa::StoreFirstBytes(to, words, count);
  StoreBits(to, isa::NarrowWords<T>(words));
}

}  // namespace

SumWriter::SumWriter(const Contraction& problem, const ContractionData& data,
                     const Columns& columns, int a_zero_point)
    : problem_(problem),
      data_(data),
      columns_(columns),
      vectors_(static_cast<int>(CeilDiv(columns.count, kLanes))),
      range_(problem, data),
      requantizing_(RequantizingFactor(data)) {
  for (int i = 0; i < vectors_; ++i) {
    const auto load = [&](const void* values, std::int64_t stride, float usual) {
      return values == nullptr ? Broadcast(usual)
                               : LoadColumns(values, columns.first_channel + i * kLanes, stride,
                                             columns.count - i * kLanes);
    };
    corrections_[i] =
        LoadBits<BitVec>(columns.sums + i * kLanes) * static_cast<std::uint32_t>(-a_zero_point);
    scales_[i] = load(data.column_scale, problem.scaling.column_scale_stride, 1);
    biases_[i] = load(data.epilogue.bias, data.epilogue.bias_stride, 0);
  }
}

void SumWriter::Prefetch(std::span<const BoxRow> rows) const {
  const std::int64_t size = SizeOf(problem_.result_dtype);
  const std::int64_t bytes = columns_.count * size;
  if (columns_.c_step != 1 || bytes < 64) return;
  for (const BoxRow& row : rows) {
    const std::byte* to = Advance(data_.c, (row.c + columns_.c_offset) * size);
    for (std::int64_t i = 0; i < bytes; i += 64) __builtin_prefetch(to + i, 1);
  }
}

void SumWriter::Write(std::uint32_t* sums, std::int64_t pitch, std::span<const BoxRow> rows) const {
  const Strip strip{sums, pitch, rows};
  const auto write = [&]<class T>(T) {
    if (!TryFolding<T>(strip)) WriteScaled<T>(strip);
    if (columns_.c_step != 1) Scatter<T>(strip);
  };
  switch (problem_.result_dtype) {
    case DType::kInt32:
      for (std::size_t row = 0; row < rows.size(); ++row, sums += pitch) {
        for (int i = 0; i < vectors_; ++i)
          StoreBits(sums + i * kLanes, LoadBits<BitVec>(sums + i * kLanes) + corrections_[i]);
      }
      return Scatter<std::int32_t>(strip);
    case DType::kInt8:
      return write(std::int8_t{});
    case DType::kUInt8:
      return write(std::uint8_t{});
    case DType::kFloat16:
      return write(Float16{});
    case DType::kBFloat16:
      return write(BFloat16{});
    default:
      return write(float{});
  }
}

// Results that do not lie side by side take their sums' place, and are scattered from there.
template <class T>
PHI_INLINE T* SumWriter::PlaceOf(const Strip& strip, std::size_t row) const {
  return columns_.c_step == 1 ? c<T>() + strip.rows[row].c
                              : reinterpret_cast<T*>(strip.sums + row * strip.pitch);
}

// Mostly, every scale folds into one factor, and the activation into two bounds.
template <class T>
bool SumWriter::TryFolding(const Strip& strip) const {
  const Activation activation = problem_.epilogue.activation;
  const bool is_relu = activation == Activation::kRelu || activation == Activation::kRelu6;
  if ((!is_relu && activation != Activation::kIdentity) ||
      (Byte<T> && problem_.scaling.ties_away) || problem_.rows[0].step.row_scale != 0 ||
      problem_.rows[1].step.row_scale != 0 ||
      strip.rows.front().row_scale != strip.rows.back().row_scale || !(requantizing_ > 0))
    return false;
  const float row_factor = RowFactorOf(data_, strip.rows.front().row_scale);
  Folded folded;
  Vec nothing = {};
  for (int i = 0; i < vectors_; ++i) {
    folded.factors[i] = scales_[i] * row_factor * requantizing_;
    folded.biases[i] = biases_[i] * requantizing_;
    nothing += folded.factors[i] * 0 + folded.biases[i] * 0;
  }
  if (isa::Any(IsNan(nothing))) return false;
  folded.low = is_relu ? 0 : Byte<T> ? range_.low : -INFINITY;
  folded.high = std::min(Byte<T> ? range_.high : INFINITY,
                         activation == Activation::kRelu6 ? 6 * requantizing_ : INFINITY);
  Unroll<kMaxVectors>([&](auto i) {
    if (vectors_ == i + 1) WriteFolded<T, i + 1>(strip, folded);
  });
  return true;
}

template <class T, int kVectors>
[[gnu::noinline]] void SumWriter::WriteFolded(const Strip& given, const Folded& folded) const {
  // A sum with this has no bits left for a fraction, and its low bits are the whole number.
  constexpr float kRounder = 0x1.8p23F;
  const int offset = range_.zero_point - std::bit_cast<int>(kRounder);
  // Copies, which the stores cannot be taken to change.
  const Strip strip = given;
  T* const results = columns_.c_step == 1 ? c<T>() : nullptr;
  const std::int64_t last = columns_.count - (kVectors - 1) * kLanes;
  const Vec low = Broadcast(folded.low);
  const Vec high = Broadcast(folded.high);
  BitVec correction[kVectors];
  Vec factor[kVectors];
  Vec bias[kVectors];
  Unroll<kVectors>([&](int i) {
    correction[i] = corrections_[i];
    factor[i] = folded.factors[i];
    bias[i] = folded.biases[i];
  });
  std::uint32_t* sums = strip.sums;
  for (const BoxRow& row : strip.rows) {
    T* to = results != nullptr ? results + row.c : reinterpret_cast<T*>(sums);
    const auto held = [&](int i) __attribute__((always_inline)) {
      const Vec sum = ToFloats(LoadBits<BitVec>(sums + i * kLanes) + correction[i]);
      return packet::pmin<Packet>(packet::pmax<Packet>(MultiplyAdd(sum, factor[i], bias[i]), low),
                                  high);
    };
    const auto lanes = [&](int i) { return i + 1 < kVectors ? kLanes : last; };
    if constexpr (Byte<T>) {
      IntVec words[4];
      Unroll<4>([&](auto i) __attribute__((always_inline)) {
        words[i] = std::bit_cast<IntVec>(held(i % kVectors) + kRounder) + offset;
      });
      if (last == kLanes) {
        const BitVec bytes = isa::SaturateWords<T>(words);
        std::memcpy(to, &bytes, kVectors * kLanes);
      } else {
        Unroll<kVectors>([&](auto i) { StoreBytes(to + i * kLanes, words[i], lanes(i)); });
      }
    } else {
      Unroll<kVectors>([&](auto i) __attribute__((always_inline)) {
        StoreFirst(to + i * kLanes, Vec(held(i)), lanes(i));
      });
    }
    sums += strip.pitch;
  }
}

template <class T>
void SumWriter::WriteScaled(const Strip& given) const {
  const Strip strip = given;
  const std::int64_t count = columns_.count;
  const auto scaled = [&](const std::uint32_t* sums, std::int64_t i, float row_factor) {
    const Vec sum = ToFloats(LoadBits<BitVec>(sums + i) + corrections_[i / kLanes]);
    return MultiplyAdd(sum * row_factor, scales_[i / kLanes], biases_[i / kLanes]);
  };
  const auto store = [&](T* to, Vec values, std::int64_t lanes) {
    if constexpr (Byte<T>) {
      const Vec steps = functors::RoundWithin(values * requantizing_, Broadcast(range_.low),
                                              Broadcast(range_.high), problem_.scaling.ties_away);
      StoreBytes(to, __builtin_convertvector(steps, IntVec) + range_.zero_point, lanes);
    } else {
      StoreFirst(to, values, lanes);
    }
  };
  const bool activates = problem_.epilogue.activation != Activation::kIdentity;
  for (std::size_t row = 0; row < strip.rows.size(); ++row) {
    std::uint32_t* sums = strip.sums + row * strip.pitch;
    const float row_factor = RowFactorOf(data_, strip.rows[row].row_scale);
    T* to = PlaceOf<T>(strip, row);
    for (std::int64_t i = 0; i < count; i += kLanes) {
      const Vec values = scaled(sums, i, row_factor);
      activates ? StoreBits(sums + i, values) : store(to + i, values, count - i);
    }
  }
  if (!activates) return;
  Activate(strip);
  for (std::size_t row = 0; row < strip.rows.size(); ++row) {
    T* to = PlaceOf<T>(strip, row);
    for (std::int64_t i = 0; i < count; i += kLanes)
      store(to + i, LoadBits<Vec>(strip.sums + row * strip.pitch + i), count - i);
  }
}

void SumWriter::Activate(const Strip& strip) const {
  const Epilogue& epilogue = problem_.epilogue;
  // Rows with no gap between them are one run, whose vectors can overlap in the processor.
  const bool is_one_run = strip.pitch == vectors_ * kLanes;
  const std::int64_t runs = is_one_run ? 1 : std::ssize(strip.rows);
  const std::int64_t length = is_one_run ? std::ssize(strip.rows) * strip.pitch : vectors_ * kLanes;
  functors::VisitActivation(epilogue.activation, Constant<Vec>(epilogue.slope), [&](auto activate) {
    for (std::int64_t run = 0; run < runs; ++run) {
      auto* values = reinterpret_cast<float*>(strip.sums + run * strip.pitch);
      for (std::int64_t i = 0; i < length; i += kLanes)
        Store(values + i, activate(Load(values + i)));
    }
  });
}

// Rows that are evenly spaced in c go together, so that a change of layout is a transpose.
template <class T>
void SumWriter::Scatter(const Strip& strip) const {
  const std::span rows = strip.rows;
  const auto* results = reinterpret_cast<const T*>(strip.sums);
  const std::int64_t pitch = strip.pitch * (sizeof(*strip.sums) / sizeof(T));
  for (std::int64_t first = 0, end = 0; first < std::ssize(rows); first = end) {
    const std::int64_t step = first + 1 < std::ssize(rows) ? rows[first + 1].c - rows[first].c : 0;
    end = first + 1;
    while (end < std::ssize(rows) && rows[end].c - rows[end - 1].c == step) ++end;
    CopyTile(sizeof(T), TileAt(results + first * pitch, pitch),
             TileAt(c<T>() + rows[first].c, step, columns_.c_step), end - first, columns_.count);
  }
}

}  // namespace phi::inline v1::cpu
