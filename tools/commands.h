// The commands of phi-ops. Each prints to the standard output.

#pragma once

#include <string_view>

#include "phi/phi.h"

namespace phi::tools {

void ListOps();
void ShowOp(std::string_view name);
/// docs/reference.md.
void PrintReference();

void ExplainProblem(Context& context, const Signature& signature);
/// With the input `packed`, unless that is empty.
void TimeProblem(Context& context, const Signature& signature, std::string_view packed);

}  // namespace phi::tools
