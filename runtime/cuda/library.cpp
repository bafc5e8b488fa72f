#include "runtime/cuda/library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "runtime/failure.h"

namespace ingot::rt::cuda {

void* openLibrary(const char* name, const char* override, const char* subject) {
  // Naming it would draw a warning from every link with -static, and such a program cannot use CUDA anyway.
  const auto open = reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_DEFAULT, "dlopen"));
  if (open == nullptr)
    fail(INGOT_ERROR_UNSUPPORTED, "a program that is linked with -static cannot load %s", subject);
  const char* chosen = secure_getenv(override);
  void* library = open(chosen != nullptr && *chosen != '\0' ? chosen : name, RTLD_NOW | RTLD_LOCAL);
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
