// What `print(exported_program)` says after the graph's class.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/sym/sym.h"

namespace ingot {

inline constexpr std::string_view kSignatureHeading = "Graph signature:";
inline constexpr std::string_view kRangesHeading = "Range constraints:";

struct ExportSignature {
  /// For each returned value, the placeholder whose final value it is, or nothing if it is a result.
  std::vector<std::string> writtenInputs;
  std::map<std::string, Range> ranges;
};

/// Empty if the text has no signature. Throws Error for a write to something that it does not list.
ExportSignature readExportSignature(std::string_view text);

}  // namespace ingot
