#include "tools/cli/report.h"

#include <algorithm>
#include <cstdio>

#include "compiler/files/output_file.h"
#include "ir/support/error.h"

namespace ingot::cli {

std::string formatTable(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // A row's last cell pushes nothing aside, so it does not widen its column.
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}  ", row[i], widths[i]);
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string formatBytes(uint64_t bytes) {
  constexpr double kStep = 1024;
  auto amount = static_cast<double>(bytes);
  if (amount < kStep) return fmt::format("{} B", bytes);
  for (const char* unit : {"KiB", "MiB"}) {
    amount /= kStep;
    if (amount < kStep) return fmt::format("{:.1f} {}", amount, unit);
  }
  return fmt::format("{:.1f} GiB", amount / kStep);
}

std::string formatType(DType dtype, const Shape& sizes) {
  return fmt::format("{}{}", shortName(dtype), toString(sizes));
}

std::string jsonStrings(const std::vector<std::string>& strings) {
  std::vector<std::string> items;
  for (const std::string& text : strings) items.push_back(jsonString(text));
  return jsonArray(items);
}

void printResult(std::string_view text) { writeFile("-", text); }

void printResult(const JsonMembers& report) { printResult(jsonObjectBlock(report) + "\n"); }

void warn(std::string_view message) { std::fputs(fmt::format("warning: {}\n", message).c_str(), stderr); }

}  // namespace ingot::cli
