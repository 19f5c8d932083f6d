#include "phi/kernels/gpu/matmul/int8_direct/kernel.h"

#include "phi/kernels/gpu/arch/mma.cuh"
#include "phi/kernels/gpu/matmul/int8_epilogue.cuh"

namespace phi::inline v1::gpu::int8_direct {
namespace {

constexpr int kSquareSums = kSquareRows * kSquareColumns / kWarpSize;
/// Of a row of results on its way through shared memory.
constexpr int kResultPitch = kSquareColumns * sizeof(float) + kVecBytes;

template <int kColumns>
struct alignas(kVecBytes) Columns {
  ColumnScaling scalings[kColumns];
  /// What the zero point of a takes from every sum.
  int excesses[kColumns];
  int zeros[kColumns];
};

/// The 16 bytes that start `skew` bytes into a pair of vecs.
__device__ __forceinline__ Fragment Shifted(const Pack<Fragment, 2>& vecs, unsigned skew) {
  auto words = BitCast<Pack<std::uint32_t, 8>>(vecs);
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = (skew & 8) != 0 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = (skew & 4) != 0 ? words[i + 1] : words[i];
  Fragment shifted;
#pragma unroll
  for (int i = 0; i < 4; ++i) shifted[i] = __funnelshift_r(words[i], words[i + 1], 8 * skew);
  return shifted;
}

/// Of a tensor that ends within them.
__device__ __noinline__ Fragment LastBytes(const std::uint8_t* from, int count) {
  Pack<std::uint8_t, kVecBytes> bytes = {};
#pragma unroll
  for (int i = 0; i < kVecBytes; ++i) {
    if (i < count) bytes[i] = from[i];
  }
  return BitCast<Fragment>(bytes);
}

template <int kDown, int kAcross, Access kAccess, bool kIsWindowed>
class WarpTile {
 public:
  static constexpr int kColumns = kAcross * kSquareColumns;

  __device__ __forceinline__ explicit WarpTile(const Params& params)
      : params_(params), packing_(params.packing), item_(blockIdx.x) {
    first_square_ = params.column_tiles.Split(item_) * kAcross;
    band_ = item_;
    item_ = params.items.Split(band_);
  }

  // L2 stays coherent with earlier kernels' writes, so this need not wait for them.
  __device__ __forceinline__ void PrefetchWeights() const {
    if (band_ == 0 && threadIdx.x == kWarpSize)
      PrefetchRunToL2(weights(), squares() * packing_.steps * kStepBytes);
  }

  __device__ __forceinline__ void Compute(Columns<kColumns>& columns, std::byte* buffers) {
    const Contraction& problem = params_.problem;
    const SignedBytes a(problem.a_format, params_.data.a_zero_point);
    const bool has_column = threadIdx.x < kColumns;
    const int column = min(first_square_ * kSquareColumns + threadIdx.x, columns_of_item() - 1);
    ColumnScaling scaling = {};
    if (has_column) scaling = ColumnScaling::Of(problem, params_.data, ChannelOf(column));
    const ResultWriter writer(problem, params_.data);
    // With zero points in the weights, a pass over the ones first takes each row's sum.
    const bool sums_rows =
        problem.has_shifted_factors() &&
        __syncthreads_or(has_column && ShareZeroPoint(column, a.zero, columns)) != 0;
    std::byte* const buffer = buffers + warp_ * params_.warp_bytes;
    const int tiles = blockDim.x / kWarpSize >> params_.slices_log2;
#pragma unroll 1
    for (int turn = 0; turn < params_.turns; ++turn) {
      first_row_ = ((band_ * params_.turns + turn) * tiles + (warp_ >> params_.slices_log2)) *
                   kDown * kSquareRows;
      if (turn > 0 && first_row_ >= params_.rows) return;
      PlaceRows();
      sums_ = {};
#pragma unroll 1
      for (bool takes_ones = sums_rows;; takes_ones = false) {
        Multiply(a, weights() + (takes_ones ? packing_.ones_offset() : 0));
        if (!takes_ones) break;
        Update(columns.zeros, [](unsigned sum, unsigned zero) { return -zero * sum; });
      }
      if (turn == 0) {
        if (has_column) columns.scalings[threadIdx.x] = scaling;
        if (!JoinSlices(buffer)) return;
      }
      if (problem.has_shifted_factors())
        Update(columns.excesses, [](unsigned sum, unsigned excess) { return sum - excess; });
      Store(writer, columns.scalings, buffer);
    }
  }

