#include "phi/dispatch/selection.h"

#include <cmath>

#include "phi/api/global_registry.h"
#include "phi/core/cuda/cuda.h"
#include "phi/core/text.h"
#include "phi/dispatch/tuning/table_state.h"

namespace phi::inline v1 {
namespace {

// A kernel that is expected to take so many times as long as another is not worth timing.
constexpr double kMaxEstimateError = 8;

// In the order in which they are tried.
std::vector<RegisteredCandidate> CandidatesOf(const Problem& problem) {
  return GlobalRegistry().Candidates(problem.op->name, problem.device.type, problem.dtype);
}

// Keeps the best of the offers that it hears, in the order in which candidates are tried.
class Contest {
 public:
  /// Whether an offer from `entrant` could still win.
  bool Admits(const RegisteredCandidate& entrant) const {
    return !best_ || (entrant.candidate->priority == priority_ && seconds_ > 0);
  }

  void Hear(const RegisteredCandidate& entrant, const Offer& offer) {
    const auto [seconds, packing_seconds] = offer.estimate;
    if (offer.kernels.empty() || !Admits(entrant) || (best_ && seconds == 0)) return;
    const Choice choice{entrant.candidate->name, offer.kernels.front()};
    if (!best_ || seconds - packing_seconds < packed_seconds_)
      std::tie(best_packed_, packed_seconds_) = std::pair(choice, seconds - packing_seconds);
    if (!best_ || seconds < seconds_)
      std::tie(best_, seconds_, priority_) =
          std::tuple(choice, seconds, entrant.candidate->priority);
  }

  std::optional<Choice> Winner() const {
    std::optional<Choice> winner = best_;
    if (best_ && best_->kernel != best_packed_.kernel)
      winner->if_packed = std::make_shared<Choice>(best_packed_);
    return winner;
  }

 private:
  std::optional<Choice> best_;
  Choice best_packed_;
  int priority_ = 0;
  double seconds_ = 0;
  double packed_seconds_ = 0;
};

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
    return kernel->workspace_bytes() > problem.workspace_limit && !candidate.last_resort;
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
  for (const RegisteredCandidate& entry : CandidatesOf(step.problem)) {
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

std::string ReasonFor(const Verdict& verdict, const Choice& winner) {
  if (verdict.chosen && winner.is_tuned) return "the tuning table has it";
  if (verdict.estimate.seconds == 0)
    return verdict.chosen ? "the first to accept" : StrCat("comes after '", winner.candidate, "'");
  const std::int64_t microseconds = std::ceil(std::min(verdict.estimate.seconds, 1e9) * 1e6);
  return StrCat("expected to take ", microseconds, " us");
}

}  // namespace

Choice Select(const Step& step, Context& context) {
  if (std::optional<Choice> recalled = Recall(step, context)) return *std::move(recalled);
  std::vector<std::string> reasons;
  Contest contest;
  for (const RegisteredCandidate& entry : CandidatesOf(step.problem)) {
    if (!contest.Admits(entry)) break;
    const Offer offer = Ask(*entry.candidate, step, context);
    contest.Hear(entry, offer);
    reasons.push_back(StrCat(entry.candidate->name, " (", offer.reason, ")"));
  }
  if (std::optional<Choice> winner = contest.Winner()) return *std::move(winner);
  throw NotFoundError(StrCat("every candidate declined: ", Join(reasons, "; ")));
}

std::vector<Choice> AllChoices(Step step, Context& context) {
  step.problem.tuning = true;
  std::vector<Choice> choices;
  std::vector<std::pair<std::string, Offer>> offers;
  double least = INFINITY;
  for (const RegisteredCandidate& entry : CandidatesOf(step.problem)) {
    if (entry.candidate->last_resort && !offers.empty()) continue;
    Offer offer = Ask(*entry.candidate, step, context);
    if (offer.kernels.empty()) continue;
    if (offer.estimate.seconds > 0) least = std::min(least, offer.estimate.seconds);
    offers.emplace_back(entry.candidate->name, std::move(offer));
  }
  for (const auto& [name, offer] : offers) {
    if (offer.estimate.seconds > kMaxEstimateError * least) continue;
    for (const auto& kernel : offer.kernels) choices.push_back({name, kernel});
  }
  return choices;
}

std::vector<Verdict> Weigh(Step step, Context& context) {
  const std::optional<Choice> recalled = Recall(step, context);
  step.problem.tuning = context.options().tuning;
  Contest contest;
  std::vector<Verdict> verdicts;
  for (const RegisteredCandidate& entry : CandidatesOf(step.problem)) {
    const Offer offer = Ask(*entry.candidate, step, context);
    contest.Hear(entry, offer);
    Verdict& verdict = verdicts.emplace_back(Verdict{entry.candidate->name,
                                                     entry.backend,
                                                     WantedOutputs(step.problem),
                                                     !offer.kernels.empty(),
                                                     false,
                                                     offer.reason,
                                                     {},
                                                     offer.estimate});
    for (const auto& kernel : offer.kernels)
      verdict.kernels.push_back(Choice{verdict.candidate, kernel}.name());
  }
  const std::optional<Choice> winner = recalled ? recalled : contest.Winner();
  for (Verdict& verdict : verdicts) {
    verdict.chosen = winner && verdict.candidate == winner->candidate;
    if (verdict.accepted || verdict.chosen) verdict.reason = ReasonFor(verdict, *winner);
  }
  return verdicts;
}

}  // namespace phi::inline v1
