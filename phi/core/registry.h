#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "phi/core/kernel.h"
#include "phi/core/op.h"

namespace phi::inline v1 {

/// A family of kernels for one type of device. A plug-in adds one by using it in a key.
struct Backend {
  static const Backend kCpu;
  static const Backend kGpu;
  static const Backend kGpuDnn;

  /// The registry keeps its own copy.
  std::string_view name;
  DeviceType device;

  friend constexpr bool operator==(const Backend&, const Backend&) = default;
};

inline constexpr Backend Backend::kCpu = {"CPU", DeviceType::kCpu};
inline constexpr Backend Backend::kGpu = {"GPU", DeviceType::kCuda};
inline constexpr Backend Backend::kGpuDnn = {"GPUDNN", DeviceType::kCuda};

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

  /// Calls `add`. If it throws, all that it added is taken out again.
  void AddAllOrNothing(const std::function<void(Registry&)>& add);

  /// By name or alias. The definition lives as long as the registry. Throws NotFoundError.
  const OpDef& FindOp(std::string_view name) const;
  /// Sorted, without aliases.
  std::vector<std::string> OpNames() const;

  /// Those that have a candidate, in the order in which they got their first.
  std::vector<Backend> Backends() const;

  /// Every candidate of an op, in the order in which they are tried.
  std::vector<RegisteredCandidate> Candidates(std::string_view op) const;
  /// Those that a call on `device` weighs. If there are none, NotFoundError lists the op's keys.
  std::vector<RegisteredCandidate> Candidates(std::string_view op, DeviceType device,
                                              DType dtype) const;

  /// Changes whenever the registry does, so that cached choices can be made again.
  std::uint64_t revision() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace phi::inline v1
