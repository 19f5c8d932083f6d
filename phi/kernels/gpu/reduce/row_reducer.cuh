// A team of threads takes one row, and keeps it in registers from its first pass to its last.

#pragma once

#include <bit>

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/reduce/axis_view.h"
#include "phi/kernels/gpu/arch/lookahead.cuh"
#include "phi/kernels/gpu/reduce/short_row.cuh"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

inline constexpr int kMaxTeamThreads = 512;

struct RowLayout {
  std::int64_t rows;
  std::int64_t size;
  /// From one element of a row to the next. So many rows are interleaved.
  std::int64_t step;
  /// Each row is cut into parts of `part_size`, with a team for each.
  std::int64_t parts;
  std::int64_t part_size;
  /// A team has 2^member_bits threads, which are 2^spread_bits apart.
  int member_bits;
  int spread_bits;
  int resident_blocks = 0;
};

/// A thread moves `kPackWidth` elements at a time, and holds `kHeldPacks` such packs. If it holds
/// none, each pass reads the row again.
/// `kRagged` rows do not start or end with a pack, so a team takes every pack that its row has
/// a part in.
template <class T, int kPackWidth, int kHeldPacks, bool kRagged>
class RowReducer {
 public:
  static constexpr int kWidth = kPackWidth;
  static constexpr bool kHolds = kHeldPacks > 0;

  using Real = ComputeType<T>;
  using Values = Pack<Real, kWidth>;
  /// A pack as it was loaded. Unpacking it would wait for the load.
  using Raw = Word<sizeof(T) * kWidth>;
  /// A thread's share of a sum. That of a long row has many terms.
  using Total = std::conditional_t<kHolds, Real, double>;

  __device__ explicit RowReducer(const RowLayout& layout) : layout_(layout) {
    const int team_bits = layout.member_bits + layout.spread_bits;
    const std::int64_t thread = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    row_ = (thread >> team_bits << layout.spread_bits) +
           (threadIdx.x & ((1 << layout.spread_bits) - 1));
    first_ = (threadIdx.x >> layout.spread_bits & ((1 << layout.member_bits) - 1)) * kWidth;
    // A thread past the last row still takes part in Combine.
    const bool has_row = row_ < layout.rows * layout.parts;
    std::int64_t begin = 0;
    if (layout.parts > 1) {
      begin = row_ / layout.rows * layout.part_size;
      row_ %= layout.rows;
    }
    size_ = has_row ? static_cast<Index>(min(layout.part_size, layout.size - begin)) : -1;
    start_ = step() == 1 ? row_ * layout.size + begin
                         : (row_ / step() * layout.size + begin) * step() + row_ % step();
    if (kRagged && has_row) first_ -= start_ % kWidth;
  }

  __device__ std::int64_t row() const { return row_; }
  __device__ bool has_row() const { return size_ >= 0; }
  /// True for one thread of each team.
  __device__ bool leads() const { return first_ <= 0 && size_ >= 0; }
  /// Whether an element of one of this thread's packs is in its row.
  __device__ bool Owns(std::int64_t column) const {
    using Unsigned = std::make_unsigned_t<Index>;
    return !kRagged || static_cast<Unsigned>(column) < static_cast<Unsigned>(size_);
  }
  __device__ std::int64_t OffsetOf(std::int64_t column) const { return start_ + column * step(); }

  /// Another tensor's elements may be narrower than T.
  template <class Element>
  __device__ static auto Fetch(const Element* from) {
    return LoadPack<Word<sizeof(Element) * kWidth>>(from);
  }
  template <class Element = T>
  __device__ static Values Decode(const Word<sizeof(Element) * kWidth>& raw) {
    return Widen(BitCast<Pack<Element, kWidth>>(raw));
  }

  /// A pack of another tensor, which is not held. The elements of other rows read as 0.
  template <class Element>
  __device__ Values Load(const Element* other, std::int64_t column) const {
    return Masked(column, Decode<Element>(FetchWithin(other, column)), 0);
  }

