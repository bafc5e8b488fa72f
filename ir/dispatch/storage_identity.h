// Storage identity: an operator changes its arguments' data, never which tensors or storages they are.
#pragma once

#include <memory>
#include <vector>

#include "ir/dispatch/dispatcher.h"

namespace ingot {

/// While it lives, says whether the dispatcher checks storage identity around each call on this thread.
/// Without one, INGOT_CHECK_STORAGE=1 or 0 in the environment decides, and otherwise only debug builds check.
class StorageChecks {
 public:
  explicit StorageChecks(bool enabled = true) : scope_(HandlerScope::current()) {
    scope_.checksStorage_ = enabled;
  }

  static bool enabled() { return HandlerScope::checksStorage(); }
  static bool byDefault();

 private:
  HandlerScope scope_;
};

/// Remembers where the data of a call's arguments lies.
class StorageWatch {
 public:
  StorageWatch(const Operator& op, const Args& args);
  /// Throws Error if the call, which gave `result`, broke storage identity.
  void check(const Arg& result) const;

 private:
  struct Place {
    size_t parameter;
    /// The position among the parameter's tensors.
    size_t item;
    Tensor tensor;
    std::shared_ptr<Storage> storage;
    std::span<std::byte> bytes;
    Shape sizes;
    Sym offset;
  };

  const Operator* op_;
  const Args* args_;
  std::vector<Place> places_;
};

/// An operator's body describes a written argument by what it returns. This puts the argument itself in that
/// place, after giving it the returned sizes and strides.
Arg withWrittenArguments(const Operator& op, const Args& args, Arg result);

}  // namespace ingot
