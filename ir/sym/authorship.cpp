#include "ir/sym/authorship.h"

#include <utility>

#include "ir/support/error.h"

namespace ingot {
namespace {

// Ambient, because `==` takes no further argument. Sizes lie below the dispatcher and cannot see its scope.
thread_local Author currentAuthor;

}  // namespace

AuthorScope::AuthorScope(Author author) : outer_(std::exchange(currentAuthor, author)) {}

AuthorScope::~AuthorScope() { currentAuthor = outer_; }

bool equalDespiteFormulas(const Sym& a, const Sym& b) {
  const auto require = currentAuthor.require;
  if (require == nullptr) return false;
  const AuthorScope own(kIngotCode);
  const Sym equal = isEqual(a, b);
  if (equal.isConstant()) return equal == 1;
  require(1 - equal,
          fmt::format("the traced function compares {} with {}, and was traced for the case that they "
                      "differ; trace it again with sizes that make them equal",
                      a.str(), b.str()));
  return false;
}

}  // namespace ingot
