// ATen schema strings, and binding a call's arguments to them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor/arg.h"

namespace ingot {

struct Parameter {
  std::string name;
  /// Without alias marks: "Tensor", "SymInt[2]", "Tensor?[]", "float?".
  std::string type;
  std::optional<Arg> defaultValue;
  bool keywordOnly = false;
  /// Marked `(a!)`.
  bool written = false;
};

struct Schema {
  /// As nodes name it: "aten.add.Tensor", "aten.relu.default". The namespaces `prim`, `operator`, `torch` and
  /// `math` have no overloads: "prim.map", "operator.add", "torch.sym_max".
  std::string target;
  std::string text;
  std::vector<Parameter> parameters;

  /// "aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor".
  static Schema parse(std::string_view text);

  /// One argument for each parameter, with defaults filled in and a lone integer repeated for `int[N]`.
  /// Nodes pass for any type. Throws Error for a missing, extra or unknown argument.
  Args bind(Args args, const Keywords& keywords) const;
};

}  // namespace ingot
