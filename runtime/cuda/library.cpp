#include "runtime/cuda/library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "runtime/failure.h"

namespace ingot::rt::cuda {

std::vector<std::string> foldersOfPip() {
  Dl_info own{};
  if (dladdr(reinterpret_cast<const void*>(&foldersOfPip), &own) == 0 || own.dli_fname == nullptr) return {};
  const std::string_view path = own.dli_fname;
  constexpr std::string_view kPackages = "-packages/";
  const size_t place = path.rfind(kPackages);
  if (place == std::string_view::npos) return {};
  return {std::string(path.substr(0, place + kPackages.size())) + "nvidia/cu13/lib/"};
}

void* openLibrary(const char* name, const char* override, const char* subject) {
  // Naming it would draw a warning from every link with -static, and such a program cannot use CUDA anyway.
  const auto open = reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_DEFAULT, "dlopen"));
  if (open == nullptr)
    fail(INGOT_ERROR_UNSUPPORTED, "a program that is linked with -static cannot load %s", subject);
  const char* chosen = secure_getenv(override);
  const bool isChosen = chosen != nullptr && *chosen != '\0';
  void* library = open(isChosen ? chosen : name, RTLD_NOW | RTLD_LOCAL);
  for (const std::string& folder : foldersOfPip()) {
    if (library == nullptr && !isChosen) library = open((folder + name).c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  if (library == nullptr) {
    fail(INGOT_ERROR_UNSUPPORTED,
         "the artifact is for CUDA and needs %s, which cannot be loaded (%s); install it, or give its path "
         "in %s",
         subject, dlerror(), override);
  }
  return library;
}

void* findFunction(void* library, const char* name, const char* subject) {
  void* function = dlsym(library, name);
  if (function == nullptr)
    fail(INGOT_ERROR_UNSUPPORTED, "%s is too old: it lacks the function %s", subject, name);
  return function;
}

}  // namespace ingot::rt::cuda
