// Whose code is running on this thread, which decides what `==` on dynamic sizes means.
//
// Ingot's own code takes false for "not proven equal". A user's function branches on it, so there the answer
// must hold for every call. A distinct type or overload could not tell the two apart inside `std::vector`.
#pragma once

#include "ir/sym/sym.h"

namespace ingot {

/// What becomes of a condition on sizes that the running code relies on. Ingot's own code relies on none.
struct Author {
  void (*require)(const Sym& condition, const std::string& message) = nullptr;
};

inline constexpr Author kIngotCode{};

/// Says whose code runs while it lives. Outside every scope that is Ingot's.
class AuthorScope {
 public:
  explicit AuthorScope(Author author);
  AuthorScope(const AuthorScope&) = delete;
  AuthorScope& operator=(const AuthorScope&) = delete;
  ~AuthorScope();

 private:
  Author outer_;
};

/// `==` for sizes whose formulas differ. In a user's code, false comes with a guard that they do differ.
bool equalDespiteFormulas(const Sym& a, const Sym& b);

}  // namespace ingot
