#include "phi/kernels/gpu/elementwise/map.h"

#include "phi/core/arithmetic.h"
#include "phi/kernels/gpu/elementwise/chain_program.h"
#include "phi/kernels/gpu/elementwise/pieces.h"

namespace phi::inline v1::gpu {
namespace {

using Operand = DeviceOperand<std::uint32_t>;

constexpr std::uint32_t kSmallThreadCount = 1 << 16;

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
    for (const Piece& piece : CutIntoPieces(space, width_)) {
      Params params = extras;
      params.spacing = piece.interleaves ? kWarpSize : 1;
      params.count = 1;
      for (const SpaceDim& dim : piece.dims) params.count *= dim.size;
      int next_term = 0;
      for (const int index : used_) {
        Operand& operand = OperandOf(params, index);
        operand.dtype = operands_[index].dtype;
        operand.mode =
            operands_[index].is_tensor() ? piece.ModeOf(index, width_) : Operand::kConstant;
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
      // A misaligned pointer has cost the result its vectors.
      if (params.result.mode != part.params.result.mode) params.spacing = kWarpSize;
      if (params.spacing != 1) {
        regular = false;
        for (const int index : used_) OperandOf(params, index).Interleave();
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
