// The loop IR: buffers, and loop nests that fill them.
#pragma once

#include <memory>
#include <utility>

#include "ir/loop/nest.h"

namespace ingot::loop {

struct Buffer {
  enum class Role : uint8_t { Temporary, Input, Output, Weight, State };
  Role role = Role::Temporary;
  std::string name;
  DType dtype = DType::F32;
  Shape sizes;
  /// The physical layout, which passes choose for temporaries and weights. The rest are row-major.
  std::optional<Shape> strides;
  /// For a contraction's second operand in panels. `dtype` and `sizes` are then those of its words.
  std::optional<Encoding> encoding;
  /// A weight's values, or a state's first values. A weight that is prepared at load has none.
  Tensor data;
  /// The names under which a weight, or a preparation's input, is given at load.
  std::vector<std::string> externalNames;
  /// For an input that is an integer and not a tensor, that integer.
  std::optional<Sym> number;
  /// For an input or an output: its last dimension pairs the parts of what the caller sees as complex
  /// numbers.
  bool holdsComplex = false;
  /// The input or state whose final value this is. Until re-inplacing, nothing writes those directly, so
  /// that nests can be reordered freely.
  std::optional<BufferId> finalValueOf;
  /// Computed for the faults that it may report, although nothing reads it.
  bool isAssertion = false;
  /// Its writers fill it side by side, as for padding or concatenation, and none stores over what another
  /// computed.
  bool hasDisjointParts = false;

  /// Whether it matters only to the nests that read it.
  bool isInternal() const { return role == Role::Temporary && !finalValueOf && !isAssertion; }
  /// The elements from the first to the last, once the layout is chosen.
  Sym span() const;
  Sym offsetOf(const Shape& indices) const;
};

/// One step of the schedule. Several nests share their first `sharedAxes` axes, and run one after another at
/// each point of those.
struct Kernel {
  /// Consecutive nests that would be a kernel by themselves.
  struct Part {
    size_t length = 0;
    size_t sharedAxes = 0;
    /// Whether each block of threads runs all of it before its share of the others. It stores only to locals.
    bool isPrologue = false;
    bool operator==(const Part&) const = default;
  };

  std::vector<Nest> nests;
  size_t sharedAxes = 0;
  /// Temporaries that hold nothing from one point of the shared axes to the next, and so live in the memory
  /// of the thread that works on it. Each has this many elements.
  std::vector<std::pair<BufferId, int64_t>> locals;
  /// If there are any, the kernel runs these side by side, and none needs what another stores.
  std::vector<Part> parts;

  /// Each part with the locals that only it uses, or else the whole.
  std::vector<Kernel> pieces() const;
  bool hasPrologue() const { return !parts.empty() && parts.front().isPrologue; }
  /// The nest that the kernel is named after.
  const Nest& leader() const { return nests[hasPrologue() ? parts.front().length : 0]; }
  bool uses(BufferId buffer) const;
  bool operator==(const Kernel&) const = default;
};

struct Program {
  /// Inputs and outputs come in the entry point's order.
  std::vector<Buffer> buffers;
  /// In execution order. Grouping moves them into `kernels`.
  std::vector<Nest> nests;
  std::vector<Kernel> kernels;
  /// The messages of run-time checks, with `{value}` and `{limit}` to be filled in.
  std::vector<std::string> faults;
  std::vector<Guard> guards;
  /// Computes the weights without data, once, from external ones. It numbers them as this program does.
  std::shared_ptr<Program> preparation;
  /// Has the external weights as its outputs, and computes them from the prepared ones.
  std::shared_ptr<Program> recovery;

  BufferId add(Buffer buffer);
  /// Adds contiguous data in the layout that it has.
  BufferId addWeight(std::string name, const Tensor& data, std::optional<Encoding> encoding = {});
  Expr load(BufferId buffer, Shape indices) const;
  /// As f32, the value of an encoded buffer at indices that may be indirect ones of `operands`.
  Expr decode(BufferId buffer, const Shape& indices, const std::vector<Expr>& operands = {}) const;
};

/// Between a point and its row-major position.
Sym flatten(const Shape& indices, const Shape& extents);
Shape unflatten(const Sym& position, const Shape& extents);
/// A plausible value, for choices that affect only speed.
int64_t estimate(const Sym& size);
int64_t estimatePoints(std::span<const Sym> axes);

std::string toString(const Kernel& kernel);
std::string toString(const Program& program);

}  // namespace ingot::loop
