#include "phi/kernels/gpu/elementwise/chain_program.h"

namespace phi::inline v1::gpu {

// Values are numbered with the inputs first, and then the steps. Each has a slot up to its last
// use.
ChainProgram::ChainProgram(std::vector<ChainStep> calls, int input_count)
    : inputs(input_count), steps(static_cast<int>(calls.size())), slots(0), instructions() {
  using Kind = ChainOperand::Kind;
  constexpr int kNone = -1;
  const auto value_of = [&](const ChainOperand& operand) {
    return operand.kind == Kind::kInput  ? operand.index
           : operand.kind == Kind::kStep ? inputs + operand.index
                                         : kNone;
  };
  const auto accumulated = [&](int step) { return step == 0 ? 0 : inputs + step - 1; };
  std::vector<int> last_reads(inputs + steps, kNone);
  for (int step = 0; step < steps; ++step) {
    auto& operands = calls[step].operands;
    ChainInstruction& instruction = instructions[step];
    instruction.function = calls[step].function;
    instruction.is_reversed = instruction.function < ChainInstruction::kShortFunctions &&
                              kChainFunctions[instruction.function].inputs == 2 &&
                              value_of(operands[1]) == accumulated(step);
    if (instruction.is_reversed) std::swap(operands[0], operands[1]);
    for (int i = 0; i < kMaxChainArity; ++i) {
      const int value = value_of(operands[i]);
      if (value != kNone && (i > 0 || value != accumulated(step))) last_reads[value] = step;
    }
  }

  std::vector<int> slot_of(inputs + steps, ChainInstruction::kNotKept);
  std::vector<int> busy_until;
  const auto keep = [&](int value, int after_step) {
    if (last_reads[value] == kNone) return slot_of[value];
    auto slot = std::ranges::find_if(busy_until, [&](int step) { return step <= after_step; });
    if (slot == busy_until.end()) slot = busy_until.emplace(slot);
    *slot = last_reads[value];
    return slot_of[value] = static_cast<int>(slot - busy_until.begin());
  };
  for (int input = 0; input < inputs; ++input) input_slots[input] = keep(input, kNone);
  for (int step = 0; step < steps; ++step) {
    ChainInstruction& instruction = instructions[step];
    for (int i = 0; i < kMaxChainArity; ++i) {
      const int value = value_of(calls[step].operands[i]);
      instruction.numbers[i] = calls[step].operands[i].number;
      instruction.sources[i] = value == kNone ? ChainInstruction::kNumber
                               : i == 0 && value == accumulated(step)
                                   ? ChainInstruction::kAccumulator
                                   : slot_of[value];
    }
    instruction.kept = keep(inputs + step, step);
  }
  slots = static_cast<int>(busy_until.size());
}

}  // namespace phi::inline v1::gpu
