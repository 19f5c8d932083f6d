#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "phi/core/kernel.h"
#include "phi/core/op.h"

namespace phi::inline v1 {

enum class Backend : std::uint8_t { kCpu, kGpu, kGpuDnn };

/// "CPU", "GPU" or "GPUDNN".
PHI_API std::string_view ToString(Backend backend);

struct KernelKey {
  std::string op;
  Backend backend;
  DType dtype;
};

struct RegisteredCandidate {
  Backend backend;
  DType dtype;
  std::shared_ptr<const Candidate> candidate;
};

/// The ops, and the candidates of each (op, backend, dtype). Safe to share between threads.
class PHI_API Registry {
 public:
  Registry();
  ~Registry();
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  /// Throws AlreadyExistsError if its name or an alias is taken.
  void AddOp(OpDef op);
  /// Throws AlreadyExistsError if the key has a candidate of that name.
  void AddCandidate(const KernelKey& key, Candidate candidate);

  /// By name or alias. The definition lives as long as the registry. Throws NotFoundError.
  const OpDef& FindOp(std::string_view name) const;
  /// Sorted, without aliases.
  std::vector<std::string> OpNames() const;

  /// Every candidate of an op, in the order in which they are tried.
  std::vector<RegisteredCandidate> Candidates(std::string_view op) const;
  /// Those that a call on `device` weighs. If there are none, NotFoundError lists the op's keys.
  std::vector<RegisteredCandidate> Candidates(std::string_view op, DeviceType device,
                                              DType dtype) const;

  /// Changes whenever a candidate is added, so that cached choices can be made again.
  std::uint64_t version() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace phi::inline v1
