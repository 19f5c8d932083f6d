// A chain of elementwise ops, interpreted over blocks that stay in L1.
//
// Each step is the inner loop of the op that it calls, so a chain adds no vector code, and memory
// is read and written once however long it is. From one input of bytes to bytes, it is a table, and
// the sum or product of two has a loop of its own.
#include <numeric>

#include "phi/kernels/common/elementwise/chain.h"

#include "phi/kernels/cpu/elementwise/elementwise_loop.h"
#include "phi/kernels/cpu/register.h"
#include "phi/kernels/cpu/runtime/routines.h"

namespace phi::inline v1::cpu {
namespace {

using Kind = ChainOperand::Kind;

std::optional<BytePair> AsBytePair(const IterationSpace& space,
                                   const std::vector<ChainStep>& steps) {
  const DType dtype = space.operands[kFirstResult].dtype;
  const auto calls = [&](int step, std::string_view op) {
    return kChainFunctions[steps[step].function].op == op;
  };
  const auto reads = [&](int step, int operand, Kind kind, int index) {
    return steps[step].operands[operand].kind == kind &&
           steps[step].operands[operand].index == index;
  };
  const auto is_affine = [&](int step, std::string_view op, Kind kind, int index) {
    return calls(step, op) && reads(step, 0, kind, index) &&
           steps[step].operands[1].kind == Kind::kNumber &&
           steps[step].operands[2].kind == Kind::kNumber;
  };
  const auto takes_bytes = [&](int i) {
    return space.operands[i].dtype == dtype && is_affine(i, "dequantize_affine", Kind::kInput, i);
  };
  const auto joins = [&](int first, int second) {
    return reads(2, 0, Kind::kStep, first) && reads(2, 1, Kind::kStep, second);
  };
  if (steps.size() != 4 || SizeOf(dtype) != 1 || !takes_bytes(0) || !takes_bytes(1) ||
      !(calls(2, "add") || calls(2, "multiply")) || !(joins(0, 1) || joins(1, 0)) ||
      !is_affine(3, "quantize_affine", Kind::kStep, 2))
    return std::nullopt;
  const auto affine = [&](int step) {
    return BytePair::Affine{steps[step].operands[1].number, steps[step].operands[2].number};
  };
  return BytePair{{affine(0), affine(1)}, affine(3), calls(2, "multiply")};
}

class ChainKernel final : public Kernel {
 public:
  ChainKernel(const IterationSpace& space, const std::vector<ChainStep>& steps,
              const ContextOptions& options)
      : isa_(options.max_isa),
        pair_(AsBytePair(space, steps)),
        walk_(space,
              {{kFirstResult, std::bind_front(&ChainKernel::Interpret, this), Summation::kNone}},
              nullptr, options.threads) {
    for (const ChainStep& given : steps) {
      const ChainFunction& function = kChainFunctions[given.function];
      Step& step = steps_.emplace_back();
      step.loop = RoutinesFor(isa_).float_loops({.op = function.op, .when = function.when})[0];
      step.operands = given.operands;
      for (int i = 0; i < kMaxChainArity; ++i) step.numbers[i].fill(given.operands[i].number);
    }
    if (MapsBytes(space)) Tabulate(space.operands[0].dtype, space.operands[kFirstResult].dtype);
  }
  ChainKernel(const ChainKernel&) = delete;
  ChainKernel& operator=(const ChainKernel&) = delete;

  void Run(const KernelArgs& args) const override { walk_.Run(args); }
  std::string variant() const override { return std::string(ToString(isa_)); }

 private:
  static constexpr std::int64_t kChunkBlocks = 8;
  static constexpr std::int32_t kBlockBytes = kBlock * sizeof(float);

  using Table = std::array<std::uint8_t, 256>;

  struct Step {
    alignas(64) std::array<std::array<float, kBlock>, kMaxChainArity> numbers;
    Loop loop;
    std::array<ChainOperand, kMaxChainArity> operands;
  };

  static bool MapsBytes(const IterationSpace& space) {
    const auto& operands = space.operands;
    return SizeOf(operands[0].dtype) == 1 && SizeOf(operands[kFirstResult].dtype) == 1 &&
           operands[1].kind == SpaceOperand::Kind::kUnused;
  }

  void Tabulate(DType from, DType to) {
    Table bytes;
    Table results;
    std::iota(bytes.begin(), bytes.end(), 0);
    Interpret({{{{reinterpret_cast<std::byte*>(bytes.data()), kBlock, from}}},
               {reinterpret_cast<std::byte*>(results.data()), kBlock, to},
               false},
              std::ssize(bytes) / kBlock);
    table_ = results;
  }

  void Interpret(const LoopArgs& whole, std::int64_t blocks) const {
    if (table_) return RoutinesFor(isa_).look_up_bytes(table_->data(), whole, blocks);
    if (pair_) return RoutinesFor(isa_).combine_bytes(*pair_, whole, blocks);
    alignas(64) std::array<std::array<std::byte, kChunkBlocks * kBlockBytes>, kMaxChainSteps>
        results;
    const auto result_of = [&](std::size_t step) {
      return LoopOperand{results[step].data(), kBlockBytes, DType::kFloat32};
    };
    for (std::int64_t first = 0; first < blocks; first += kChunkBlocks) {
      const auto chunk_of = [first](const LoopOperand& operand) {
        return LoopOperand{operand.data + first * operand.step, operand.step, operand.dtype};
      };
      for (std::size_t index = 0; index < steps_.size(); ++index) {
        const Step& step = steps_[index];
        LoopArgs args;
        for (int i = 0; i < kMaxChainArity && step.operands[i].kind != Kind::kNone; ++i) {
          const ChainOperand& operand = step.operands[i];
          auto* const number =
              reinterpret_cast<std::byte*>(const_cast<float*>(step.numbers[i].data()));
          args.arguments[i] =
              operand.kind == Kind::kInput  ? chunk_of(whole.arguments[operand.index])
              : operand.kind == Kind::kStep ? result_of(operand.index)
                                            : LoopOperand{number, 0, DType::kFloat32};
        }
        const bool is_last = index + 1 == steps_.size();
        args.result = is_last ? chunk_of(whole.result) : result_of(index);
        args.streaming = is_last && whole.streaming;
        step.loop(args, std::min(kChunkBlocks, blocks - first));
      }
    }
  }

  Isa isa_;
  std::optional<BytePair> pair_;
  std::vector<Step> steps_;
  std::optional<Table> table_;
  ElementwiseLoop walk_;
};

}  // namespace

void RegisterChainKernels(Registry& registry) {
  AddChainCandidates(registry, Backend::kCpu,
                     [](const IterationSpace& space, const std::vector<ChainStep>& steps,
                        Context& context) -> std::shared_ptr<const Kernel> {
                       return std::make_shared<ChainKernel>(space, steps, context.options());
                     });
}

}  // namespace phi::inline v1::cpu