  /// A pack of a tensor that has an element for each column, of T if it `is_narrow`, or else Real.
  __device__ static Values LoadColumns(const void* data, std::int64_t column, bool is_narrow) {
    if (kIsHalf<T> && is_narrow) return Decode(Fetch(static_cast<const T*>(data) + column));
    return LoadPack<Values>(static_cast<const Real*>(data) + column);
  }

  /// Returns a function that makes a pass over this thread's part of the row: it calls its argument
  /// with each pack's column and `decode(column, fetch(column))`. Held values keep what a pass
  /// makes of them.
  template <class FetchAt, class DecodeAt>
  __device__ __forceinline__ auto Read(const FetchAt& fetch, const DecodeAt& decode) {
    if constexpr (kHolds) {
      decltype(fetch(0)) raw[kHeldPacks] = {};
      ForEachHeld([&](int pack, int column) { raw[pack] = fetch(column); });
      ForEachHeld([&](int pack, int column) { held_[pack] = decode(column, raw[pack]); });
      return [this](const auto& visit) {
        ForEachHeld([&](int pack, int column) { visit(column, held_[pack]); });
      };
    } else {
      return [=, this](const auto& visit) {
#pragma unroll 4
        for (Index column = first_; column < size_; column += kWidth << layout_.member_bits) {
          Values values = decode(column, fetch(column));
          visit(column, values);
        }
      };
    }
  }

  /// The same, for the elements of one tensor. Those of other rows read as `filler`. An op that
  /// takes short rows names the tensor that it will Load from too.
  __device__ __forceinline__ auto ReadTensor(const T* x, Real filler,
                                             const T* /*other*/ = nullptr) {
    return Read([this, x](Index column) { return FetchWithin(x, column); },
                [this, filler](Index column, const Raw& raw) {
                  return Masked(column, Decode(raw), filler);
                });
  }

  __device__ __forceinline__ void Write(T* out, std::int64_t column, const Values& values) const {
    const Pack<T, kWidth> elements = Narrow<T>(values);
    T* to = out + OffsetOf(column);
    if (IsWhole(column)) return StorePack(to, elements);
    ForEachOwn(column, [&](int i) { to[i] = elements[i]; });
  }

  /// Starts a later block's rows on their way to L2, and in the first wave this thread's own.
  template <class Element>
  __device__ __forceinline__ void Prefetch(const Element* x) const {
    if (blockIdx.x < layout_.resident_blocks)
      ForEachHeld([&](int, int column) { PrefetchToL2(x + OffsetOf(column)); });
    if (layout_.parts == 1 && step() == 1)
      PrefetchAhead(x, layout_.rows * layout_.size * sizeof(Element));
  }

  /// Gives every member the members' values, joined. The whole block must call it.
  template <class Value, class Join>
  __device__ __forceinline__ Value Combine(Value value, const Join& join) const {
    const int spread = 1 << layout_.spread_bits;
    const int span = spread << layout_.member_bits;
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      if (distance >= spread && distance < span)
        value = join(value, __shfl_xor_sync(~0U, value, distance));
    }
    if (span <= kWarpSize) return value;
    __shared__ Value values[kMaxTeamThreads];
    __syncthreads();
    values[threadIdx.x] = value;
    __syncthreads();
    const int lane = threadIdx.x % kWarpSize;
    value = values[lane];
    for (int other = lane + kWarpSize; other < span; other += kWarpSize)
      value = join(value, values[other]);
    return value;
  }

  __device__ __forceinline__ Real Sum(Total share) const {
    return Combine(static_cast<Real>(share), [](Real a, Real b) { return a + b; });
  }

 private:
  using Index = std::conditional_t<kHolds, int, std::int64_t>;

  __device__ std::int64_t step() const { return kWidth > 1 ? 1 : layout_.step; }

  __device__ bool IsWhole(Index column) const {
    return !kRagged || (column >= 0 && column + kWidth <= size_);
  }

  // The last row's last pack may end past the tensor.
  template <class Element>
  __device__ __forceinline__ Word<sizeof(Element) * kWidth> FetchWithin(const Element* tensor,
                                                                        Index column) const {
    const std::int64_t offset = OffsetOf(column);
    if (!kRagged || offset + kWidth <= layout_.rows * layout_.size) return Fetch(tensor + offset);
    Pack<Element, kWidth> last = {};
    ForEachOwn(column, [&](int i) { last[i] = tensor[offset + i]; });
    return BitCast<decltype(Fetch(tensor))>(last);
  }

  __device__ __forceinline__ Values Masked(Index column, Values values, Real filler) const {
    if (IsWhole(column)) return values;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = Owns(column + i) ? values[i] : filler;
    return values;
  }

  template <class Visit>
  __device__ __forceinline__ void ForEachOwn(Index column, const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (Owns(column + i)) visit(i);
    }
  }

  template <class Visit>
  __device__ __forceinline__ void ForEachHeld(const Visit& visit) const {
#pragma unroll
    for (int pack = 0; pack < kHeldPacks; ++pack) {
      const int column = first_ + (pack * kWidth << layout_.member_bits);
      if (column < size_) visit(pack, column);
    }
  }

  const RowLayout& layout_;
  std::int64_t row_;
  std::int64_t start_;
  /// Negative without a row.
  Index size_;
  int first_;
  Values held_[kHolds ? kHeldPacks : 1];
};

