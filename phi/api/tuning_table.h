#pragma once

#include <filesystem>
#include <memory>

#include "phi/api/signature.h"
#include "phi/core/context.h"

namespace phi::inline v1 {

/// The kernels that timed fastest. A context that is given one looks problems up in it before it
/// selects by rules, and adds what it tunes. Safe to share between contexts and threads.
class PHI_API TuningTable {
 public:
  TuningTable();
  ~TuningTable();
  TuningTable(const TuningTable&) = delete;
  TuningTable& operator=(const TuningTable&) = delete;

  /// Adds a file's entries. If it is missing, damaged, or from another GPU, driver or cuDNN, the
  /// error says so and nothing is added.
  void Load(const std::filesystem::path& file);
  /// Replaces the file atomically.
  void Save(const std::filesystem::path& file) const;
  std::size_t size() const;

  /// Opaque outside the library.
  struct State;

 private:
  std::unique_ptr<State> state_;
};

inline constexpr int kMaxTuningRange = 4096;

/// Tunes, into the context's table, every problem on the straight line of shapes from `first` to
/// `last`: batches 1 to 32, say. Their tensors are packed, in the memory order of those of `last`.
PHI_API void TuneRange(Context& context, const Signature& first, const Signature& last);

}  // namespace phi::inline v1
