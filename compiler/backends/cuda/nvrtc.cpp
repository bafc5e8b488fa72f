#include "compiler/backends/cuda/nvrtc.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <vector>

#include "compiler/backends/cuda/nvrtc_api.h"
#include "ir/support/error.h"
#include "runtime/cuda/library.h"

namespace ingot::cuda {
namespace {

/// The first with tensor cores for bf16.
constexpr int kOldestArchitecture = 80;

constexpr std::string_view kLibrary = "libnvrtc.so.13";

/// NVRTC opens its builtins by name alone, which fails outside the loader's path unless they are loaded.
void* openIn(const std::filesystem::path& folder) {
  void* library = dlopen((folder / kLibrary).c_str(), RTLD_NOW | RTLD_LOCAL);
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(library != nullptr ? folder : "", ignored)) {
    if (file.path().filename().string().starts_with("libnvrtc-builtins.so.13"))
      dlopen(file.path().c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  return library;
}

void* openLibrary() {
  std::vector<std::filesystem::path> folders = {"", "/usr/local/cuda/lib64"};
  if (const char* home = std::getenv("CUDA_HOME")) {
    for (const char* name : {"lib", "lib64"})
      folders.insert(folders.begin(), std::filesystem::path(home) / name);
  }
  for (const std::string& folder : rt::cuda::foldersOfPip()) folders.emplace_back(folder);
  for (const std::filesystem::path& folder : folders) {
    if (void* library = openIn(folder)) return library;
  }
  fail(
      "compiling for CUDA needs {}, which was not found; run pip install 'ingot[cuda]', or install the CUDA "
      "Toolkit 13 and set CUDA_HOME unless it is in /usr/local/cuda",
      kLibrary);
}

const Nvrtc& nvrtc() {
  static const Nvrtc kFunctions = [] {
    void* library = openLibrary();
    Nvrtc functions;
    functions.forEach([&]<typename Function>(const char* name, Function*& function) {
      function = reinterpret_cast<Function*>(dlsym(library, name));
      if (function == nullptr) fail("libnvrtc.so.13 lacks the function {}", name);
    });
    return functions;
  }();
  return kFunctions;
}

void check(int status) {
  if (status != 0) fail("NVRTC failed: {}", nvrtc().nvrtcGetErrorString(status));
}

std::string fetch(void* program, int (*getSize)(void*, size_t*), int (*get)(void*, char*)) {
  size_t size = 0;
  check(getSize(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

}  // namespace

int architectureNamed(std::string_view name) {
  int count = 0;
  check(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtc().nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [](int number) { return number < kOldestArchitecture; });
  const auto found = std::ranges::find(known, name, [](int number) { return fmt::format("sm_{}", number); });
  if (found == known.end())
    fail("the GPU architecture '{}' is not one of: sm_{}", name, fmt::join(known, ", sm_"));
  return *found;
}

std::string nvrtcIdentity() {
  int major = 0;
  int minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor));
  // Only the file tells patch releases apart.
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(nvrtc().nvrtcCompileProgram), &library);
  std::error_code ignored;
  const auto file =
      std::filesystem::canonical(library.dli_fname != nullptr ? library.dli_fname : "", ignored);
  return fmt::format("{}.{} {} {}", major, minor, file.filename().string(),
                     std::filesystem::file_size(file, ignored));
}

Compiled compileModule(const std::string& source, int architecture) {
  const Nvrtc& api = nvrtc();
  void* program = nullptr;
  check(api.nvrtcCreateProgram(&program, source.c_str(), "ingot.cu", 0, nullptr, nullptr));
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, api.nvrtcDestroyProgram);
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  // Fused multiply-adds would round unlike eager PyTorch, and NVRTC's own cache would start the driver.
  const std::vector options = {target.c_str(), "--std=c++17", "--fmad=false",
                               "--minimal",    "--no-cache",  "-w"};
  const int status = api.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  if (status != 0) {
    const std::string log = fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
    if (status == kCompilationFailed) bug("NVRTC refused the generated code:\n{}", log.c_str());
    fail("NVRTC failed: {}\n{}", api.nvrtcGetErrorString(status), log.c_str());
  }
  Compiled compiled{.cubin = fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN),
                    .ptx = fetch(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX)};
  compiled.ptx.pop_back();
  return compiled;
}

}  // namespace ingot::cuda
