#include "ir/support/source_info.h"

#include <fmt/core.h>

namespace ingot {

std::string SourceInfo::str() const {
  std::string text = file;
  if (!file.empty() && line > 0) text += fmt::format(":{}", line);
  if (!function.empty()) text += fmt::format("{}in {}", text.empty() ? "" : " ", function);
  if (!module.empty()) text += text.empty() ? module : fmt::format(" ({})", module);
  return text;
}

}  // namespace ingot
