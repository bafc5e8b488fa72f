#include "ir/support/suggestion.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace ingot {
namespace {

/// Case and the choice between `-` and `_` make no difference, nor do a flag's dashes.
std::string normalized(std::string_view name) {
  std::string text(name.substr(std::min(name.find_first_not_of('-'), name.size())));
  for (char& c : text) c = c == '_' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

/// Counts insertions, deletions, replacements and swaps of neighbours.
size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& best = cost[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      best = std::min(
          {cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        best = std::min(best, cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string didYouMean(std::string_view typed, const std::vector<std::string>& known) {
  constexpr size_t kLongestName = 200;
  constexpr size_t kShortestPart = 3;
  if (typed.size() > kLongestName) return {};
  const std::string wanted = normalized(typed);
  const size_t limit = (wanted.size() + 1) / 3;
  const std::string* nearest = nullptr;
  size_t least = std::string::npos;
  for (const std::string& name : known) {
    if (name.size() > kLongestName) continue;
    const std::string candidate = normalized(name);
    const size_t distance = editDistance(wanted, candidate);
    const bool isPart = std::min(wanted.size(), candidate.size()) >= kShortestPart &&
                        (candidate.find(wanted) != std::string::npos || wanted.starts_with(candidate));
    if ((distance > limit && !isPart) || distance >= least) continue;
    nearest = &name;
    least = distance;
  }
  return nearest == nullptr ? "" : fmt::format("; did you mean '{}'?", *nearest);
}

}  // namespace ingot
