// Saying where a refused input was found.
#pragma once

#include <string_view>

#include "ir/support/error.h"

namespace ingot {

/// Calls `action`, and puts "`place`: " before the message of any Error that it throws.
template <typename Action>
decltype(auto) withContext(std::string_view place, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", place, error.what());
  }
}

}  // namespace ingot
