#include "phi/core/registry.h"

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

struct OpEntry {
  OpDef def;
  std::vector<RegisteredCandidate> candidates;
};

DeviceType DeviceOf(Backend backend) {
  return backend == Backend::kCpu ? DeviceType::kCpu : DeviceType::kCuda;
}

std::string DescribeKeys(const std::vector<RegisteredCandidate>& candidates) {
  std::map<Backend, std::set<DType>> keys;
  for (const RegisteredCandidate& entry : candidates) keys[entry.backend].insert(entry.dtype);
  std::vector<std::string> lines;
  lines.reserve(keys.size());
  for (const auto& [backend, dtypes] : keys)
    lines.push_back(StrCat(backend, " (", Join(dtypes), ")"));
  return lines.empty() ? "none" : Join(lines, "; ");
}

void CheckDefinition(const OpDef& op) {
  if (op.name.empty() || !op.infer_meta)
    Reject("op '", op.name, "' needs a name and an infer_meta");
  if (op.outputs.empty() || op.outputs.size() > kMaxOperands || op.inputs.size() > kMaxOperands) {
    Reject("op '", op.name, "' needs 1 to ", kMaxOperands, " outputs and at most as many inputs");
  }
  for (const OutputDef& output : op.outputs) {
    for (const std::optional<int>& input : {output.gradient_of, output.in_place_of}) {
      if (input && (*input < 0 || *input >= std::ssize(op.inputs))) {
        Reject("output '", output.name, "' of op '", op.name, "' refers to input ", *input,
               ", which does not exist");
      }
    }
  }
}

}  // namespace

std::string_view ToString(Backend backend) {
  if (backend == Backend::kCpu) return "CPU";
  return backend == Backend::kGpu ? "GPU" : "GPUDNN";
}

struct Registry::State {
  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (const auto& [name, entry] : by_name) {
      if (name == entry->def.name) names.push_back(name);
    }
    return names;
  }

  OpEntry& Find(std::string_view name) const {
    const auto found = by_name.find(name);
    if (found != by_name.end()) return *found->second;
    std::string message = StrCat("unknown op '", name, "'");
    if (!ops.empty()) message += StrCat("; did you mean '", NearestName(name, Names()), "'?");
    throw NotFoundError(message);
  }

  mutable std::shared_mutex mutex;
  std::list<OpEntry> ops;
  std::map<std::string, OpEntry*, std::less<>> by_name;
  std::atomic<std::uint64_t> version = 0;
};

Registry::Registry() : state_(std::make_unique<State>()) {}
Registry::~Registry() = default;

void Registry::AddOp(OpDef op) {
  CheckDefinition(op);
  std::vector<std::string> names = op.aliases;
  names.push_back(op.name);
  const std::unique_lock lock(state_->mutex);
  for (const std::string& name : names) {
    if (state_->by_name.contains(name))
      throw AlreadyExistsError(StrCat("op '", name, "' is already registered"));
  }
  state_->ops.push_back({std::move(op), {}});
  for (const std::string& name : names) state_->by_name.emplace(name, &state_->ops.back());
}

void Registry::AddCandidate(const KernelKey& key, Candidate candidate) {
  if (candidate.name.empty() || !candidate.prepare)
    Reject("a candidate of op '", key.op, "' needs a name and a prepare function");
  const std::unique_lock lock(state_->mutex);
  std::vector<RegisteredCandidate>& candidates = state_->Find(key.op).candidates;
  for (const RegisteredCandidate& entry : candidates) {
    if (entry.backend == key.backend && entry.dtype == key.dtype &&
        entry.candidate->name == candidate.name) {
      throw AlreadyExistsError(StrCat("(", key.op, ", ", key.backend, ", ", key.dtype,
                                      ") already has a candidate '", candidate.name, "'"));
    }
  }
  const auto place = std::ranges::find_if(candidates, [&](const RegisteredCandidate& entry) {
    return entry.candidate->priority < candidate.priority;
  });
  candidates.insert(place,
                    {key.backend, key.dtype, std::make_shared<Candidate>(std::move(candidate))});
  ++state_->version;
}

const OpDef& Registry::FindOp(std::string_view name) const {
  const std::shared_lock lock(state_->mutex);
  return state_->Find(name).def;
}

std::vector<std::string> Registry::OpNames() const {
  const std::shared_lock lock(state_->mutex);
  return state_->Names();
}

std::vector<RegisteredCandidate> Registry::Candidates(std::string_view op) const {
  const std::shared_lock lock(state_->mutex);
  return state_->Find(op).candidates;
}

std::vector<RegisteredCandidate> Registry::Candidates(std::string_view op, DeviceType device,
                                                      DType dtype) const {
  const std::shared_lock lock(state_->mutex);
  const std::vector<RegisteredCandidate>& all = state_->Find(op).candidates;
  std::vector<RegisteredCandidate> matching;
  for (const RegisteredCandidate& entry : all) {
    if (DeviceOf(entry.backend) == device && entry.dtype == dtype) matching.push_back(entry);
  }
  if (matching.empty()) {
    throw NotFoundError(StrCat("no kernel for (", op, ", ",
                               device == DeviceType::kCpu ? Backend::kCpu : Backend::kGpu, ", ",
                               dtype, "); kernels exist for: ", DescribeKeys(all)));
  }
  return matching;
}

std::uint64_t Registry::version() const { return state_->version.load(std::memory_order_relaxed); }

}  // namespace phi::inline v1
