#include "phi/kernels/gpu/elementwise/pieces.h"

#include <bit>
#include <climits>
#include <cstdlib>

#include "phi/kernels/gpu/arch/sizes.h"

namespace phi::inline v1::gpu {
namespace {

using Operand = DeviceOperand<std::uint32_t>;

constexpr std::int64_t kLargestPiece = (std::int64_t{1} << 31) - (1 << 16);

// The dim to halve if the piece is too large for one launch, or -1.
int OversizeDim(const Piece& piece) {
  std::int64_t count = 1;
  for (const SpaceDim& dim : piece.dims) count *= dim.size;
  for (int operand = 0; operand < kSpaceOperands; ++operand) {
    const auto reach = [&](const SpaceDim& dim) {
      return (dim.size - 1) * std::abs(dim.strides[operand]);
    };
    std::int64_t span = 0;
    for (const SpaceDim& dim : piece.dims) span += reach(dim);
    if (span > kLargestPiece || (count > kLargestPiece && operand == kFirstResult)) {
      return static_cast<int>(std::ranges::max_element(piece.dims, {}, reach) - piece.dims.begin());
    }
  }
  return -1;
}

void AddWithinLimits(Piece piece, std::vector<Piece>& pieces) {
  if (std::ranges::count(piece.dims, 0, &SpaceDim::size) > 0) return;
  std::erase_if(piece.dims, [](const SpaceDim& dim) { return dim.size == 1; });
  const int dim = OversizeDim(piece);
  if (dim < 0) return pieces.push_back(std::move(piece));
  const std::int64_t size = piece.dims[dim].size;
  const std::int64_t middle = size >= 128 ? size / 128 * 64 : size / 2;  // Keeps vectors aligned.
  AddWithinLimits(piece.Slice(dim, 0, middle), pieces);
  AddWithinLimits(piece.Slice(dim, middle, size), pieces);
}

// Reorders the indices so that a warp covers a few columns of several rows. Then a transposed
// operand is read in whole sectors too, with no trip through shared memory. The tiles come first.
std::vector<Piece> CutIntoTiles(const Piece& whole, int along, int across, std::int64_t tile_cols) {
  const std::int64_t cols = whole.dims[along].size;
  const std::int64_t rows = whole.dims[across].size;
  const std::int64_t tile_rows = rows <= 256 ? rows : 64;
  const std::int64_t tiled_cols = cols / tile_cols * tile_cols;
  const std::int64_t tiled_rows = rows / tile_rows * tile_rows;
  Piece tiled = whole;
  for (const auto& [dim, extent] : {std::pair(along, tile_cols), std::pair(across, tile_rows)}) {
    tiled.dims[dim].size /= extent;
    for (std::int64_t& stride : tiled.dims[dim].strides) stride *= extent;
  }
  tiled.dims.insert(tiled.dims.begin() + along, {{tile_cols, whole.dims[along].strides},
                                                 {tile_rows, whole.dims[across].strides}});
  std::vector<Piece> pieces;
  AddWithinLimits(tiled, pieces);
  AddWithinLimits(whole.Slice(along, tiled_cols, cols), pieces);
  AddWithinLimits(whole.Slice(along, 0, tiled_cols).Slice(across, tiled_rows, rows), pieces);
  return pieces;
}

// Whether a thread's consecutive elements take one access.
bool IsWhole(const Piece& piece, int operand, int width) {
  const Operand::Mode mode = piece.ModeOf(operand, width);
  return mode == Operand::kVector ||
         (mode == Operand::kStrided && piece.dims[0].strides[operand] == 0);
}

std::int64_t OffsetOf(const Piece& piece, int operand, int index) {
  std::int64_t offset = 0;
  for (const SpaceDim& dim : piece.dims) {
    offset += index % dim.size * dim.strides[operand];
    index /= static_cast<int>(dim.size);
    if (index == 0) break;
  }
  return offset;
}

// What the first warp's accesses cost. L1 serves a load one line at a time, and passes each sector
// of a store on to L2 by itself, however little of it is written.
int CyclesOfWarp(const IterationSpace& space, const Piece& piece, int width) {
  constexpr int kCyclesToIssue = 2;
  constexpr int kLineBytes = 128;
  constexpr int kSectorBytes = 32;
  int cycles = 0;
  for (int operand = 0; operand < kSpaceOperands; ++operand) {
    if (!space.operands[operand].is_tensor()) continue;
    const bool stores = operand >= kFirstResult;
    const bool is_whole = !piece.interleaves && IsWhole(piece, operand, width);
    const int granule =
        (stores ? kSectorBytes : kLineBytes) / SizeOf(space.operands[operand].dtype);
    for (int element = 0; element < (is_whole ? 1 : width); ++element) {
      std::array<std::int64_t, kWarpSize> places{};
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const int index = piece.interleaves ? element * kWarpSize + lane : lane * width + element;
        places[lane] = OffsetOf(piece, operand, index) / granule;
      }
      std::ranges::sort(places);
      const auto touched = static_cast<int>(kWarpSize - std::ranges::unique(places).size());
      cycles += kCyclesToIssue + touched * (stores && !is_whole ? 2 : 1);
    }
  }
  return cycles;
}

// Gives the cycles of the way that it chose.
int ChooseInterleaving(const IterationSpace& space, Piece& piece, int width) {
  const int consecutive = CyclesOfWarp(space, piece, width);
  piece.interleaves = true;
  const int interleaved = CyclesOfWarp(space, piece, width);
  // Giving up a result's vectors also costs an index for each element, which the cycles leave out.
  piece.interleaves = interleaved * (IsWhole(piece, kFirstResult, width) ? 2 : 1) < consecutive;
  return piece.interleaves ? interleaved : consecutive;
}

}  // namespace

