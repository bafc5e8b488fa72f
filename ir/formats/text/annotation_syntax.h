// The quoted annotations of graph text: "DTensor(f32[8, s0][s0, 1]cuda:0)", "Sym(2*s0)", "None".
#pragma once

#include <string>
#include <string_view>

#include "ir/formats/text/sym_syntax.h"

namespace ingot {

/// Without quotes or offset. Empty for Unknown and for a List, which the quoted form cannot say.
/// `verbose` adds a subclass's detail: "DTensor(f32[8][1]cpu, placements=(Shard(dim=0),))".
std::string printAnnotation(const Annotation& annotation, bool verbose = false);

/// `literal` is a string that was read from `source`. Throws python::SyntaxError.
Annotation parseAnnotation(const python::Expr& literal, std::string_view source, SymbolTable& symbols);

}  // namespace ingot
