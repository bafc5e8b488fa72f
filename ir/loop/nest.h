// A loop nest, and the forms that one can take.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/loop/encoding.h"

namespace ingot::loop {

/// Runs the stores at each point.
struct Pointwise {
  bool operator==(const Pointwise&) const = default;
};

/// Combines `element` over the serial axes, then runs the stores.
struct Reduce {
  Combiner combiner = Combiner::Sum;
  Expr element;

  bool findsPosition() const { return combiner == Combiner::ArgMax || combiner == Combiner::ArgMin; }
  bool operator==(const Reduce&) const = default;
};

/// Like Reduce, but runs the stores at each point of the one serial axis.
struct Scan {
  Combiner combiner = Combiner::Sum;
  Expr element;
  bool operator==(const Scan&) const = default;
};

/// The one store receives, along the one serial axis, the positions that sort the keys stably. Its rows are
/// dense, and have room for `kRoom` times as many, which the sort may use.
struct Sort {
  static constexpr int kRoom = 4;

  /// A direct load of I32 or I64 from dense rows.
  Expr key;
  /// Only `count` places from `first` on need be right.
  Expr first;
  Expr count;
  bool operator==(const Sort&) const = default;
};

/// Runs the stores in order at each point of the serial axes. They may read what they write.
struct Update {
  bool operator==(const Update&) const = default;
};

struct Operand {
  /// One float, or a word of as many values as the contraction multiplies in a step.
  Expr value;
  /// Of the memory that `value` comes from.
  Format format;
  bool operator==(const Operand&) const = default;
};

/// Departures from the plan that an emitter's cost model gives. Tuning tries them.
struct PlanHint {
  /// The width of a register tile, or 0 for the model's.
  int panels = 0;
  /// Whether consecutive units of work share the other operand.
  bool swapsOrder = false;
  /// How much of the cache a block of weights may fill, as a multiple of the usual share.
  double blockShare = 1;
  /// On a GPU, each counted from 1: a generated kernel with that shape of tile, or the library's algorithm
  /// of that rank.
  int tile = 0;
  int algorithm = 0;
  bool operator==(const PlanHint&) const = default;
};

/// Sums products over the serial axes, then runs the stores. `left` does not depend on the last axis, the
/// columns.
struct Contraction {
  Operand left;
  Operand right;
  DType accumulator = DType::F32;
  /// A Bool that does not depend on the columns. Points where it is false are skipped.
  std::optional<Expr> condition;
  /// How often it is expected to hold.
  double conditionOdds = 0;

  /// With this, the first serial axis counts groups. Each group's integer sum begins at `groupStart`, if
  /// there is one, and is scaled and added to an f32 result.
  std::optional<Expr> groupScale;
  std::optional<Expr> groupStart;
  /// Whether the operands were rounded, so that the stores' arithmetic may be regrouped too.
  bool isApproximate = false;

  PlanHint hint;

  DType result() const { return groupScale ? DType::F32 : accumulator; }
  /// The products at each point of the serial axes.
  int depth() const { return left.format.together; }
  bool operator==(const Contraction&) const = default;
};

/// `softmax(scale * query * key + bias) * value`, over the axes of AttentionAxes. Then runs the stores.
struct Attention {
  /// The largest magnitude of an integer value, with which a block of keys' sums fit 32 bits.
  static constexpr int kMostValueLevel = 1360;

