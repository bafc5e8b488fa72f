// The loop IR: buffers, and loop nests that fill them.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <memory>
#include "ir/loop/expr.h"
#include "ir/tensor/tensor.h"

namespace ingot::loop {

struct Buffer {
  enum class Role : uint8_t { Temporary, Input, Output, Weight, State };
  Role role = Role::Temporary;
  std::string name;
  DType dtype = DType::F32;
  Shape sizes;
  /// The physical layout, which passes choose for temporaries and weights. The rest are row-major.
  std::optional<Shape> strides;
  /// A weight's values, or a state's first values. A weight that is prepared at load has none.
  Tensor data;
  /// The names under which a weight, or a preparation's input, is given at load.
  std::vector<std::string> externalNames;
  /// For an input that is an integer and not a tensor, that integer.
  std::optional<Sym> number;
  /// The input or state whose final value this is. Until re-inplacing, nothing writes those directly, so
  /// that nests can be reordered freely.
  std::optional<BufferId> finalValueOf;
  /// Computed for the faults that it may report, although nothing reads it.
  bool isAssertion = false;

  /// The elements from the first to the last, once the layout is chosen.
  Sym span() const;
  Sym offsetOf(const Shape& indices) const;
};

struct Store {
  /// A load, standing for its address.
  Expr target;
  Expr value;

  bool operator==(const Store&) const = default;
};

struct Nest {
  enum class Form : uint8_t {
    /// Runs the stores at each point.
    Pointwise,
    /// Combines `operands[0]` over the serial axes, then runs the stores.
    Reduce,
    /// Like Reduce, but runs the stores at each point of the one serial axis.
    Scan,
    /// The one store receives, along the one serial axis, the positions that sort `operands[0]`. ArgMax
    /// means descending.
    Sort,
    /// Runs the stores in order at each point of the serial axes. They may read what they write.
    Update,
    /// Sums `operands[0] * operands[1]`, both f32, over the serial axes, then runs the stores. The first does
    /// not depend on the last axis, the columns. Once packed, the second has them in panels. With integer
    /// operands each is a pair, of i16 in an i32 and of i8 in an i16, and the sum of both products is i32.
    Contraction,
    /// Axes are batch, query, head and value feature; serial axes are key and key feature; operands are
    /// query, key, value, perhaps a bias, and perhaps a mask that is zero where the score is the bias alone,
    /// all f32. Then runs the stores.
    Attention,
    /// The application's kernel `callee` reads the whole buffers that the operands load from, and fills those
    /// of the stores. All are row-major. An operand that is not a load stands for None.
    HostCall,
  };
  Form form = Form::Pointwise;
  /// Indices whose points are independent. Once layouts are chosen, the outermost comes first.
  Shape axes;
  Shape serialAxes;
  Combiner combiner = Combiner::Sum;
  std::vector<Expr> operands;
  /// All values are computed before any is stored, and then they are stored in order.
  std::vector<Store> stores;
  /// A Bool that is expected to be false nearly everywhere. A contraction that has one skips the other
  /// points. It does not depend on the columns.
  std::optional<Expr> condition;
  double scale = 1;
  bool causal = false;
  /// Whether an attention row whose scores are all -inf gives zeros rather than NaN.
  bool safe = true;
  std::string callee;
  /// The graph node that this came from.
  std::string label;
  /// The module that that node was in.
  std::string module;
  /// The `SourceInfo::origin` of each node whose work this does, if the graph has them.
  std::vector<std::string> origins;

  /// Whether an emitter gives each axis a role, so that they may not be dropped or reordered.
  bool isTiled() const { return form == Form::Contraction || form == Form::Attention; }
  /// Operands, then each store's target and value, then the condition.
  std::vector<Expr> expressions() const;
  std::vector<Expr> reads() const;
  void transform(const std::function<Expr(const Expr&)>& change);
  /// Substitutes in the expressions and leaves the lists of axes to the caller.
  void substitute(std::span<const Sym> from, std::span<const Sym> to);
  /// Names axes by position, so that equal nests are written alike.
  void renameAxes();
  /// Notes that this now does the work of `other` too.
  void inheritOrigins(const Nest& other);

  bool operator==(const Nest&) const = default;
};

/// One step of the schedule. Several nests share their first `sharedAxes` axes, and run one after another at
/// each point of those.
struct Kernel {
  std::vector<Nest> nests;
  size_t sharedAxes = 0;
  /// Temporaries that hold nothing from one point of the shared axes to the next, and so live in the memory
  /// of the thread that works on it. Each has this many f32 elements.
  std::vector<std::pair<BufferId, int64_t>> locals;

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

  BufferId add(Buffer buffer);
  Expr load(BufferId buffer, Shape indices) const;
};

/// Indices named `prefix` and their position.
Shape makeAxes(std::string_view prefix, const Shape& extents);
Shape extentsOf(std::span<const Sym> axes);
/// Between a point and its row-major position.
Sym flatten(const Shape& indices, const Shape& extents);
Shape unflatten(const Sym& position, const Shape& extents);
/// A plausible value, for choices that affect only speed.
int64_t estimate(const Sym& size);
int64_t estimatePoints(std::span<const Sym> axes);

std::string_view name(Nest::Form form);
std::string toString(const Kernel& kernel);
std::string toString(const Program& program);

}  // namespace ingot::loop
