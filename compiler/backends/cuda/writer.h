// Prints the body of one CUDA function: its lines, its variables and its index arithmetic.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <map>
#include <string>

#include "ir/sym/sym.h"
#include "ir/tensor/dtype.h"

namespace ingot::cuda {

/// The prelude's name for a value of this type, and for an element in memory.
std::string_view typeName(DType dtype);
std::string_view storedTypeName(DType dtype);

/// An index variable is a `Sym::index` of the same name, so it must be within its extent wherever it is used.
class Writer {
 public:
  /// Size symbol `i` is the parameter `n<i>`.
  explicit Writer(const Shape& symbols);

  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    addLine(fmt::vformat(format, fmt::make_format_args(args...)));
  }
  /// `head { body }tail`.
  void block(const std::string& head, const std::function<void()>& body, std::string_view tail = "");
  /// An empty condition always holds.
  void when(const std::string& condition, const std::function<void()>& body);
  /// Runs `body` for `first`, `first + step` and so on below `count`.
  void loop(std::string_view prefix, const std::string& first, const Sym& count, int64_t step,
            const std::function<void(const Sym& index)>& body);
  /// A loop from zero whose index may select registers.
  void unrolled(std::string_view prefix, int64_t count, const std::function<void(const Sym& index)>& body);

  /// What `body` writes, one level deeper, for `paste` to add once its head is known.
  std::string aside(const std::function<void()>& body);
  void paste(const std::string& lines) { text_ += lines; }

  /// A name that nothing else in the function has.
  std::string fresh(std::string_view prefix);
  /// Declares a variable whose value may overshoot `extent` by a block's worth.
  Sym define(std::string_view prefix, const std::string& value, const Sym& extent);
  /// Declares the indices of the point at a row-major position. The last is a multiple of `lanes`.
  Shape split(const Sym& position, std::span<const Sym> axes, int64_t lanes = 1);

  /// In 32 bits where that provably suffices.
  std::string index(const Sym& value) const;
  /// The test that keeps `variable` within its extent, or nothing if that is a multiple of `granule`.
  std::string inRange(const Sym& variable, int64_t granule) const;

  const std::string& text() const { return text_; }

 private:
  void addLine(const std::string& line);
  std::string atom(const Atom& atom) const;
  std::string operand(const Sym& value) const;

  std::string text_;
  size_t depth_ = 1;
  std::map<std::string, std::string> parameters_;
  std::map<std::string, int, std::less<>> uses_;
};

/// Joins conditions, of which the empty ones always hold.
std::string both(const std::string& a, const std::string& b);

}  // namespace ingot::cuda