/// The base of an op that holds a whole row of `x`, and reads other tensors beside it.
template <class T>
struct WholeRowOp {
  static constexpr bool kTakesParts = false;
  static constexpr bool kTakesRaggedRows = false;
  static constexpr bool kTakesShortRows = false;

  template <class RowReducer>
  __device__ __forceinline__ void Prefetch(const RowReducer& reducer) const {
    reducer.Prefetch(x);
  }

  const T* x;
};

template <class Op>
struct RowParams {
  RowLayout layout;
  Op op;
};

template <class Op, class ReducerType>
__global__ void __launch_bounds__(kMaxTeamThreads)
    ForEachRow(const __grid_constant__ RowParams<Op> params) {
  ReducerType reducer(params.layout);
  params.op.Prefetch(reducer);
  AwaitPriorKernels();
  params.op(reducer);
}

template <class Op, class Row>
__global__ void __launch_bounds__(kShortRowThreads)
    ForEachShortRow(const __grid_constant__ RowParams<Op> params) {
  Row row(params.layout.rows, static_cast<int>(params.layout.size), params.layout.step);
  AwaitPriorKernels();
  params.op(row);
  row.Flush();
}

/// Runs `Op`, a function of a RowReducer that also has a Prefetch, on each row along the middle dim
/// of a view. With `Op::kTakesParts`, a long row is cut up, and otherwise it is read once for each
/// pass.
template <class T, class Op>
class RowLaunch {
 public:
  explicit RowLaunch(const AxisView& view) : scalar_(Plan<1, 16, false>(view)) {
    constexpr int kWidth = kVectorBytes / sizeof(T);
    constexpr int kHeldBytes = 128;
    constexpr int kHeldPacks = kHeldBytes / sizeof(ComputeType<T>) / kWidth;
    if constexpr (Op::kTakesShortRows) {
      if (view.size <= kMaxShortRow && (view.inner > 1 || view.size % kWidth != 0)) {
        vector_ = view.inner > 1 ? PlanShortRows<false>(view) : PlanShortRows<true>(view);
        return;
      }
    }
    if (view.inner > 1) return;
    if (view.size % kWidth == 0) {
      vector_ = Plan<kWidth, kHeldPacks, false>(view);
    } else if constexpr (Op::kTakesRaggedRows) {
      if (view.size > 2 * kWidth) vector_ = Plan<kWidth, kHeldPacks, true>(view);
    }
  }

  /// `pointers` are those that `op` moves packs through.
  void operator()(Stream stream, const Op& op, std::initializer_list<const void*> pointers) const {
    const Planned& planned = Choose(pointers);
    planned.launch(stream, {planned.layout, op});
  }
  bool CutsRows(std::initializer_list<const void*> pointers) const {
    return Choose(pointers).layout.parts > 1;
  }

 private:
  static constexpr int kVectorBytes = 16;

  struct Planned {
    RowLayout layout;
    Launch<RowParams<Op>> launch;
  };

  const Planned& Choose(std::initializer_list<const void*> pointers) const {
    return vector_ && AreAligned(pointers, kVectorBytes) ? *vector_ : scalar_;
  }

