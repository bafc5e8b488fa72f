// The plain tensors inside a call's inputs.
#pragma once

#include <string>
#include <vector>

#include "ir/tensor/tensor.h"

namespace ingot {

class PlainInputs {
 public:
  struct Entry {
    /// "x", or "x.values" inside a subclass.
    std::string name;
    Tensor tensor;
    /// As they were when the entry was added.
    TensorMeta meta;
    std::shared_ptr<Storage> storage;
  };

  void add(const std::string& name, const Tensor& input);
  const std::vector<Entry>& entries() const { return entries_; }

  /// Throws Error if an input has other sizes or another storage now, which its caller would never see.
  void checkUnchanged() const;
  /// Throws Error unless the entry's final value can be stored into it when the call ends.
  void checkWritable(const Entry& written) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace ingot
