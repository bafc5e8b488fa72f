// A thin layer over MLIR's builder. It keeps MLIR's slow headers out of the emitters, and places each pure
// operation once, outside every loop that it does not depend on, so that LLVM has little left to optimize.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace mlir {
class Operation;
}

namespace ingot::cpu {

class Builder;

enum class Element : uint8_t { Bit, I8, I16, I32, I64, BF16, F16, F32, F64, Pointer };

constexpr bool isFloat(Element element) { return element >= Element::BF16 && element <= Element::F64; }
int bitWidth(Element element);

/// A scalar or a vector. Operations broadcast scalars as needed.
struct Value {
  Builder* builder = nullptr;
  void* handle = nullptr;
  Element element = Element::I64;
  int lanes = 1;
  /// How many loops and branches enclose its definition.
  int depth = 0;

  explicit operator bool() const { return handle != nullptr; }
};
using Values = std::vector<Value>;

/// Integer operations are signed unless named otherwise. Float comparisons are false for NaN, except Ne.
enum class Op : uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Rem,
  DivUnsigned,
  RemUnsigned,
  And,
  Or,
  Xor,
  Shl,
  Shr,
  ShrUnsigned,
  Eq,
  Ne,
  Lt,
  Le,
  LtUnsigned,
  LeUnsigned,
  CopySign,
  Neg,
  Abs,
  Floor,
  Ceil,
  Trunc,
  Round,
  Sqrt,
  Fma,
  Select
};

class Builder {
 public:
  using LoopBody = std::function<Values(Value index, const Values& carried)>;

  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  mlir::Operation* module() const;
  std::string text() const;

  /// Adds a function with the signature of abi::Kernel.
  void function(const std::string& name,
                const std::function<void(Value call, Value tile, Value scratch)>& body);
  /// Runs `body` for indices in [0, end), `step` apart, and gives the last values carried.
  Values loop(Value end, const Values& carried, const LoopBody& body, int64_t step = 1);
  /// Gives `body`'s values if `condition` holds and `otherwise` if not. Nothing moves out of the branch.
  Values when(Value condition, const Values& otherwise, const std::function<Values()>& body);
  void when(Value condition, const std::function<void()>& body);

  /// Runs `body` as a function of its own, so that nothing around it competes for its registers.
  void isolated(const std::function<void()>& body);
  /// Keeps the vectors of words that `body` loads in their place. LLVM would otherwise gather neighbouring
  /// loads of an unrolled loop at its top, and spill accumulators to hold them.
  void inOrder(const std::function<void()>& body);

  /// Runs `body` for each index below `count`, and alternates the operations of the calls, which must not
  /// meet in memory. A processor looks too few instructions ahead to overlap long chains by itself.
  void interleaved(int64_t count, const std::function<void(int64_t index)>& body);

  Value integer(int64_t value, Element element = Element::I64, int lanes = 1);
  Value real(double value, Element element = Element::F32, int lanes = 1);
  /// 0, step, 2 * step, ...
  Value steps(int64_t step, Element element, int lanes);

  Value apply(Op op, Values operands);
  Value broadcast(Value value, int lanes);
  /// Between numeric types; a Bit counts as unsigned. A float that does not fit gives an undefined integer.
  Value convert(Value value, Element element, bool isUnsigned = false);
  /// A vector keeps its size, and so changes its lanes for an element of another width.
  Value bitcast(Value value, Element element);
  /// Lanes of `b` are numbered after those of `a`.
  Value shuffle(Value a, Value b, std::span<const int64_t> lanes);
  Value extract(Value vector, Value lane);
  Value insert(Value vector, Value lane, Value scalar);
  Value any(Value mask);
  /// An LLVM intrinsic without effects. `name` must outlive the builder.
  Value intrinsic(std::string_view name, const Values& operands, Element element, int lanes);

  /// `count` elements further on. A vector of counts gives a vector of pointers.
  Value advance(Value pointer, Element element, Value count);
  /// Consecutive elements, or a gather from a vector of pointers. Lanes outside `mask` are zero.
  Value load(Value pointer, Element element, int lanes, Value mask = {});
  /// A load of memory that the function never writes, which may therefore be shared and moved.
  Value loadInvariant(Value pointer, Element element, int lanes, Value mask = {});
  void store(Value pointer, Value value, Value mask = {});
  /// `level` is the cache to fill: 1 or 2.
  void prefetch(Value pointer, int level);
  /// An LLVM intrinsic that gives no value.
  void effect(std::string_view name, const Values& operands);
  Value call(Value function, std::optional<Element> result, const Values& arguments);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// `number` in the element type of `like`.
Value constantLike(Value like, double number);

inline Value apply(Op op, const Values& operands) { return operands.front().builder->apply(op, operands); }
inline Value select(Value condition, Value a, Value b) { return apply(Op::Select, {condition, a, b}); }
inline Value fma(Value a, Value b, Value c) { return apply(Op::Fma, {a, b, c}); }
inline Value equal(Value a, Value b) { return apply(Op::Eq, {a, b}); }
inline Value isNaN(Value a) { return apply(Op::Ne, {a, a}); }
inline Value operator+(Value a, Value b) { return apply(Op::Add, {a, b}); }
inline Value operator-(Value a, Value b) { return apply(Op::Sub, {a, b}); }
inline Value operator*(Value a, Value b) { return apply(Op::Mul, {a, b}); }
inline Value operator/(Value a, Value b) { return apply(Op::Div, {a, b}); }
inline Value operator&(Value a, Value b) { return apply(Op::And, {a, b}); }
inline Value operator|(Value a, Value b) { return apply(Op::Or, {a, b}); }
inline Value operator<(Value a, Value b) { return apply(Op::Lt, {a, b}); }
inline Value operator<=(Value a, Value b) { return apply(Op::Le, {a, b}); }
inline Value operator~(Value a) { return apply(Op::Xor, {a, constantLike(a, -1)}); }
/// These keep a NaN in `value`, and ignore one in `limit`.
inline Value atLeast(Value value, Value limit) { return select(value < limit, limit, value); }
inline Value atMost(Value value, Value limit) { return select(limit < value, limit, value); }

}  // namespace ingot::cpu
