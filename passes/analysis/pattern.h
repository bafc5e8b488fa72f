// Patterns of calls. A pattern is a graph whose placeholders are its variables.
#pragma once

#include "ir/graph/graph.h"

namespace ingot {

/// The calls that a pattern has beside operators.
inline constexpr std::string_view kEither = "pattern.either";
inline constexpr std::string_view kBoth = "pattern.both";
inline constexpr std::string_view kSole = "pattern.sole";

/// Reads a pattern from a Python expression:
///
///     x, _                    a variable, which stands for one value throughout; anything
///     aten.mean.dim(x, d)     a pure call, whose other arguments have their defaults
///     2, None, [p, q], p[0]   a literal (a number also matches a constant that holds it); a list; an item
///     p | q, p & q            either; both, as in `e & exp(x)`, which names a part
///     sole(p)                 a value that has only one use
///     a * b, exp(x), ...      the idioms in pattern.cpp, which cover ATen's spellings and the primitives'
///
/// Lines of the form `name = p` or `name(a, b) = p` before the expression define further idioms.
Graph parsePattern(std::string_view text);

}  // namespace ingot
