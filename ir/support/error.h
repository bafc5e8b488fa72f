// The two ways to fail: the user's input is refused, or Ingot has a bug.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace ingot {

/// A refused input. The message names the cause, starts in lower case and has no "error:" prefix.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bug in Ingot.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void bug(fmt::format_string<Args...> format, Args&&... args) {
  throw InternalError(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ingot

/// Checks an invariant, in every build type.
#define INGOT_ASSERT(condition) \
  ((condition) ? void() : ::ingot::bug("{}:{}: expected {}", __FILE_NAME__, __LINE__, #condition))
