// Shared libraries that add ops, candidates and backends.

#pragma once

#include <filesystem>
#include <string_view>

#include "phi/core/registry.h"
#include "phi/core/version.h"

namespace phi::inline v1 {

/// The library's version, such as "1.0.0".
PHI_API std::string_view Version();

/// Runs a plug-in's PHI_PLUGIN on the global registry, and keeps it loaded for good. If it was
/// built for another major or minor version, or throws, nothing is added.
PHI_API void LoadPlugin(const std::filesystem::path& file);

}  // namespace phi::inline v1

/// Starts a plug-in's one entry point: `PHI_PLUGIN(registry) { registry.AddOp(...); }`.
// NOLINTBEGIN(bugprone-macro-parentheses,readability-identifier-naming)
#define PHI_PLUGIN(registry)                                                                  \
  extern "C" PHI_API const int phi_plugin_version[] = {PHI_VERSION_MAJOR, PHI_VERSION_MINOR}; \
  extern "C" PHI_API void phi_plugin_register(::phi::Registry& registry)
// NOLINTEND(bugprone-macro-parentheses,readability-identifier-naming)
