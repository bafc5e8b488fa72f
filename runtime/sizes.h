// Works out an entry point's size expressions from its inputs' sizes, and checks those sizes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/manifest.h"

namespace ingot::rt {

class Sizes {
 public:
  Sizes(const Manifest& manifest, const format::Entry& entry);

  /// The sizes of an input, to be filled in before `solve`.
  std::span<int64_t> input(size_t index) { return inputs_[index]; }

  /// Likewise the value of an input that is a number.
  int64_t& number(size_t index) { return numbers_[index]; }
  /// Throws Failure unless the inputs' sizes are in range, agree with each other and meet the guards.
  void solve();
  int64_t operator[](format::Formula formula) const { return values_[formula]; }

 private:
  void checkRanges() const;
  void checkAgreement();
  /// Evaluates no further than it must, so that a guard is reported before the overflow that it rules out.
  int64_t evaluateThrough(format::Formula last);
  int64_t evaluate(const format::Expression& expression) const;

  const Manifest& manifest_;
  const format::Entry& entry_;
  std::vector<std::vector<int64_t>> inputs_;
  std::vector<int64_t> numbers_;
  std::vector<int64_t> values_;
  size_t evaluated_ = 0;
};

}  // namespace ingot::rt
