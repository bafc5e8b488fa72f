// Where in the user's model a node came from.
#pragma once

#include <string>

namespace ingot {

struct SourceInfo {
  std::string file;
  int line = 0;
  std::string function;
  std::string code;
  /// The innermost module: "encoder.layer.0.up".
  std::string module;
  /// The node that this one descends from, once `markOrigins` has run. It is never stored.
  std::string origin;

  /// "model.py:41 in forward (encoder.layer.0.up)", leaving out what is unknown.
  std::string str() const;
  bool operator==(const SourceInfo&) const = default;
};

}  // namespace ingot
