#pragma once

#include <cstdint>
#include <span>

namespace phi::testing {

/// The first byte of an input.
enum class FuzzKind : std::uint8_t { kCall, kProblemString, kTuningFile, kCount };

/// Hands the bytes to the library. Returns whether it took them; a phi::Error is a refusal. Any
/// other exception is a fault.
bool Fuzz(std::span<const std::uint8_t> bytes);

}  // namespace phi::testing