  template <bool kIsStaged>
  static Planned PlanShortRows(const AxisView& view) {
    const RowLayout layout{view.outer * view.inner, view.size, view.inner};
    return {layout,
            {ForEachShortRow<Op, ShortRow<T, kIsStaged>>,
             Grid(CeilDiv(layout.rows, kShortRowThreads)), kShortRowThreads,
             kIsStaged ? static_cast<int>(2 * kShortRowThreads * view.size * sizeof(T)) : 0}};
  }

  template <int kWidth, int kHeldPacks, bool kRagged>
  static Planned Plan(const AxisView& view) {
    constexpr int kUsualThreads = 128;
    constexpr int kSectorBytes = 32;
    const std::int64_t rows = view.outer * view.inner;
    // Neighbouring threads read neighbouring elements, be they of one row or of several.
    const std::int64_t spread =
        std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(view.inner, kWarpSize));
    const std::int64_t lead = kRagged ? kWidth - 1 : 0;
    const std::int64_t packs = CeilDiv(lead + view.size, kWidth);
    const std::int64_t to_fill_sectors =
        std::min<std::int64_t>(packs, 2 * kSectorBytes / (spread * kWidth * sizeof(T)));
    const std::int64_t members = std::min<std::int64_t>(
        std::bit_ceil<std::uint64_t>(std::max(CeilDiv(packs, kHeldPacks), to_fill_sectors)),
        kMaxTeamThreads / spread);
    const std::int64_t part_size =
        Op::kTakesParts ? std::min(view.size, members * kHeldPacks * kWidth - lead) : view.size;
    RowLayout layout{rows,
                     view.size,
                     view.inner,
                     Op::kTakesParts ? CeilDiv(view.size, part_size) : 1,
                     part_size,
                     std::countr_zero<std::uint64_t>(members),
                     std::countr_zero<std::uint64_t>(spread)};
    KernelFunction<RowParams<Op>> function =
        ForEachRow<Op, RowReducer<T, kWidth, kHeldPacks, kRagged>>;
    if constexpr (!Op::kTakesParts) {
      if (packs > members * kHeldPacks)
        function = ForEachRow<Op, RowReducer<T, kWidth, 0, kRagged>>;
    }
    const auto threads =
        static_cast<int>(members * spread > kWarpSize ? members * spread : kUsualThreads);
    layout.resident_blocks = ResidentBlocks(reinterpret_cast<const void*>(function), threads, 0) *
                             CurrentDeviceLimits().processors;
    return {layout, {function, Grid(CeilDiv(rows * layout.parts, threads / members)), threads}};
  }

  Planned scalar_;
  std::optional<Planned> vector_;
};

/// Registers `KernelFor<float, Half>`, for the 16-bit dtype that `half_of` finds in a Problem.
template <template <class, class> class KernelFor>
void AddMixedRowReducerCandidate(Registry& registry, const char* op,
                                 DType (*half_of)(const Problem&)) {
  const auto prepare = [half_of](const Problem& problem, Context& /*context*/) {
    return half_of(problem) == DType::kFloat16
               ? Offer::Accept(std::make_shared<KernelFor<float, Float16>>(problem))
               : Offer::Accept(std::make_shared<KernelFor<float, BFloat16>>(problem));
  };
  registry.AddCandidate({op, Backend::kGpu, DType::kFloat32}, {"rows", prepare, /*priority=*/1});
}

/// Registers `KernelFor<T>`, which is made from a Problem, for each float dtype.
template <template <class...> class KernelFor>
void AddRowReducerCandidate(Registry& registry, List<std::string_view> ops,
                            const std::vector<std::string>& narrow_inputs = {}) {
  AddCandidates(
      registry, Backend::kGpu, "rows", ops, kFloatDTypes,
      [](const Problem& problem, Context& /*context*/) {
        return WithFloatType(problem.dtype, [&]<class T>(T) -> std::shared_ptr<const Kernel> {
          return std::make_shared<KernelFor<T>>(problem);
        });
      },
      narrow_inputs);
}

}  // namespace phi::inline v1::gpu
