// Writing the leaves of the export schema: enumerations, sizes and tensor metadata.
#pragma once

#include "ir/formats/json/json.h"
#include "ir/graph/graph.h"

namespace ingot::pt2 {

/// An object with one member, as a tagged union is.
inline std::string tagged(const std::string& tag, const std::string& value) {
  return jsonObject({{tag, value}});
}

/// The Argument for a dtype, a layout, a memory format or a device.
std::string enumerationArgument(const Arg& value);

class SizeWriter {
 public:
  explicit SizeWriter(const Graph& graph);

  /// A SymInt, a SymBool and a TensorMeta.
  std::string size(const Sym& value);
  std::string condition(const Sym& value);
  std::string tensor(const TensorMeta& meta);
  /// The RangeConstraints of the symbols, and of the inputs' sizes that are derived from them.
  std::string ranges() const;

 private:
  std::string expression(const Sym& value) const;
  std::string expression(const Atom& atom) const;
  std::string comparison(const Atom& atom) const;
  /// Null if the value depends on data.
  std::string hint(const Sym& value) const;
  void chooseHints(const std::vector<Guard>& guards);

  std::map<std::string, Range> ranges_;
  JsonMembers derived_;
  /// PyTorch wants an example value for each of the inputs' symbols.
  std::map<std::string, int64_t> hints_;
};

}  // namespace ingot::pt2
