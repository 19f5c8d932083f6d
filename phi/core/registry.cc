#include "phi/core/registry.h"

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "phi/core/op_checks.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

struct OpEntry {
  const OpDef* def;
  std::vector<RegisteredCandidate> candidates;
};

// What AddAllOrNothing puts back.
struct Tables {
  std::map<std::string, OpEntry, std::less<>> ops;
  std::map<std::string, std::string, std::less<>> aliases;
  std::vector<Backend> backends;
};

std::string DescribeKeys(const std::vector<RegisteredCandidate>& candidates) {
  std::map<std::string_view, std::set<DType>> keys;
  for (const RegisteredCandidate& entry : candidates) keys[entry.backend.name].insert(entry.dtype);
  std::vector<std::string> lines;
  lines.reserve(keys.size());
  for (const auto& [backend, dtypes] : keys)
    lines.push_back(StrCat(backend, " (", Join(dtypes), ")"));
  return lines.empty() ? "none" : Join(lines, "; ");
}

}  // namespace

struct Registry::State {
  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    names.reserve(tables.ops.size());
    for (const auto& [name, entry] : tables.ops) names.push_back(name);
    return names;
  }

  OpEntry& Find(std::string_view name) {
    if (const auto alias = tables.aliases.find(name); alias != tables.aliases.end())
      name = alias->second;
    if (const auto found = tables.ops.find(name); found != tables.ops.end()) return found->second;
    throw NotFoundError(StrCat("unknown op '", name, "'", Suggestion(name, Names())));
  }

  Backend Adopt(const Backend& backend) {
    const auto known = std::ranges::find(tables.backends, backend.name, &Backend::name);
    if (known == tables.backends.end())
      return tables.backends.emplace_back(
          Backend{backend_names.emplace_back(backend.name), backend.device});
    if (*known != backend)
      throw AlreadyExistsError(
          StrCat("backend '", backend.name, "' serves another type of device"));
    return *known;
  }

  /// Writers take this first, and keep it through AddAllOrNothing.
  std::recursive_mutex writing;
  std::shared_mutex mutex;
  Tables tables;
  // These only grow, since plans and callers point into them.
  std::list<OpDef> definitions;
  std::list<std::string> backend_names;
  std::atomic<std::uint64_t> revision = 0;
};

Registry::Registry() : state_(std::make_unique<State>()) {}
Registry::~Registry() = default;

void Registry::AddOp(OpDef op) {
  op = CheckedDefinition(std::move(op));
  std::vector<std::string> names = op.aliases;
  names.push_back(op.name);
  const std::scoped_lock writing(state_->writing);
  const std::unique_lock lock(state_->mutex);
  Tables& tables = state_->tables;
  for (const std::string& name : names) {
    if (tables.ops.contains(name) || tables.aliases.contains(name))
      throw AlreadyExistsError(StrCat("op '", name, "' is already registered"));
  }
  const OpDef& def = state_->definitions.emplace_back(std::move(op));
  tables.ops.emplace(def.name, OpEntry{&def, {}});
  for (const std::string& alias : def.aliases) tables.aliases.emplace(alias, def.name);
  ++state_->revision;
}

void Registry::AddCandidate(const KernelKey& key, Candidate candidate) {
  if (candidate.name.empty() || !candidate.prepare || key.backend.name.empty())
    Reject("a candidate of op '", key.op, "' needs a name, a backend and a prepare function");
  if (candidate.name.find_first_of(": \t\n") != std::string::npos)
    Reject("a candidate's name must have no colon or space, got '", candidate.name, "'");
  const std::scoped_lock writing(state_->writing);
  const std::unique_lock lock(state_->mutex);
  std::vector<RegisteredCandidate>& candidates = state_->Find(key.op).candidates;
  for (const RegisteredCandidate& entry : candidates) {
    if (entry.backend == key.backend && entry.dtype == key.dtype &&
        entry.candidate->name == candidate.name) {
      throw AlreadyExistsError(StrCat("(", key.op, ", ", key.backend.name, ", ", key.dtype,
                                      ") already has a candidate '", candidate.name, "'"));
    }
  }
  const auto place = std::ranges::find_if(candidates, [&](const RegisteredCandidate& entry) {
    return entry.candidate->priority < candidate.priority;
  });
  candidates.insert(place, {state_->Adopt(key.backend), key.dtype,
                            std::make_shared<Candidate>(std::move(candidate))});
  ++state_->revision;
}

void Registry::AddAllOrNothing(const std::function<void(Registry&)>& add) {
  const std::scoped_lock writing(state_->writing);
  Tables before = state_->tables;
  try {
    add(*this);
  } catch (...) {
    const std::unique_lock lock(state_->mutex);
    state_->tables = std::move(before);
    ++state_->revision;
    throw;
  }
}

const OpDef& Registry::FindOp(std::string_view name) const {
  const std::shared_lock lock(state_->mutex);
  return *state_->Find(name).def;
}

std::vector<std::string> Registry::OpNames() const {
  const std::shared_lock lock(state_->mutex);
  return state_->Names();
}

std::vector<Backend> Registry::Backends() const {
  const std::shared_lock lock(state_->mutex);
  return state_->tables.backends;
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
    if (entry.backend.device == device && entry.dtype == dtype) matching.push_back(entry);
  }
  if (matching.empty()) {
    throw NotFoundError(StrCat("no kernel for (", op, ", ",
                               (device == DeviceType::kCpu ? Backend::kCpu : Backend::kGpu).name,
                               ", ", dtype, "); kernels exist for: ", DescribeKeys(all)));
  }
  return matching;
}

std::uint64_t Registry::revision() const {
  return state_->revision.load(std::memory_order_relaxed);
}

}  // namespace phi::inline v1
