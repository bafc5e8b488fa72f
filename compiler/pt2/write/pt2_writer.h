// Writing a graph as a file that `torch.export.load` opens.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/files/input_file.h"
#include "ir/graph/graph.h"

namespace ingot {

/// What a .pt2 holds that its graph does not, to be handed on to the one that is written from it.
struct Pt2Origin {
  /// Empty unless the file is a .pt2.
  static Pt2Origin of(const InputFile& file);

  /// PyTorch's own record of the calling convention, which also has the fields of a dataclass that are None.
  std::string signature;
  std::string namedTuples = "{}";
  /// A pickle, which is copied and never read.
  std::string sampleInputs;
  std::map<std::string, std::string> extraFiles;
  /// The names of the positional parameters of the operators that it calls, as far as calls show them.
  std::map<std::string, std::vector<std::string>> parameters;
};

/// Primitives are spelled as ATen calls. Throws Error, and leaves no file, for a missing weight and for
/// whatever the format cannot hold.
void writePt2(const Graph& graph, const std::string& path, const Pt2Origin& origin = {});

}  // namespace ingot
