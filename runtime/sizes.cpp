#include "runtime/sizes.h"

#include <algorithm>
#include <cinttypes>

#include "runtime/failure.h"

namespace ingot::rt {
namespace {

using format::part;

[[noreturn]] void overflow() {
  fail(INGOT_ERROR_ARGUMENT, "the inputs are too large: a size that follows from them overflows 64 bits");
}

int64_t floorDiv(int64_t a, int64_t b) {
  if (b == 0) fail(INGOT_ERROR_ARGUMENT, "a size that follows from the inputs' sizes is a division by zero");
  if (a == INT64_MIN && b == -1) overflow();
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

[[noreturn]] void refuseSize(const char* input, size_t dimension, int64_t size, const char* rule,
                             int64_t limit) {
  fail(INGOT_ERROR_ARGUMENT, "dimension %zu of input '%s' is %" PRId64 ", but must be %s%" PRId64, dimension,
       input, size, rule, limit);
}

}  // namespace

Sizes::Sizes(const Manifest& manifest, const format::Entry& entry)
    : manifest_(manifest), entry_(entry), numbers_(entry.inputs.count), values_(entry.expressions.count) {
  for (const format::Port& port : part(manifest.ports, entry.inputs))
    inputs_.emplace_back(port.dimensions.count);
}

void Sizes::solve() {
  evaluated_ = 0;
  checkRanges();
  checkAgreement();
  for (const format::Guard& guard : part(manifest_.guards, entry_.guards)) {
    if (evaluateThrough(guard.condition) != 0) continue;
    fail(INGOT_ERROR_ARGUMENT, "%s a condition of the program: %s",
         entry_.kind == format::Entry::Kind::Part ? "the data breaks" : "the inputs' sizes break",
         manifest_.text(guard.message));
  }
  evaluateThrough(entry_.expressions.count - 1);
}

void Sizes::checkRanges() const {
  for (size_t input = 0; input < inputs_.size(); ++input) {
    const format::Port& port = part(manifest_.ports, entry_.inputs)[input];
    const char* name = manifest_.text(port.name);
    for (size_t index = 0; index < port.dimensions.count; ++index) {
      const format::Dimension& limits = part(manifest_.dimensions, port.dimensions)[index];
      const int64_t size = inputs_[input][index];
      if (limits.min == limits.max && size != limits.min) refuseSize(name, index, size, "", limits.min);
      if (size < limits.min) refuseSize(name, index, size, "at least ", limits.min);
      if (size > limits.max) refuseSize(name, index, size, "at most ", limits.max);
    }
  }
}

void Sizes::checkAgreement() {
  for (size_t input = 0; input < inputs_.size(); ++input) {
    const format::Port& port = part(manifest_.ports, entry_.inputs)[input];
    for (size_t index = 0; index < port.dimensions.count; ++index) {
      const format::Dimension& dimension = part(manifest_.dimensions, port.dimensions)[index];
      const int64_t size = inputs_[input][index];
      const int64_t expected = evaluateThrough(dimension.value);
      if (size == expected) continue;
      const char* name = manifest_.text(port.name);
      const char* formula = manifest_.text(dimension.formula);
      const char* origin = manifest_.text(dimension.origin);
      if (*origin == '\0') {
        fail(INGOT_ERROR_ARGUMENT, "dimension %zu of input '%s' is %" PRId64 ", but must have the form %s",
             index, name, size, formula);
      }
      fail(INGOT_ERROR_ARGUMENT,
           "dimension %zu of input '%s' is %" PRId64 ", but must be %s = %" PRId64 " (%s)", index, name, size,
           formula, expected, origin);
    }
  }
}

int64_t Sizes::evaluateThrough(format::Formula last) {
  const auto expressions = part(manifest_.expressions, entry_.expressions);
  for (; evaluated_ <= last; ++evaluated_) values_[evaluated_] = evaluate(expressions[evaluated_]);
  return values_[last];
}

int64_t Sizes::evaluate(const format::Expression& expression) const {
  using Op = format::Expression::Op;
  if (expression.op == Op::Constant) return expression.constant;
  if (expression.op == Op::InputSize) return inputs_[expression.a][expression.b];
  if (expression.op == Op::InputValue) return numbers_[expression.a];
  const int64_t a = values_[expression.a];
  const int64_t b = values_[expression.b];
  int64_t result = 0;
  switch (expression.op) {
    case Op::Add:
      if (__builtin_add_overflow(a, b, &result)) overflow();
      return result;
    case Op::Multiply:
      if (__builtin_mul_overflow(a, b, &result)) overflow();
      return result;
    case Op::FloorDiv: return floorDiv(a, b);
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::NonNegative: return a >= 0 ? 1 : 0;
    default: return a == 0 ? 1 : 0;
  }
}

}  // namespace ingot::rt
