// The closed set of functions on single elements, shared by the graph, the interpreter and the loop IR.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ingot {

/// Operands share one dtype, except Where's condition. Integers wrap. On Bool, Add and Max are "or", and Mul
/// and Min are "and".
enum class ScalarOp : uint8_t {
  /// To Bool is `!= 0`. Float to integer truncates through i64, with NaN and overflow giving its minimum.
  Cast,
  /// The same bits as another dtype of the same size. Neither is Bool, and a half type is not widened.
  Bitcast,
  Neg,
  Abs,
  /// Bitwise, so logical on Bool.
  Not,
  // Floats only. Round takes ties to even.
  Floor,
  Ceil,
  Trunc,
  Round,
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Erfc,
  Lgamma,
  Add,
  Sub,
  Mul,
  /// As in C: integers truncate and a remainder has the dividend's sign. Integer division by zero is an
  /// error, and the minimum divided by -1 wraps.
  Div,
  Rem,
  /// NaN wins.
  Max,
  Min,
  // Floats only.
  Pow,
  Atan2,
  CopySign,
  /// A shift by a negative count, or by the width or more, shifts every bit out.
  And,
  Or,
  Xor,
  Shl,
  Shr,
  // These give Bool.
  Eq,
  Ne,
  Lt,
  Le,
  /// `a ? b : c`.
  Where,
  /// `a * b + c` on floats, rounded once or twice as the target prefers.
  Fma,
};

constexpr int arity(ScalarOp op) {
  if (op < ScalarOp::Add) return 1;
  return op < ScalarOp::Where ? 2 : 3;
}
constexpr bool isComparison(ScalarOp op) { return op >= ScalarOp::Eq && op <= ScalarOp::Le; }

/// Max and Min propagate NaN. ArgMax and ArgMin give the first extreme's row-major position among the reduced
/// dimensions, with NaN as the extreme.
enum class Combiner : uint8_t { Sum, Prod, Max, Min, ArgMax, ArgMin };

/// In lower case: "add", "copysign", "argmax".
std::string_view name(ScalarOp op);
std::string_view name(Combiner combiner);
std::optional<ScalarOp> scalarOpFromName(std::string_view name);
std::optional<Combiner> combinerFromName(std::string_view name);

}  // namespace ingot
