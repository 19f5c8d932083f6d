#include "phi/kernels/gpu/elementwise/chain_program.h"

namespace phi::inline v1::gpu {

ChainProgram::ChainProgram(const std::vector<ChainStep>& calls, int input_count)
    : inputs(input_count), steps(0), slots(input_count), instructions() {
  using Kind = ChainOperand::Kind;
  for (const ChainStep& step : calls) {
    const int index = steps++;
    ChainInstruction& instruction = instructions[index];
    instruction.function = static_cast<std::int8_t>(step.function);
    instruction.kept = ChainInstruction::kNotKept;
    for (int i = 0; i < kMaxChainArity; ++i) {
      const ChainOperand& operand = step.operands[i];
      std::int8_t& source = instruction.sources[i];
      if (operand.kind == Kind::kInput) {
        source = index == 0 && operand.index == 0 ? ChainInstruction::kAccumulator
                                                  : static_cast<std::int8_t>(operand.index);
      } else if (operand.kind != Kind::kStep) {
        source = ChainInstruction::kNumber;
        instruction.numbers[i] = operand.number;
      } else if (operand.index == index - 1) {
        source = ChainInstruction::kAccumulator;
      } else {
        std::int8_t& kept = instructions[operand.index].kept;
        if (kept == ChainInstruction::kNotKept) kept = static_cast<std::int8_t>(slots++);
        source = kept;
      }
    }
  }
}

}  // namespace phi::inline v1::gpu
