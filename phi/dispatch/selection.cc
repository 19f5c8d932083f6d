#include "phi/dispatch/selection.h"

#include "phi/api/global_registry.h"
#include "phi/core/cuda/cuda.h"
#include "phi/core/text.h"
#include "phi/dispatch/tuning/table_state.h"

namespace phi::inline v1 {
namespace {

// In the order in which they are tried.
std::vector<RegisteredCandidate> CandidatesOf(const Problem& problem, const Context& context) {
  std::vector<RegisteredCandidate> candidates =
      GlobalRegistry().Candidates(problem.op->name, problem.device.type, problem.dtype);
  std::map<const Candidate*, int> priorities;
  for (const RegisteredCandidate& entry : candidates) {
    const Candidate& candidate = *entry.candidate;
    priorities[&candidate] = candidate.priority_for
                                 ? candidate.priority_for(problem, context.options())
                                 : candidate.priority;
  }
  std::ranges::stable_sort(candidates, std::greater(), [&](const RegisteredCandidate& entry) {
    return priorities[entry.candidate.get()];
  });
  return candidates;
}

// The candidate's offer, less what passes the workspace limit or is not `wanted`: "candidate" or
// "candidate:variant", or empty for any.
Offer Ask(const Candidate& candidate, Problem problem, Context& context,
          const std::string& wanted) {
  const std::size_t colon = wanted.find(':');
  if (!wanted.empty() && wanted.substr(0, colon) != candidate.name)
    return Offer::Decline(StrCat("the context forces '", wanted, "'"));
  problem.tuning |= colon != std::string::npos;
  const cuda::DeviceGuard guard(problem.device);
  Offer offer = candidate.prepare(problem, context);
  if (offer.kernels.empty()) return offer;
  if (std::ranges::count(offer.kernels, nullptr) > 0)
    Reject("candidate '", candidate.name, "' offered a null kernel");
  if (colon != std::string::npos)
    std::erase_if(offer.kernels, [&](const auto& kernel) {
      return kernel->variant() != wanted.substr(colon + 1);
    });
  if (offer.kernels.empty())
    return Offer::Decline(
        StrCat("it has no variant '", wanted.substr(colon + 1), "' for this problem"));
  const std::size_t needed = offer.kernels.front()->workspace_bytes();
  std::erase_if(offer.kernels, [&](const auto& kernel) {
    return kernel->workspace_bytes() > problem.workspace_limit;
  });
  if (offer.kernels.empty())
    offer.reason = StrCat("needs ", needed, " bytes of workspace, and ", problem.workspace_limit,
                          " are allowed");
  return offer;
}

Offer Ask(const Candidate& candidate, const Step& step, Context& context) {
  return Ask(candidate, step.problem, context,
             step.is_cast ? std::string() : context.options().force_kernel);
}

// An entry whose kernel no longer serves is passed over.
std::optional<Choice> Recall(const Step& step, Context& context) {
  const ContextOptions& options = context.options();
  if (!options.tuning_table || !options.force_kernel.empty() || step.is_cast) return std::nullopt;
  const std::optional<std::string> name =
      TuningTable::State::Of(*options.tuning_table).Find(step.problem, options);
  if (!name) return std::nullopt;
  for (const RegisteredCandidate& entry : CandidatesOf(step.problem, context)) {
    const Offer offer = Ask(*entry.candidate, step.problem, context, *name);
    if (!offer.kernels.empty())
      return Choice{entry.candidate->name, offer.kernels.front(), /*is_tuned=*/true};
  }
  return std::nullopt;
}

std::string WantedOutputs(const Problem& problem) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
    if (problem.outputs[i].is_tensor()) names.push_back(problem.op->outputs[i].name);
  }
  return Join(names);
}

}  // namespace

Choice Select(const Step& step, Context& context) {
  if (std::optional<Choice> recalled = Recall(step, context)) return *std::move(recalled);
  std::vector<std::string> reasons;
  for (const RegisteredCandidate& entry : CandidatesOf(step.problem, context)) {
    const Offer offer = Ask(*entry.candidate, step, context);
    if (!offer.kernels.empty()) return {entry.candidate->name, offer.kernels.front()};
    reasons.push_back(StrCat(entry.candidate->name, " (", offer.reason, ")"));
  }
  throw NotFoundError(StrCat("every candidate declined: ", Join(reasons, "; ")));
}

std::vector<Choice> AllChoices(Step step, Context& context) {
  step.problem.tuning = true;
  std::vector<Choice> choices;
  for (const RegisteredCandidate& entry : CandidatesOf(step.problem, context)) {
    if (entry.candidate->last_resort && !choices.empty()) continue;
    for (const auto& kernel : Ask(*entry.candidate, step, context).kernels)
      choices.push_back({entry.candidate->name, kernel});
  }
  return choices;
}

std::vector<Verdict> Weigh(Step step, Context& context) {
  const std::optional<Choice> recalled = Recall(step, context);
  std::string winner = recalled ? recalled->candidate : "";
  step.problem.tuning = context.options().tuning;
  std::vector<Verdict> verdicts;
  for (const RegisteredCandidate& entry : CandidatesOf(step.problem, context)) {
    const Offer offer = Ask(*entry.candidate, step, context);
    Verdict verdict{entry.candidate->name,  entry.backend, WantedOutputs(step.problem),
                    !offer.kernels.empty(), false,         offer.reason};
    if (verdict.accepted && winner.empty()) winner = verdict.candidate;
    verdict.chosen = verdict.candidate == winner;
    if (verdict.chosen) {
      verdict.reason = recalled ? "the tuning table has it" : "the first to accept";
    } else if (verdict.accepted) {
      verdict.reason = StrCat("comes after '", winner, "'");
    }
    for (const auto& kernel : offer.kernels)
      verdict.kernels.push_back(Choice{verdict.candidate, kernel}.name());
    verdicts.push_back(verdict);
  }
  return verdicts;
}

}  // namespace phi::inline v1