 private:
  /// This thread's, which are 8 apart.
  static constexpr int kRows = 2 * kDown;
  static constexpr int kSums = kDown * kAcross * kSquareSums;

  struct Row {
    /// Of the window's first tap, which may lie in the padding.
    int a;
    int left;
    int top;
  };

  /// One of each row.
  struct Pieces {
    int offsets[kRows];
    /// All ones if it lies in the image.
    std::uint32_t masks[kRows];
  };

  __device__ static int lane() { return threadIdx.x % kWarpSize; }
  __device__ int slice() const { return kAcross > 1 ? 0 : warp_ & (1 << params_.slices_log2) - 1; }
  __device__ int columns_of_item() const { return packing_.ColumnsOf(item_); }
  __device__ int squares() const { return min(kAcross, packing_.squares - first_square_); }
  __device__ const std::byte* weights() const {
    return static_cast<const std::byte*>(params_.data.b) +
           std::int64_t{item_ * packing_.squares + first_square_} * packing_.steps * kStepBytes;
  }
  /// Of a sum, among this thread's eight in a square.
  __device__ static constexpr int OwnColumnOf(int sum) {
    return sum % kSquareSums / 4 * 2 + sum % 2;
  }

  // Each lane works out one row's place, and lends it to those that hold the row. A row past the
  // last repeats it, and is not stored.
  __device__ __forceinline__ void PlaceRows() {
    int image = min(first_row_ + lane(), params_.rows - 1);
    const int x = params_.width.Split(image);
    const int y = params_.height.Split(image);
    const auto offset_in = [&](int Params::Steps::*operand) {
      const auto& steps = params_.row_steps;
      return item_ * params_.item_step.*operand + x * steps[0].*operand + y * steps[1].*operand +
             image * steps[2].*operand;
    };
    own_offset_ = offset_in(&Params::Steps::c);
    if (params_.data.row_scale != nullptr)
      own_scale_ = params_.data.row_scale[offset_in(&Params::Steps::row_scale)];
    const auto& [across, down] = params_.axes;
    const Row own = {params_.origin + offset_in(&Params::Steps::a),
                     x * across.stride - across.padding, y * down.stride - down.padding};
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const auto lent = [&](int value) { return __shfl_sync(~0U, value, 8 * i + lane() / 4); };
      rows_[i] = {lent(own.a), kIsWindowed ? lent(own.left) : 0, kIsWindowed ? lent(own.top) : 0};
    }
  }

  __device__ int ChannelOf(int column) const { return item_ * params_.item_channels + column; }

  // Returns whether the column's zero point counts. Unsigned, since only the corrected sum has to
  // fit.
  __device__ __forceinline__ bool ShareZeroPoint(int column, int a_zero,
                                                 Columns<kColumns>& columns) const {
    const Contraction& problem = params_.problem;
    const int zero =
        SignedBytes(problem.b_format, params_.data.b_zero_point, ChannelOf(column)).zero;
    const auto* const sums = reinterpret_cast<const unsigned*>(
        static_cast<const std::byte*>(params_.data.b) + packing_.weight_bytes());
    columns.zeros[threadIdx.x] = zero;
    columns.excesses[threadIdx.x] =
        a_zero * (sums[item_ * packing_.squares * kSquareColumns + column] -
                  zero * static_cast<unsigned>(problem.terms.size()));
    return zero != 0;
  }

  template <class Join>
  __device__ __forceinline__ void Update(const int* of_columns, const Join& join) {
#pragma unroll
    for (int i = 0; i < kSums; ++i)
      sums_[i] = join(
          sums_[i],
          of_columns[i / kSquareSums / kDown * kSquareColumns + lane() % 4 * 8 + OwnColumnOf(i)]);
  }

