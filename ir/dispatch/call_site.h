// Places in the user's C++ source.
#pragma once

#include <source_location>

#include "ir/support/error.h"
#include "ir/support/source_info.h"
#include "ir/tensor/tensor.h"

namespace ingot {

/// With the function's bare name, and without the line's code.
SourceInfo sourceOf(const std::source_location& where);

/// An Error whose message says where in the user's source it arose.
class LocatedError : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void failAt(const std::source_location& where, std::string_view message);

/// The dense tensor that holds the values which the user's code asks for at `where`, or a LocatedError.
Tensor dataOf(const Tensor& tensor, const std::source_location& where);

}  // namespace ingot
