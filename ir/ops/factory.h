// Declaring an operator that makes a tensor from sizes and numbers.
#pragma once

#include "ir/ops/families.h"

namespace ingot::ops {

/// The keyword arguments that every factory takes.
struct Options {
  std::optional<DType> dtype;
  Device device;
  std::optional<MemoryFormat> format;
};

using Factory = std::function<Tensor(const Args& args, const Options& options)>;
enum class TakesFormat : uint8_t { No, Yes };

/// `head` is the schema up to its options, and may end in keyword arguments. A leading tensor argument
/// supplies the default dtype and device. `defaultType` is what the schema gives for the dtype.
void addFactory(OperatorTable& table, std::string_view head, Factory factory,
                TakesFormat takesFormat = TakesFormat::No, std::string_view defaultType = "None");

}  // namespace ingot::ops