  // Where a piece has no term, its weight is 0, so any bytes will do. In the padding it is loaded
  // from the tensor's start and then masked, which takes far fewer instructions than a branch.
  __device__ __forceinline__ Pieces Locate(int index) const {
    index = min(index, packing_.pieces - 1);
    const auto& [across, down] = params_.axes;
    const Packing::Piece piece =
        kIsWindowed ? packing_.PieceAt(index) : Packing::Piece{index * PieceTermsOf(kAccess)};
    const int offset = piece.channel + piece.tap_x * across.tap_step + piece.tap_y * down.tap_step;
    Pieces pieces;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const bool is_inside =
          !kIsWindowed ||
          (static_cast<unsigned>(rows_[i].left + piece.tap_x * across.dilation) < across.size) &
              (static_cast<unsigned>(rows_[i].top + piece.tap_y * down.dilation) < down.size);
      pieces.offsets[i] = is_inside ? rows_[i].a + offset : 0;
      pieces.masks[i] = is_inside ? ~0U : 0;
    }
    return pieces;
  }

  // As int8.
  __device__ __forceinline__ Pack<Fragment, kRows> Fetch(int step,
                                                         const SignedBytes& format) const {
    const auto* const a = static_cast<const std::uint8_t*>(params_.data.a);
    const auto finished = [&](std::uint32_t word, std::uint32_t mask) {
      return word & mask ^ (format.padding() & ~mask ^ format.flip);
    };
    Pack<Fragment, kRows> terms = {};
    if constexpr (kAccess == Access::kBytes) {
      // Channels past the last repeat it.
      const int last = packing_.channels - 1;
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        if (word > 0 && (step * 4 + word) * 4 >= packing_.pieces) break;
        const Pieces pieces = Locate((step * 4 + word) * 4 + lane() % 4);
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          std::uint32_t bytes[4] = {};
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            if (i < 3 || last == 3)
              bytes[i] = (a + min(i, last) * params_.channel_step)[pieces.offsets[row]];
          }
          terms[row][word] = finished(__byte_perm(__byte_perm(bytes[0], bytes[1], 0x40),
                                                  __byte_perm(bytes[2], bytes[3], 0x40), 0x5410),
                                      pieces.masks[row]);
        }
      }
    } else {
      const Pieces pieces = Locate(step * 4 + lane() % 4);
      if constexpr (kAccess == Access::kShifted) {
        terms = FetchShifted(a, pieces);
      } else {
#pragma unroll
        for (int row = 0; row < kRows; ++row)
          terms[row] = LoadPack<Fragment>(a + pieces.offsets[row]);
      }
#pragma unroll
      for (int i = 0; i < 4 * kRows; ++i)
        terms[i / 4][i % 4] = finished(terms[i / 4][i % 4], pieces.masks[i / 4]);
    }
    return terms;
  }

  __device__ __forceinline__ Pack<Fragment, kRows> FetchShifted(const std::uint8_t* a,
                                                                const Pieces& pieces) const {
    Pack<Fragment, kRows> terms;
    const int furthest = *std::max_element(pieces.offsets, pieces.offsets + kRows);
    if (furthest + 2 * kVecBytes > params_.end) {
#pragma unroll
      for (int row = 0; row < kRows; ++row)
        terms[row] = LastBytes(a + pieces.offsets[row], params_.end - pieces.offsets[row]);
      return terms;
    }
    Pack<Fragment, 2> vecs[kRows];
    const auto skew_of = [&](int row) -> unsigned {
      return reinterpret_cast<std::uintptr_t>(a + pieces.offsets[row]) % kVecBytes;
    };
#pragma unroll
    for (int row = 0; row < kRows; ++row)
      vecs[row] = LoadPack<Pack<Fragment, 2>>(a + pieces.offsets[row] - skew_of(row));
#pragma unroll
    for (int row = 0; row < kRows; ++row) terms[row] = Shifted(vecs[row], skew_of(row));
    return terms;
  }

  __device__ __forceinline__ void Multiply(const SignedBytes& a, const std::byte* weights) {
    // The smallest tile is for layers that wait on memory, so it has more steps in flight.
    constexpr int kBatch = kSums == kSquareSums && kAccess == Access::kAligned ? 2 : 1;
    const int slices = kAcross > 1 ? 1 : 1 << params_.slices_log2;
    weights += lane() * kVecBytes;
    const int second_square = (squares() - 1) * packing_.steps * kStepBytes;
#pragma unroll 1
    for (int first = slice(); first < packing_.steps; first += kBatch * slices) {
      Pack<Fragment, kRows> rows[kBatch];
      Fragment columns[kBatch][4];
      const auto load_columns = [&](int i, int square) {
        const std::byte* from =
            weights + (first + i * slices) * kStepBytes + square * second_square;
#pragma unroll
        for (int fragment = 0; fragment < 4; ++fragment)
          columns[i][fragment] = LoadPack<Fragment>(from + fragment * kWarpSize * kVecBytes);
      };
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (i > 0 && first + i * slices >= packing_.steps) break;
        load_columns(i, 0);
        rows[i] = Fetch(first + i * slices, a);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (i > 0 && first + i * slices >= packing_.steps) break;
#pragma unroll
        for (int square = 0; square < kAcross; ++square) {
          if (square > 0) load_columns(i, square);
          MultiplySquares(rows[i], columns[i], square);
        }
      }
    }
  }

  __device__ __forceinline__ void MultiplySquares(const Pack<Fragment, kRows>& rows,
                                                  const Fragment (&columns)[4], int across) {
#pragma unroll
    for (int word = 0; word < 4; word += 2) {
#pragma unroll
      for (int down = 0; down < kDown; ++down) {
        const Fragment &upper = rows[2 * down], &lower = rows[2 * down + 1];
        const Fragment terms = {{upper[word], lower[word], upper[word + 1], lower[word + 1]}};
#pragma unroll
        for (int i = 0; i < 4; ++i)
          MultiplyAdd(terms, columns[i][word], columns[i][word + 1],
                      &sums_[(across * kDown + down) * kSquareSums + 4 * i]);
      }
    }
  }

  // True for the warp that then has the tile's sums. The barrier is also that of the columns.
  __device__ __forceinline__ bool JoinSlices(std::byte* buffer) {
    using Four = Pack<std::int32_t, 4>;
    const auto place = [&](int other, int i) {
      return buffer + other * params_.warp_bytes + (i * kWarpSize + lane()) * sizeof(Four);
    };
    auto fours = BitCast<Pack<Four, kSums / 4>>(sums_);
#pragma unroll
    for (int i = 0; i < kSums / 4 && slice() > 0; ++i) StorePack(place(0, i), fours[i]);
    __syncthreads();
    if (slice() > 0) return false;
#pragma unroll 1
    for (int other = 1; kAcross == 1 && other < 1 << params_.slices_log2; ++other) {
#pragma unroll
      for (int i = 0; i < kSums / 4; ++i) {
        const auto more = LoadPack<Four>(place(other, i));
#pragma unroll
        for (int k = 0; k < 4; ++k) sums_[4 * i + k] += static_cast<unsigned>(more[k]);
      }
    }
    return true;
  }

  __device__ __forceinline__ void Store(const ResultWriter& writer, const ColumnScaling* scalings,
                                        std::byte* buffer) {
    constexpr int kOwnSums = kDown * kSquareSums;
    const float own_factor =
        params_.data.row_scale != nullptr ? own_scale_ * params_.data.inverse_unit_squared : 1;
    const int columns = columns_of_item();
#pragma unroll 1
    for (int across = 0; across < kAcross; ++across) {
      const int left = (first_square_ + across) * kSquareColumns;
      if (left >= columns) return;
      const auto own =
          LoadPack<Pack<ColumnScaling, 8>>(scalings + across * kSquareColumns + lane() % 4 * 8);
      float factors[kRows];
#pragma unroll
      for (int i = 0; i < kRows; ++i) factors[i] = __shfl_sync(~0U, own_factor, 8 * i + lane() / 4);
      Pack<std::int32_t, kOwnSums> by_row;
#pragma unroll
      for (int i = 0; i < kOwnSums; ++i)
        by_row[(i / kSquareSums * 2 + i / 2 % 2) * 8 + OwnColumnOf(i)] = sums_[i];
      writer.Write(
          by_row, [&](int i) { return own[i % 8].Apply(by_row[i], factors[i / 8]); },
          [&]<class T>(const Pack<T, kOwnSums>& results) {
            StoreSquares(BitCast<Pack<Pack<T, 8>, kRows>>(results), left, columns - left, buffer);
          });
      // The loop stays rolled, so that the kernel holds each activation once.
#pragma unroll
      for (int i = kOwnSums; i < kSums; ++i) sums_[i - kOwnSums] = sums_[i];
    }
  }

  // Results that make no vectors pass through `buffer`, so that the lanes store neighbours.
  template <class T>
  __device__ __forceinline__ void StoreSquares(const Pack<Pack<T, 8>, kRows>& eights, int left,
                                               int width, std::byte* buffer) const {
    T* const c = static_cast<T*>(params_.data.c);
    const int rows = params_.rows - first_row_;
    const int own_offset = own_offset_ + left * params_.column_step;
    const int first = lane() % 4 * 8;
    if (params_.stores_vectors) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const int row = 8 * i + lane() / 4;
        T* const to = c + (__shfl_sync(~0U, own_offset, row) + first);
        if ((row < rows) & (first < width)) StorePack(to, eights[i]);
      }
      return;
    }
    const auto place = [&](int row, int column) {
      return reinterpret_cast<T*>(buffer + row * kResultPitch) + column;
    };
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kRows; ++i) StorePack(place(8 * i + lane() / 4, first), eights[i]);
    __syncwarp();
    const bool goes_across = params_.column_step == 1;
