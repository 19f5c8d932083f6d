#include <optional>

#include "phi/kernels/common/elementwise/op_list.h"
#include "phi/kernels/common/quantize/candidate.h"
#include "phi/kernels/common/quantize/functors.h"
#include "phi/kernels/cpu/copy/permute.h"
#include "phi/kernels/cpu/elementwise/elementwise_loop.h"
#include "phi/kernels/cpu/elementwise/scalar_loops.h"
#include "phi/kernels/cpu/register.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {
namespace {

// One thread adds the tasks' copies of an output together, so they have to be small.
constexpr std::int64_t kLargestPerTaskOutput = 64 << 10;

AccumulateFunction AccumulatorFor(DType dtype, Isa isa) {
  if (dtype == DType::kFloat64) return AccumulateTile<double, double>;
  if (dtype == DType::kComplex64) return AccumulateTile<Complex<float>, Complex<double>>;
  if (dtype == DType::kComplex128) return AccumulateTile<Complex<double>, Complex<double>>;
  return RoutinesFor(isa).accumulate_floats;
}

class ElementwiseKernel final : public Kernel {
 public:
  // One walk gives all the outputs, unless two gradients both have to be summed tile by tile.
  ElementwiseKernel(const IterationSpace& space, const Recipe& recipe, const Loops& loops,
                    const Problem& problem, const ContextOptions& options)
      : isa_(ComputeDType(problem.dtype) == DType::kFloat32 ? options.max_isa : Isa::kBaseline) {
    const auto add_walk = [&](const std::vector<LoopOutput>& outputs) {
      std::vector<int> results(outputs.size());
      std::ranges::transform(outputs, results.begin(), &LoopOutput::operand);
      walks_.emplace_back(space.Only(results, recipe), outputs, AccumulatorFor(problem.dtype, isa_),
                          options.threads);
    };
    std::vector<LoopOutput> together;
    std::size_t spare_bytes = problem.workspace_limit;
    for (int result = kFirstResult; result < kSpaceOperands; ++result) {
      if (!space.operands[result].is_tensor()) continue;
      LoopOutput output{result, loops[result - kFirstResult],
                        space.IsSummed(result) ? Summation::kPerTile : Summation::kNone};
      if (space.IsSummed(result) && space.SizeOf(result) <= kLargestPerTaskOutput) {
        if (const std::size_t bytes = ElementwiseLoop::PerTaskBytes(space, result, options.threads);
            bytes <= spare_bytes) {
          output.summation = Summation::kPerTask;
          spare_bytes -= bytes;
        }
      }
      if (output.summation == Summation::kPerTile &&
          std::ranges::count(together, Summation::kPerTile, &LoopOutput::summation) > 0) {
        add_walk({output});
      } else {
        together.push_back(output);
      }
    }
    add_walk(together);
  }

  void Run(const KernelArgs& args) const override {
    for (const ElementwiseLoop& walk : walks_) walk.Run(args);
  }
  std::size_t workspace_bytes() const override { return walks_.back().workspace_bytes(); }
  std::string variant() const override { return std::string(ToString(isa_)); }

 private:
  Isa isa_;
  std::vector<ElementwiseLoop> walks_;
};

// Without `loops`, those of the context's instruction set are used.
void AddOp(Registry& registry, const Recipe& recipe, DType dtype,
           const std::optional<Loops>& loops) {
  AddElementwiseCandidate(
      registry, Backend::kCpu, dtype, recipe,
      [recipe, loops](const IterationSpace& space, const Problem& problem, Context& context) {
        const ContextOptions& options = context.options();
        return std::make_shared<ElementwiseKernel>(
            space, recipe, loops ? *loops : RoutinesFor(options.max_isa).float_loops(recipe),
            problem, options);
      });
}

template <class... Functors>
void AddEntry(Registry& registry, const Entry<Functors...>& entry) {
  ForEachDType([&]<DType kDType>(DTypeTag<kDType>) {
    if constexpr (!Contains(Entry<Functors...>::kDTypes, kDType)) {
      return;
    } else if constexpr (ComputeDType(kDType) == DType::kFloat32) {
      AddOp(registry, entry.recipe, kDType, std::nullopt);
    } else {
      AddOp(registry, entry.recipe, kDType, Loops{ScalarLoop<Functors, TypeOf<kDType>>...});
    }
  });
}

Loop CastLoop(DType from, DType to, Isa isa) {
  // A copy of 16-bit floats moves their bits.
  if (from == to && IsHalf(from)) from = to = DType::kInt16;
  if (ComputeDType(from) == DType::kFloat32 && ComputeDType(to) == DType::kFloat32)
    return RoutinesFor(isa).convert_floats;
  Loop loop = nullptr;
  VisitDType(from, [&]<DType kFrom>(DTypeTag<kFrom>) {
    VisitDType(to, [&]<DType kTo>(DTypeTag<kTo>) {
      loop = ScalarLoop<ConvertTo<TypeOf<kTo>>, TypeOf<kFrom>>;
    });
  });
  return loop;
}

std::shared_ptr<const Kernel> MakeCast(const IterationSpace& space, const Problem& problem,
                                       Context& context) {
  if (auto permute = MakePermute(space, context.options().threads)) return permute;
  const Loop loop = CastLoop(space.operands[0].dtype, space.operands[kFirstResult].dtype,
                             context.options().max_isa);
  return std::make_shared<ElementwiseKernel>(space, kCastRecipe, Loops{loop}, problem,
                                             context.options());
}

template <class F, Loop Routines::*kFloatLoop>
std::shared_ptr<const Kernel> MakeQuantizing(const IterationSpace& space, const Problem& problem,
                                             Context& context) {
  const Loop loop = problem.dtype == DType::kFloat64
                        ? ScalarLoop<F, double>
                        : RoutinesFor(context.options().max_isa).*kFloatLoop;
  return std::make_shared<ElementwiseKernel>(space, kQuantizeRecipe, Loops{loop}, problem,
                                             context.options());
}

std::shared_ptr<const Kernel> MakeAffine(const char* op, const IterationSpace& space,
                                         const Problem& problem, Context& context) {
  const Loops loops = RoutinesFor(context.options().max_isa).float_loops({op});
  return std::make_shared<ElementwiseKernel>(space, kQuantizeRecipe, loops, problem,
                                             context.options());
}

}  // namespace

void RegisterElementwiseKernels(Registry& registry) {
  functors::ListElementwiseOps([&](const auto& entry) { AddEntry(registry, entry); });
  AddCastCandidates(registry, Backend::kCpu, MakeCast);
  AddQuantizeCandidates(
      registry, Backend::kCpu,
      {MakeQuantizing<functors::Quantize<false>, &Routines::quantize_ties_to_even>,
       MakeQuantizing<functors::Quantize<true>, &Routines::quantize_ties_away>,
       MakeQuantizing<functors::Dequantize, &Routines::dequantize>, MakeCast,
       std::bind_front(MakeAffine, "quantize_affine"),
       std::bind_front(MakeAffine, "dequantize_affine")});
}

}  // namespace phi::inline v1::cpu
