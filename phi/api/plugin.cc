#include "phi/api/plugin.h"

#include <dlfcn.h>

#include <memory>

#include "phi/api/global_registry.h"
#include "phi/core/text.h"

namespace phi::inline v1 {
namespace {

void LoadShared(const std::filesystem::path& file) {
#ifdef PHI_BUILDING_STATIC
  Reject("this is the static library; link the plug-in's code, and pass it GlobalRegistry()");
#endif
  // A bare name would be sought on the loader's path.
  std::unique_ptr<void, int (*)(void*)> library(
      dlopen((std::filesystem::path(".") / file).c_str(), RTLD_NOW | RTLD_LOCAL), dlclose);
  if (!library) throw NotFoundError(dlerror());
  const auto* version = static_cast<const int*>(dlsym(library.get(), "phi_plugin_version"));
  const auto add =
      reinterpret_cast<void (*)(Registry&)>(dlsym(library.get(), "phi_plugin_register"));
  if (version == nullptr || add == nullptr) Reject("it has no PHI_PLUGIN");
  if (version[0] != PHI_VERSION_MAJOR || version[1] != PHI_VERSION_MINOR)
    Reject("it was built for version ", version[0], ".", version[1], "; build it again");
  // From here on, definitions, kernels and exceptions may point into its code.
  [[maybe_unused]] const void* kept = library.release();
  GlobalRegistry().AddAllOrNothing(add);
}

}  // namespace

std::string_view Version() {
  static const std::string kVersion =
      StrCat(PHI_VERSION_MAJOR, ".", PHI_VERSION_MINOR, ".", PHI_VERSION_PATCH);
  return kVersion;
}

void LoadPlugin(const std::filesystem::path& file) try { LoadShared(file); } catch (Error& error) {
  Annotate(error,
           StrCat("plug-in ", file.string(), " is not loaded into phi kernels ", Version(), ": "));
  throw;
}

}  // namespace phi::inline v1