Piece Piece::Slice(int dim, std::int64_t begin, std::int64_t end) const {
  Piece slice = *this;
  slice.dims[dim].size = end - begin;
  for (int operand = 0; operand < kSpaceOperands; ++operand)
    slice.offsets[operand] += begin * dims[dim].strides[operand];
  return slice;
}

Operand::Mode Piece::ModeOf(int operand, int width) const {
  bool contiguous = dims.empty() || dims[0].strides[operand] == 1;
  std::int64_t inside = 1;
  for (std::size_t k = 1; k < dims.size(); ++k) {
    inside *= dims[k - 1].size;
    const std::int64_t jump =
        dims[k].strides[operand] - dims[k - 1].size * dims[k - 1].strides[operand];
    if (jump != 0 && inside % width != 0) return Operand::kScattered;
    contiguous &= jump % width == 0;
  }
  return contiguous ? Operand::kVector : Operand::kStrided;
}

std::vector<Piece> CutIntoPieces(const IterationSpace& space, int width) {
  const Piece whole{space.dims};
  std::vector<Piece> untiled;
  AddWithinLimits(whole, untiled);
  bool is_regular = true;
  for (int operand = 0; operand < kSpaceOperands; ++operand)
    is_regular &= IsWhole(whole, operand, width);
  if (is_regular || untiled.empty()) return untiled;

  std::vector<std::vector<Piece>> ways = {untiled};
  // The columns are the first dim that makes a row long. A warp covers several short rows as it is.
  const int across = space.TransposedDim();
  std::int64_t inside = 1;
  int along = 0;
  while (along < across && inside * whole.dims[along].size <= std::int64_t{8} * width)
    inside *= whole.dims[along++].size;
  if (along < across && inside <= width) {
    const auto cut = [&](std::int64_t size) {
      ways.push_back(
          CutIntoTiles(whole, along, across, std::bit_floor<std::uint64_t>(size / inside)));
    };
    cut(std::int64_t{4} * width);
    // Lanes that take turns each read a line of their own, so fewer columns suit them.
    if (!IsWhole(ways.back().front(), kFirstResult, width)) cut(std::int64_t{2} * width);
  }
  // Tiles must gain enough to make up for shorter runs in DRAM.
  constexpr double kLeastGain = 1.25;
  double least = INT_MAX;
  std::vector<Piece> best;
  for (std::vector<Piece>& pieces : ways) {
    const int cycles = ChooseInterleaving(space, pieces.front(), width);
    if (cycles * kLeastGain > least) continue;
    least = cycles;
    best = std::move(pieces);
  }
  for (Piece& piece : std::span(best).subspan(1)) ChooseInterleaving(space, piece, width);
  return best;
}

}  // namespace phi::inline v1::gpu
