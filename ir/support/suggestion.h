// What a mistyped name may have meant.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// "; did you mean 'NAME'?" for the nearest of `known`, to end a message with. Empty if none is near.
std::string didYouMean(std::string_view typed, const std::vector<std::string>& known);

}  // namespace ingot
