// The leaves of the export schema (torch/_export/serde/schema.py): enumerations, sizes and tensor metadata.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/formats/json/json.h"
#include "ir/formats/text/sym_syntax.h"

namespace ingot::pt2 {

DType readDType(const Json& code);
Layout readLayout(const Json& code);
MemoryFormat readMemoryFormat(const Json& code);
Device readDevice(const Json& device);
/// From a node's `metadata`.
SourceInfo readSource(const Json& metadata);

/// Reads what may hold the program's size symbols.
class SizeReader {
 public:
  explicit SizeReader(const Json& rangeConstraints);

  /// What the ranges of expressions such as `2*s0 + 1` demand beyond those of their symbols.
  const std::vector<Guard>& guards() const { return guards_; }
  /// A SymInt.
  Sym size(const Json& value);
  /// A SymInt or a SymBool.
  Annotation scalar(const Json& value);
  /// A TensorMeta.
  Annotation tensor(const Json& meta);

 private:
  SymbolTable symbols_;
  std::vector<Guard> guards_;
  std::unordered_map<std::string, Sym> parsed_;
};

}  // namespace ingot::pt2
