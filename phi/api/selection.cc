#include "phi/api/selection.h"

#include "phi/api/global_registry.h"
#include "phi/core/cuda.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

std::vector<RegisteredCandidate> CandidatesOf(const Problem& problem) {
  return GlobalRegistry().Candidates(problem.op->name, problem.device.type, problem.dtype);
}

// The candidate's offer, less what the context rules out.
Offer Ask(const Candidate& candidate, const Step& step, Context& context) {
  const std::string& forced = context.options().force_kernel;
  if (!step.is_cast && !forced.empty() && forced != candidate.name)
    return Offer::Decline(StrCat("the context forces '", forced, "'"));
  const cuda::DeviceGuard guard(step.problem.device);
  Offer offer = candidate.prepare(step.problem, context);
  if (offer.kernels.empty()) return offer;
  const std::size_t wanted = offer.kernels.front()->workspace_bytes();
  const std::size_t limit = step.problem.workspace_limit;
  std::erase_if(offer.kernels,
                [&](const auto& kernel) { return kernel->workspace_bytes() > limit; });
  if (offer.kernels.empty())
    offer.reason = StrCat("needs ", wanted, " bytes of workspace, and ", limit, " are allowed");
  return offer;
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
  std::vector<std::string> reasons;
  for (const RegisteredCandidate& entry : CandidatesOf(step.problem)) {
    const Offer offer = Ask(*entry.candidate, step, context);
    if (!offer.kernels.empty()) return {entry.candidate->name, offer.kernels.front()};
    reasons.push_back(StrCat(entry.candidate->name, " (", offer.reason, ")"));
  }
  throw NotFoundError(StrCat("every candidate declined: ", Join(reasons, "; ")));
}

std::vector<Choice> AllChoices(Step step, Context& context) {
  step.problem.tuning = true;
  std::vector<Choice> choices;
  for (const RegisteredCandidate& entry : CandidatesOf(step.problem)) {
    if (entry.candidate->last_resort && !choices.empty()) continue;
    for (const auto& kernel : Ask(*entry.candidate, step, context).kernels)
      choices.push_back({entry.candidate->name, kernel});
  }
  return choices;
}

std::vector<Verdict> Weigh(const Step& step, Context& context) {
  std::vector<Verdict> verdicts;
  std::string winner;
  for (const RegisteredCandidate& entry : CandidatesOf(step.problem)) {
    const Offer offer = Ask(*entry.candidate, step, context);
    Verdict verdict{entry.candidate->name, entry.backend, WantedOutputs(step.problem),
                    !offer.kernels.empty()};
    verdict.chosen = verdict.accepted && winner.empty();
    if (verdict.chosen) {
      winner = verdict.candidate;
      verdict.reason = "the first to accept";
    } else {
      verdict.reason = verdict.accepted ? StrCat("comes after '", winner, "'") : offer.reason;
    }
    verdicts.push_back(verdict);
  }
  return verdicts;
}

}  // namespace phi::inline v1
