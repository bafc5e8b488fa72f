#include "tests/cuda/host_module.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <vector>

#include "tests/cuda/settings.h"

namespace ingot::emulation {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> compilerCommand() {
  std::vector<std::string> command = {HOST_COMPILER,       "-std=c++20",      "-O1",
                                      "-shared",           "-fPIC",           "-w",
                                      "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing",
                                      "-fno-exceptions",   "-Wl,-Bsymbolic",  "-I",
                                      EMULATION_HEADERS,   "-include",        "emulated_device.h"};
#ifdef __x86_64__
  if (__builtin_cpu_supports("fma")) command.insert(command.end(), {"-mfma", "-mf16c"});
#endif
  if (dlsym(RTLD_DEFAULT, "__asan_init") != nullptr) {
    // The sanitizer knows nothing of the fibers' stacks.
    command.insert(command.end(), {"-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all",
                                   "-mllvm", "-asan-stack=0", "-DEMULATED_WITH_ADDRESS_SANITIZER"});
  } else {
    // A misaligned pack would fault on a GPU, and costs little to find.
    command.insert(command.end(), {"-fsanitize=alignment", "-fsanitize-trap=alignment"});
  }
  return command;
}

void runCommand(std::vector<std::string> command) {
  std::vector<char*> arguments;
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  std::vector<char*> environment;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) environment.push_back(*variable);
  }
  environment.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  require(posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environment.data()) == 0 &&
              waitpid(child, &status, 0) == child && status == 0,
          "the module does not compile for the host");
}

void* build(const std::string& text) {
  std::vector<std::string> command = compilerCommand();
  std::string key = text;
  for (const std::string& argument : command) key += argument;
  const std::string name = std::to_string(std::hash<std::string>()(key)) + ".so";
  const fs::path cache = setting("CACHE");
  if (!cache.empty() && fs::exists(cache / name))
    return dlopen((cache / name).c_str(), RTLD_NOW | RTLD_LOCAL);

  std::string pattern = (cache.empty() ? fs::temp_directory_path() : cache) / "ingot-emulation-XXXXXX";
  require(mkdtemp(pattern.data()) != nullptr, "a folder for compiling cannot be made");
  const fs::path folder = pattern;
  std::ofstream(folder / "module.cpp") << text;
  command.insert(command.end(), {folder / "module.cpp", "-o", folder / name});
  runCommand(command);
  void* library = dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!cache.empty()) fs::rename(folder / name, cache / name);
  fs::remove_all(folder);
  return library;
}

}  // namespace

std::map<std::string, HostKernel>& compileForHost(const std::string& source) {
  static auto& modules = *new std::map<std::string, std::map<std::string, HostKernel>>;
  const auto [module, isNew] = modules.try_emplace(source);
  std::map<std::string, HostKernel>& kernels = module->second;
  if (!isNew) return kernels;

  std::string text = source;
  constexpr std::string_view kHead = "__global__ void __launch_bounds__(";
  for (size_t at = source.find(kHead); at != std::string::npos; at = source.find(kHead, at + 1)) {
    const size_t start = source.find(") ", at) + 2;
    const std::string name = source.substr(start, source.find('(', start) - start);
    kernels[name].mostThreads = std::strtoul(&source[at + kHead.size()], nullptr, 10);
    text += "EMULATE(" + name + ")\n";
  }
  void* library = build(text);
  if (library == nullptr) violation(dlerror());
  char** shared = static_cast<char**>(dlsym(library, "emulatedShared"));
  for (auto& [name, kernel] : kernels) {
    kernel.machine = static_cast<Machine*>(dlsym(library, "emulatedMachine"));
    kernel.entry = static_cast<const Entry*>(dlsym(library, ("emulated_" + name).c_str()));
    kernel.sharedMemory = {shared[0], shared[1]};
  }
  return kernels;
}

}  // namespace ingot::emulation
