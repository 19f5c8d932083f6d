#include "phi/kernels/gpu/elementwise/map.h"

#include <cstdlib>

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/elementwise/chain_program.h"

namespace phi::inline v1::gpu {
namespace {

using Operand = DeviceOperand<std::uint32_t>;

// Indices and offsets are 32-bit in a launch.
constexpr std::int64_t kLargestPiece = (std::int64_t{1} << 31) - (1 << 16);

constexpr std::uint32_t kSmallThreadCount = 1 << 16;

// A box within the iteration space.
struct Piece {
  std::vector<SpaceDim> dims;
  std::array<std::int64_t, kSpaceOperands> offsets = {};

  Piece Slice(int dim, std::int64_t begin, std::int64_t end) const {
    Piece slice = *this;
    slice.dims[dim].size = end - begin;
    for (int operand = 0; operand < kSpaceOperands; ++operand)
      slice.offsets[operand] += begin * dims[dim].strides[operand];
    return slice;
  }
};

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

void AddWithinLimits(const Piece& piece, std::vector<Piece>& pieces) {
  if (std::ranges::count(piece.dims, 0, &SpaceDim::size) > 0) return;
  const int dim = OversizeDim(piece);
  if (dim < 0) return pieces.push_back(piece);
  const std::int64_t size = piece.dims[dim].size;
  const std::int64_t middle = size >= 128 ? size / 128 * 64 : size / 2;  // Keeps vectors aligned.
  AddWithinLimits(piece.Slice(dim, 0, middle), pieces);
  AddWithinLimits(piece.Slice(dim, middle, size), pieces);
}

// Reorders the indices so that a warp covers a few vectors of several rows. Then a transposed
// operand is read in whole sectors too, with no trip through shared memory.
std::vector<Piece> CutIntoPieces(const IterationSpace& space, int width) {
  std::vector<Piece> pieces;
  const Piece whole{space.dims};
  const int across = space.TransposedDim();
  const std::int64_t tile_cols = std::int64_t{4} * width;
  if (across == 0 || whole.dims[0].size <= 2 * tile_cols) {
    AddWithinLimits(whole, pieces);
    return pieces;
  }
  const std::int64_t cols = whole.dims[0].size;
  const std::int64_t rows = whole.dims[across].size;
  const std::int64_t tile_rows = rows <= 256 ? rows : 64;
  const std::int64_t tiled_cols = cols / tile_cols * tile_cols;
  const std::int64_t tiled_rows = rows / tile_rows * tile_rows;

  Piece tiled = whole;
  for (const auto& [dim, extent] : {std::pair(0, tile_cols), std::pair(across, tile_rows)}) {
    tiled.dims[dim].size /= extent;
    for (std::int64_t& stride : tiled.dims[dim].strides) stride *= extent;
  }
  tiled.dims.insert(tiled.dims.begin(),
                    {{tile_cols, whole.dims[0].strides}, {tile_rows, whole.dims[across].strides}});
  AddWithinLimits(tiled, pieces);
  AddWithinLimits(whole.Slice(0, tiled_cols, cols), pieces);
  AddWithinLimits(whole.Slice(0, 0, tiled_cols).Slice(across, tiled_rows, rows), pieces);
  return pieces;
}

Operand::Mode ModeOf(const std::vector<SpaceDim>& dims, int operand, int width) {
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

// Returns whether the regular kernel can serve, given aligned pointers.
template <class Params>
bool FillRegularTerms(Params& params, int width) {
  for (std::size_t i = 0; i < std::size(params.arguments); ++i) {
    const Operand& operand = params.arguments[i];
    if (operand.end_term - operand.first_term > kRegularTerms) return false;
    std::copy(params.terms + operand.first_term, params.terms + operand.end_term,
              params.regular_terms[i]);
  }
  return params.count % width == 0 && params.result.stride == 1 &&
         params.result.first_term == params.result.end_term;
}

template <class Params>
class MapKernel final : public Kernel {
 public:
  MapKernel(const IterationSpace& space, MapFunction<Params> function, const Params& extras)
      : operands_(space.operands), width_(function.width) {
    for (int operand = 0; operand < kSpaceOperands; ++operand) {
      if (operands_[operand].kind != SpaceOperand::Kind::kUnused) used_.push_back(operand);
    }
    for (Piece& piece : CutIntoPieces(space, width_)) {
      std::erase_if(piece.dims, [](const SpaceDim& dim) { return dim.size == 1; });
      Params params = extras;
      params.count = 1;
      for (const SpaceDim& dim : piece.dims) params.count *= dim.size;
      int next_term = 0;
      for (const int index : used_) {
        Operand& operand = OperandOf(params, index);
        operand.dtype = operands_[index].dtype;
        operand.mode =
            operands_[index].is_tensor() ? ModeOf(piece.dims, index, width_) : Operand::kConstant;
        operand.SetIndexing(piece.dims, index, params.terms, next_term);
      }
      const auto launch = [&](const typename MapFunction<Params>::Form& form) {
        // Small blocks spread a small problem over more of the GPU, and long threads more evenly.
        const int threads = params.count / width_ < kSmallThreadCount || form.packs > 1
                                ? kMapThreads / 2
                                : kMapThreads;
        return Launch<Params>(form.kernel,
                              Grid(CeilDiv(params.count, threads * form.packs * width_)), threads,
                              threads * form.shared_bytes);
      };
      Part& part = parts_.emplace_back(Part{params, piece.offsets, launch(function.general)});
      if (function.regular.kernel != nullptr && FillRegularTerms(part.params, width_))
        part.regular = launch(function.regular);
    }
  }

  void Run(const KernelArgs& args) const override {
    for (const Part& part : parts_) {
      Params params = part.params;
      bool regular = part.regular.has_value();
      for (const int index : used_) {
        Operand& operand = OperandOf(params, index);
        operand.Bind(operands_[index], PointerOf(args, index), part.offsets[index], width_);
        regular &= operand.IsRegular(operand.stride);
      }
      (regular ? *part.regular : part.launch)(args.context.stream(), params);
    }
  }

 private:
  struct Part {
    Params params;
    std::array<std::int64_t, kSpaceOperands> offsets;
    Launch<Params> launch;
    std::optional<Launch<Params>> regular = {};
  };

  static Operand& OperandOf(Params& params, int index) {
    return index < kFirstResult ? params.arguments[index] : params.result;
  }

  std::array<SpaceOperand, kSpaceOperands> operands_;
  int width_;
  std::vector<int> used_;
  std::vector<Part> parts_;
};

}  // namespace

template <class Params>
std::shared_ptr<const Kernel> MakeMapKernel(const IterationSpace& space,
                                            MapFunction<Params> function, const Params& extras) {
  return std::make_shared<MapKernel<Params>>(space, function, extras);
}
template std::shared_ptr<const Kernel> MakeMapKernel(const IterationSpace&, MapFunction<MapParams>,
                                                     const MapParams&);
template std::shared_ptr<const Kernel> MakeMapKernel(const IterationSpace&,
                                                     MapFunction<ChainParams>, const ChainParams&);

}  // namespace phi::inline v1::gpu
