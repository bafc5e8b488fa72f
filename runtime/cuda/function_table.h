// Declares the functions of a library that is opened at run time, from a list of `X(name, type)`.
#pragma once

#include <type_traits>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define INGOT_DECLARE_FUNCTION(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
#define INGOT_VISIT_FUNCTION(name, ...) visit(#name, name);

/// A pointer for each function, and `forEach`, which visits the names and the pointers.
#define INGOT_FUNCTION_TABLE(list)                       \
  list(INGOT_DECLARE_FUNCTION) template <typename Visit> \
  void forEach(Visit visit) {                            \
    list(INGOT_VISIT_FUNCTION)                           \
  }
// NOLINTEND(bugprone-macro-parentheses)