#pragma unroll 8
    for (int i = 0; i < (goes_across ? kDown * kSquareRows : kSquareColumns); ++i) {
      const int row = goes_across ? i : lane();
      const int column = goes_across ? lane() : i;
      const int offset = __shfl_sync(~0U, own_offset, row) + column * params_.column_step;
      if ((row < min(rows, kDown * kSquareRows)) & (column < width))
        c[offset] = *place(row, column);
    }
  }

  const Params& params_;
  const Packing& packing_;
  /// The shuffle tells the compiler that the warp agrees.
  int warp_ = __shfl_sync(~0U, threadIdx.x / kWarpSize, 0);
  int item_;
  int first_square_;
  int band_;
  int first_row_;
  /// Of the row whose number is this lane's.
  int own_offset_;
  float own_scale_;
  Row rows_[kRows];
  /// [across, down].
  Pack<std::int32_t, kSums> sums_;
};

template <int kDown, int kAcross, Access kAccess, bool kIsWindowed>
__global__ void __maxnreg__(RegistersOf({kDown, kAcross}, kAccess, kIsWindowed))
    MultiplyDirectly(const __grid_constant__ Params params) {
  using Tile = WarpTile<kDown, kAcross, kAccess, kIsWindowed>;
  __shared__ Columns<Tile::kColumns> columns;
  extern __shared__ __align__(kVecBytes) std::byte buffers[];
  Tile tile(params);
  tile.PrefetchWeights();
  AwaitPriorKernels();
  tile.Compute(columns, buffers);
}

template <Access kAccess, bool kIsWindowed>
KernelFunction<Params> FunctionOf(const TileShape& tile) {
  return tile.down == 1     ? MultiplyDirectly<1, 1, kAccess, kIsWindowed>
         : tile.across == 1 ? MultiplyDirectly<2, 1, kAccess, kIsWindowed>
                            : MultiplyDirectly<2, 2, kAccess, kIsWindowed>;
}

}  // namespace

KernelFunction<Params> FunctionFor(const TileShape& tile, Access access, bool is_windowed) {
  if (access == Access::kBytes) return FunctionOf<Access::kBytes, true>(tile);
  if (access == Access::kShifted)
    return (is_windowed ? FunctionOf<Access::kShifted, true>
                        : FunctionOf<Access::kShifted, false>)(tile);
  return (is_windowed ? FunctionOf<Access::kAligned, true>
                      : FunctionOf<Access::kAligned, false>)(tile);
}

int WarpBytes(const TileShape& tile, int slices) {
  const int sums = slices > 1 ? tile.down * tile.across * kSquareRows * kSquareColumns : 0;
  return std::max<int>(sums * sizeof(std::int32_t), tile.down * kSquareRows * kResultPitch);
}

}  // namespace phi::inline v1::gpu::int8_direct
