#include "compiler/backends/cpu/llvm_options.h"

#include <llvm/Support/CommandLine.h>

#include <mutex>

namespace ingot::cpu {
namespace {

std::shared_mutex& optionsMutex() {
  static std::shared_mutex mutex;
  return mutex;
}

/// Turns off the parts of LLVM that undo the emitters' choices. Only process-wide switches reach them.
void keepEmittedForm() {
  const auto set = [](const char* name, const char* value) {
    if (auto* option = llvm::cl::getRegisteredOptions().lookup(name)) option->addOccurrence(0, name, value);
  };
  // An address is a base, one index and a constant. Strength reduction would give each stream its own
  // counter.
  set("disable-lsr", "true");
  // The schedulers gather a register tile's loads at the top of its loop, which spills the accumulators.
  set("enable-misched", "false");
  set("pre-RA-sched", "source");
  // It regroups the integer sums of an unrolled loop, which spills them too.
  set("x86-machine-combiner", "false");
}

}  // namespace

std::shared_lock<std::shared_mutex> holdLlvmOptions() {
  static std::once_flag first;
  std::call_once(first, [] { resettingLlvmOptions([] {}); });
  return std::shared_lock(optionsMutex());
}

void resettingLlvmOptions(const std::function<void()>& action) {
  const std::scoped_lock lock(optionsMutex());
  action();
  keepEmittedForm();
}

}  // namespace ingot::cpu