  /// Words of `format`: along the key features for the first two, and along the keys for `value`. The axis of
  /// key features counts words.
  Expr query;
  Expr key;
  Expr value;
  Format format;
  /// For an integer format, what one level of this query and of this key stands for. The stores scale the
  /// values.
  std::optional<Expr> queryStep;
  std::optional<Expr> keyStep;
  std::optional<Expr> bias;
  /// Zero where the score is the bias alone.
  std::optional<Expr> kept;
  /// The query sees only the keys before this, which never falls from one query to the next.
  std::optional<Expr> keyEnd;
  /// Both or neither, as I64 values that may depend on data. Keys outside this range have no weight.
  std::optional<Expr> seenFrom;
  std::optional<Expr> seenTo;
  /// Whether the result is one part of a sum over keys. It is then not divided by the total weight, and the
  /// last two of the value features stand for the largest score and that total.
  bool isPartial = false;
  double scale = 1;
  /// Whether a row whose scores are all -inf gives zeros rather than NaN.
  bool safe = true;
  bool operator==(const Attention&) const = default;
};

/// The application's kernel reads the whole buffers that `inputs` load from, and fills those of the stores.
/// All are row-major.
struct HostCall {
  std::string callee;
  std::vector<std::optional<Expr>> inputs;
  bool operator==(const HostCall&) const = default;
};

struct Store {
  /// A load, standing for its address.
  Expr target;
  Expr value;
  /// Stores NaN where the value is not finite, and otherwise nothing. Many points may share the target, which
  /// is zero when a call starts.
  bool marksNonFinite = false;
  bool operator==(const Store&) const = default;
};

/// Where in the graph a nest came from.
struct Provenance {
  /// The node, and the module that it was in.
  std::string label;
  std::string module;
  /// The `SourceInfo::origin` of each node whose work the nest does, if the graph has them.
  std::vector<std::string> origins;

  void inherit(const Provenance& other);
  bool operator==(const Provenance&) const = default;
};

struct Nest {
  std::variant<Pointwise, Reduce, Scan, Sort, Update, Contraction, Attention, HostCall> form;
  /// Indices whose points are independent. Once layouts are chosen, the outermost comes first.
  Shape axes;
  Shape serialAxes;
  /// All values are computed before any is stored, and then they are stored in order.
  std::vector<Store> stores;
  Provenance from;
  /// Whether an earlier nest repeats all of its checks, so that it runs only if they pass.
  bool isPrechecked = false;

  template <typename... Forms>
  bool is() const {
    return (std::holds_alternative<Forms>(form) || ...);
  }
  template <typename Form>
  const Form& as() const {
    return std::get<Form>(form);
  }
  /// Whether an emitter gives each axis a role, so that they may not be dropped or reordered.
  bool isTiled() const { return is<Contraction, Attention>(); }
  std::string_view formName() const;

  /// The form's own expressions.
  std::vector<Expr> operands() const;
  /// Those, and then each store's target and value.
  std::vector<Expr> expressions() const;
  std::vector<Expr> reads() const;
  void transform(const std::function<Expr(const Expr&)>& change);
  /// Substitutes in the expressions and leaves the lists of axes to the caller.
  void substitute(std::span<const Sym> old, std::span<const Sym> values);
  /// Gives the stores `result` in place of what the nest reduces to.
  void replaceReduced(const Expr& result);
  /// Names axes by position, so that equal nests are written alike.
  void renameAxes();

  bool operator==(const Nest&) const = default;
};

/// A contraction's parallel axes by role. The second operand and the condition depend on no row axis.
struct ProductAxes {
  explicit ProductAxes(const Nest& nest);
  Shape batch;
  Shape rows;
  Sym column;
};

/// Whether the value uses what the nest reduces to, or one of the axes `rows`.
bool variesWithRows(const Expr& value, const Shape& rows);

/// An attention's four parallel and two serial axes, in order.
struct AttentionAxes {
  explicit AttentionAxes(const Nest& nest);
  Sym batch;
  Sym query;
  Sym head;
  Sym valueFeature;
  Sym key;
  Sym keyFeature;
};

/// Indices named `prefix` and their position.
Shape makeAxes(std::string_view prefix, const Shape& extents);
Shape extentsOf(std::span<const Sym> axes);
inline Sym countOf(std::span<const Sym> axes) { return product(extentsOf(axes)); }

}  // namespace ingot::loop
