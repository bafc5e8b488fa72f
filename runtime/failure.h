// How the runtime's insides report an error. The C API turns it into a status and a message.
#pragma once

#include <ingot/runtime.h>

#include <array>
#include <exception>

namespace ingot::rt {

using Message = std::array<char, 1024>;

struct Failure : std::exception {
  ingot_status status = INGOT_OK;
  Message message{};

  const char* what() const noexcept override { return message.data(); }
};

[[noreturn, gnu::cold, gnu::format(printf, 2, 3)]] void fail(ingot_status status, const char* format, ...);
/// `action` completes "cannot".
[[noreturn, gnu::cold]] void failWithErrno(ingot_status status, const char* action);

}  // namespace ingot::rt
