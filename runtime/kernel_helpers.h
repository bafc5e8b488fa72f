// The functions that generated code may call, and the faults that it reports through them.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <tuple>

#include "runtime/format.h"
#include "runtime/kernel_abi.h"

namespace ingot::rt {

/// For a KernelCall whose `owner` is a Faults.
const abi::Helpers& kernelHelpers();

/// Keeps the least of a step's faults, so that the error does not depend on which thread came first.
class Faults {
 public:
  void report(int64_t check, int64_t value, int64_t limit);

  /// These two are for between steps.
  bool any() const { return any_; }
  /// Throws the fault as a Failure, and forgets it.
  [[noreturn]] void raise(const format::Tables& tables, const format::Step& step);

 private:
  std::mutex mutex_;
  bool any_ = false;
  std::tuple<int64_t, int64_t, int64_t> least_;
};

}  // namespace ingot::rt
