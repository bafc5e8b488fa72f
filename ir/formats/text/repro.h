// The scripts that PyTorch writes to reproduce a compile: fx_graph_runnable.py and the minifier's repro.py.
// They are read as data, and never executed.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ir/graph/graph.h"

namespace ingot {

inline constexpr std::string_view kLoadArgsHeading = "def load_args(";

struct Repro {
  /// Graph text, whose inputs are annotated as `load_args` describes them. Its statements keep their lines.
  std::string text;
  /// What the constructor registers. Only small constants, which the script spells out, have data.
  std::map<std::string, Attribute> attributes;
  /// The storage offset of each input that has one.
  std::map<std::string, int64_t> offsets;
};

/// `script` holds the classes and `load_args`. Throws python::SyntaxError.
Repro readRepro(std::string_view script);

}  // namespace ingot
