#include "compiler/backends/cpu/evaluator.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdlib>

#include "compiler/backends/cpu/dot_products.h"
#include "compiler/backends/cpu/vector_math.h"
#include "ir/support/error.h"
#include "runtime/kernel_abi.h"

namespace ingot::cpu {
namespace {

using loop::Expr;

/// A gather whose lanes are at most this far apart can use 32-bit offsets.
constexpr int64_t kNearStride = int64_t{1} << 24;

constexpr int64_t kMostWindowOutputs = 8;

Element storedElement(DType dtype) { return dtype == DType::Bool ? Element::I8 : elementOf(dtype); }

Value activeOnly(Value condition, const Point& point) {
  return point.mask && condition.lanes > 1 ? condition & point.mask : condition;
}

}  // namespace

Point Point::with(const Sym& axis, const Sym& value, Value laneMask) const {
  Point point = with({&axis, 1}, {&value, 1});
  if (laneMask) point.mask = laneMask;
  return point;
}

Point Point::with(std::span<const Sym> moreAxes, std::span<const Sym> moreValues) const {
  Point point = *this;
  point.axes.insert(point.axes.begin(), moreAxes.begin(), moreAxes.end());
  point.values.insert(point.values.begin(), moreValues.begin(), moreValues.end());
  return point;
}

Evaluator::Evaluator(Builder& builder, const Target& target, const loop::Signature& signature, Value call,
                     Value scratch)
    : builder_(builder),
      target_(target),
      arithmetic_(builder, target, call),
      call_(call),
      scratch_(scratch),
      lane_(bind(builder.steps(1, Element::I64, target.lanes), target.lanes)) {
  const Value sizes = arithmetic_.pointerField(call, offsetof(abi::KernelCall, sizes));
  for (int64_t i = 0; i < std::ssize(signature.symbols); ++i) {
    leaves_[signature.symbols[i].asAtom()->name] =
        builder.loadInvariant(advance(sizes, Element::I64, i), Element::I64, 1);
  }
  for (const auto& [buffer, elements] : signature.kernel.locals) locals_[buffer] = reserveScratch(elements);
  // Read here, because a load inside a branch would not move out of the loops around it.
  for (loop::BufferId id = 0; id < std::ssize(signature.buffers); ++id) bufferPointer(id);
  for (const loop::Nest& nest : signature.kernel.nests) {
    for (const loop::Store& store : nest.stores) written_.insert(store.target->buffer);
  }
}

Sym Evaluator::bind(Value value, const Sym& extent) {
  const std::string name = fmt::format("#{}", leaves_.size());
  leaves_[name] = value;
  bool fixed = true;
  forEachLeaf(extent, [&](const Sym& leaf) { fixed = fixed && leaf.asAtom()->kind == Atom::Kind::Symbol; });
  if (fixed) return Sym::index(name, extent);
  const int64_t limit = bounds(extent).max;
  return Sym::index(name, limit < kNearStride ? Sym(limit) : Sym::symbol("#any"));
}

bool Evaluator::varies(const Sym& value) const {
  bool found = false;
  forEachLeaf(value, [&](const Sym& leaf) { found = found || leaves_.at(leaf.asAtom()->name).lanes > 1; });
  return found;
}

Value Evaluator::quotient(const Atom& atom) {
  Value a = index(atom.a);
  Value b = index(atom.b);
  // A divisor can be zero only where the result is not used, but the division may run all the same.
  if (!atom.b.isConstant()) b = select(equal(b, builder_.integer(0)), builder_.integer(1), b);
  const Range numerator = bounds(atom.a);
  if (numerator.min < 0 || bounds(atom.b).min < 0) {
    const Value rest = apply(Op::Rem, {a, b});
    const Value roundedUp =
        apply(Op::Ne, {rest, constantLike(rest, 0)}) & (apply(Op::Xor, {rest, b}) < constantLike(rest, 0));
    return a / b - builder_.convert(roundedUp, Element::I64);
  }
  if (a.lanes > 1 && std::max(numerator.max, bounds(atom.b).max) <= INT32_MAX) {
    a = builder_.convert(a, Element::I32);
    b = builder_.convert(b, Element::I32);
  }
  return builder_.convert(apply(Op::DivUnsigned, {a, b}), Element::I64, true);
}

Value Evaluator::atom(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::FloorDiv: return quotient(atom);
    case Atom::Kind::Min: return atMost(index(atom.a), index(atom.b));
    case Atom::Kind::Max: return atLeast(index(atom.a), index(atom.b));
    case Atom::Kind::NonNegative: return builder_.convert(builder_.integer(0) <= index(atom.a), Element::I64);
    case Atom::Kind::Zero: return builder_.convert(equal(index(atom.a), builder_.integer(0)), Element::I64);
    default:
      if (!leaves_.contains(atom.name)) bug("the index {} is not bound", atom.name);
      return leaves_.at(atom.name);
  }
}

/// The terms other than the constant, those of outer loops first, so that partial sums leave inner loops.
Values Evaluator::termsOf(const Sym& value) {
  const auto insert = [](Values& values, Value value) {
    const auto rank = [](const Value& part) { return std::pair(part.lanes, part.depth); };
    values.insert(std::ranges::upper_bound(values, rank(value), {}, rank), value);
  };
  Values terms;
  for (const Term& term : value.terms()) {
    Values factors;
    int64_t coefficient = term.coefficient;
    for (const auto& factor : term.factors) {
      const auto counter = counters_.find(factor->name);
      const bool counted = counter != counters_.end() && coefficient % counter->second.second == 0;
      if (counted) coefficient /= counter->second.second;
      insert(factors, counted ? counter->second.first : atom(*factor));
    }
    if (coefficient != 1) insert(factors, builder_.integer(coefficient));
    Value total = factors.front();
    for (const Value& factor : std::span(factors).subspan(1)) total = total * factor;
    insert(terms, total);
  }
  return terms;
}

Value Evaluator::index(const Sym& value) {
  Value total;
  for (const Value& term : termsOf(value)) total = total ? total + term : term;
  const Value constant = builder_.integer(value.constantTerm());
  if (!total) return constant;
  return value.constantTerm() == 0 ? total : total + constant;
}

/// The constant comes last, where it becomes part of the instruction.
Value Evaluator::advance(Value pointer, Element element, const Sym& offset) {
  for (const Value& term : termsOf(offset)) pointer = builder_.advance(pointer, element, term);
  return offset.constantTerm() == 0
             ? pointer
             : builder_.advance(pointer, element, builder_.integer(offset.constantTerm()));
}

Values Evaluator::repeat(const Sym& count, const Values& carried, const Body& body, int64_t stride) {
  if (bounds(count).max <= 0) return carried;
  if (count == 1) return body(0, carried);
  const auto trip = [&](Value counter, const Values& inner) {
    if (stride == 1) return body(bind(counter, count), inner);
    const Sym i = bind(apply(Op::DivUnsigned, {counter, builder_.integer(stride)}), count);
    counters_[i.asAtom()->name] = {counter, stride};
    return body(i, inner);
  };
  return builder_.loop(index(count * stride), carried, trip, stride);
}

void Evaluator::repeat(const Sym& count, const std::function<void(const Sym& index)>& body) {
  repeat(count, {}, [&](const Sym& i, const Values&) {
    body(i);
    return Values();
  });
}

Values Evaluator::sweep(std::span<const Sym> axes, const Point& point, const Values& carried,
                        const std::function<Values(const Point&, const Values&)>& body) {
  if (axes.empty()) return body(point, carried);
  return repeat(axes[0].extent(), carried, [&](const Sym& i, const Values& inner) {
    return sweep(axes.subspan(1), point.with(axes[0], i), inner, body);
  });
}

Values Evaluator::forEachVector(const Sym& extent, const Sym& first, const Sym& count, const Values& carried,
                                const VectorBody& body) {
  const Sym whole = floorDiv(extent, lanes());
  const Sym rest = extent - whole * lanes();
  const auto wholeVector = [&](const Sym& i, const Values& inner) { return body(first + i, {}, inner); };
  const Values results = repeat(min(count, whole - first), carried, wholeVector, lanes());
  const Sym reachesRest = min(isLessEqual(first, whole), isLess(whole, first + count));
  return when(min(isLess(0, rest), reachesRest), results,
              [&] { return body(whole, index(lane_) < index(rest), results); });
}

Values Evaluator::when(const Sym& condition, const Values& otherwise, const std::function<Values()>& body) {
  if (condition.isConstant()) return condition == 0 ? otherwise : body();
  return builder_.when(apply(Op::Ne, {index(condition), builder_.integer(0)}), otherwise, body);
}

void Evaluator::when(const Sym& condition, const std::function<void()>& body) {
  when(condition, {}, [&] {
    body();
    return Values();
  });
}

void Evaluator::overlapping(int64_t count, const std::function<void(int64_t)>& body) {
  const int64_t groups = ceilDiv(count, chains()).value();
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t first = group * count / groups;
    builder_.interleaved(((group + 1) * count / groups) - first, [&](int64_t i) { body(first + i); });
  }
}

Value Evaluator::bufferPointer(loop::BufferId buffer) {
  if (locals_.contains(buffer)) return advance(scratch_, Element::F32, locals_.at(buffer));
  return arithmetic_.pointerField(arithmetic_.pointerField(call_, offsetof(abi::KernelCall, buffers)),
                                  buffer * sizeof(void*));
}

Evaluator::Access Evaluator::access(const Expr& load, const Point& point, Memo& memo) {
  Sym offset = loop::substitute(load->indices[0], point.axes, point.values);
  Values indirect;
  for (const Expr& operand : load->operands) indirect.push_back(evaluate(operand, point, memo));
  offset = substitute(offset, [&](const Atom& leaf) -> std::optional<Sym> {
    const auto operand = loop::indirectOperand(leaf);
    return operand ? std::optional(bind(indirect[*operand], leaf.a)) : std::nullopt;
  });
  const Element element = storedElement(load->dtype);
  const Value base = bufferPointer(load->buffer);
  if (!varies(offset)) return {advance(base, element, offset), 1};
  const auto stride = coefficientOf(offset, lane_);
  if (stride && stride->isConstant() && std::abs(stride->value()) < kNearStride &&
      !varies(offset - *stride * lane_)) {
    const Value first = advance(base, element, offset - *stride * lane_);
    return {*stride == 1
                ? first
                : builder_.advance(first, element, builder_.steps(stride->value(), Element::I32, lanes())),
            lanes()};
  }
  return {builder_.advance(base, element, index(offset)), lanes()};
}

Value Evaluator::addressOf(const Expr& load, const Point& point) {
  const Sym offset = loop::substitute(load->indices[0], point.axes, point.values);
  return advance(bufferPointer(load->buffer), storedElement(load->dtype),
                 loop::substitute(offset, Shape{lane_}, Shape{0}));
}

Value Evaluator::addressOfRow(const Expr& load, const Point& point) {
  Memo memo;
  return access(load, point, memo).pointer;
}

Value Evaluator::evaluateLoad(const Expr& load, const Point& point, Memo& memo) {
  const auto [pointer, width] = access(load, point, memo);
  const Element element = storedElement(load->dtype);
  const Value value = written_.contains(load->buffer)
                          ? builder_.load(pointer, element, width, point.mask)
                          : builder_.loadInvariant(pointer, element, width, point.mask);
  return load->dtype == DType::Bool ? arithmetic_.cast(value, DType::U8, DType::Bool) : value;
}

Value Evaluator::evaluateApply(const Expr& expr, const Point& point, Memo& memo) {
  if (const auto other = besideConstant(expr, ScalarOp::Add, 1); other && other->is(ScalarOp::Exp))
    return onePlusExp(evaluate((*other)->operands[0], point, memo));
  // Otherwise a chain of multiply-adds would load all its factors first, and spill them.
  if (expr.is(ScalarOp::Fma)) evaluate(expr->operands.back(), point, memo);
  Values operands;
  for (const Expr& operand : expr->operands) operands.push_back(evaluate(operand, point, memo));
  const DType dtype = expr->operands.back()->dtype;
  if (const auto rounded = expr->mayFlush ? roundWithDotProductUnit(operands[0], target_) : std::nullopt)
    return *rounded;
  if (expr->op == ScalarOp::Cast) return arithmetic_.cast(operands[0], dtype, expr->dtype);
  if (expr->op == ScalarOp::Bitcast) return builder_.bitcast(operands[0], elementOf(expr->dtype));
  if (expr->fault >= 0) {
    const Value zero = builder_.integer(0);
    arithmetic_.report(activeOnly(equal(operands[1], constantLike(operands[1], 0)), point), expr->fault, zero,
                       zero);
  }
  return arithmetic_.compute(expr->op, dtype, operands);
}

Evaluator::CheckedIndex Evaluator::checkIndex(const Expr& expr, const Point& point, Memo& memo) {
  const Value given = evaluate(expr->operands[0], point, memo);
  const Value limit = index(expr->integer);
  const Value position = expr->wrap ? select(given < builder_.integer(0), given + limit, given) : given;
  return {given, position, apply(Op::LtUnsigned, {position, limit})};
}

Value Evaluator::evaluateChecked(const Expr& expr, const Point& point, Memo& memo) {
  const auto [given, position, valid] = checkIndex(expr, point, memo);
  arithmetic_.report(activeOnly(~valid, point), expr->fault, given, index(expr->integer));
  return select(valid, position, builder_.integer(0));
}

Value Evaluator::evaluate(const Expr& expr, const Point& point, Memo& memo) {
  if (const auto found = memo.find(expr); found != memo.end()) return found->second;
  for (const auto& [given, value] : point.loaded) {
    if (given == expr) return value;
  }
  Value value;
  switch (expr->kind) {
    case Expr::Kind::Real: value = builder_.real(expr->real, elementOf(expr->dtype)); break;
    case Expr::Kind::Integer:
      value = expr->integer.isConstant() ? builder_.integer(expr->integer.value(), elementOf(expr->dtype))
                                         : index(loop::substitute(expr->integer, point.axes, point.values));
      break;
    case Expr::Kind::Reduced: value = point.reduced; break;
    case Expr::Kind::Load: value = evaluateLoad(expr, point, memo); break;
    case Expr::Kind::Apply: value = evaluateApply(expr, point, memo); break;
    case Expr::Kind::Checked: value = evaluateChecked(expr, point, memo); break;
  }
  return memo[expr] = value;
}

Value Evaluator::evaluate(const Expr& expr, const Point& point) {
  Memo memo;
  return evaluate(expr, point, memo);
}

void Evaluator::runStores(const std::vector<loop::Store>& stores, const Point& point) {
  Memo memo;
  std::vector<Expr> values;
  for (const loop::Store& store : stores) {
    if (!store.marksNonFinite && stores.size() > 1) values.push_back(store.value);
  }
  // A window's neighbouring outputs share loads, which would have to be kept from one group to the next.
  const auto compute = [&](int64_t i) { evaluate(values[i], point, memo); };
  const auto count = std::ssize(values);
  count <= kMostWindowOutputs ? builder_.interleaved(count, compute) : overlapping(count, compute);
  std::vector<std::tuple<Access, Value, Value>> pending;
  for (const auto& [target, expr, marksNonFinite] : stores) {
    if (marksNonFinite) {
      noteMark(access(target, point, memo), evaluate(expr, point, memo), point.mask);
      continue;
    }
    const Value value = builder_.convert(evaluate(expr, point, memo), storedElement(target->dtype));
    // A bad index must not change an element of an input or a state that the caller never named.
    Value allowed;
    for (const Expr& operand : target->operands) {
      if (operand->kind != Expr::Kind::Checked) continue;
      const Value valid = checkIndex(operand, point, memo).valid;
      allowed = allowed ? allowed & valid : valid;
    }
    pending.emplace_back(access(target, point, memo), value, allowed);
  }
  for (const auto& [place, value, allowed] : pending) {
    const Value fitted = place.lanes == 1 ? builder_.extract(value, builder_.integer(0))
                                          : builder_.broadcast(value, place.lanes);
    const Value pointer = place.pointer;
    if (!allowed) {
      builder_.store(pointer, fitted, point.mask);
    } else if (allowed.lanes > 1 && place.lanes > 1) {
      builder_.store(pointer, fitted, activeOnly(allowed, point));
    } else {
      builder_.when(builder_.extract(allowed, builder_.integer(0)),
                    [&] { builder_.store(pointer, fitted, point.mask); });
    }
  }
  if (!gathersMarks_) storeMarks();
}

void Evaluator::noteMark(const Access& place, Value value, Value mask) {
  const Value zero = constantLike(value, 0);
  if (mask && value.lanes > 1) value = select(mask, value, zero);
  if (place.lanes > 1) {
    const Value marked = isNaN(builder_.broadcast(value * zero, place.lanes));
    builder_.store(place.pointer, builder_.real(NAN, Element::F32, place.lanes),
                   mask ? marked & mask : marked);
    return;
  }
  // Zero times the value is NaN unless that is finite.
  const auto known =
      std::ranges::find(marks_, place.pointer.handle, [](const auto& mark) { return mark.first.handle; });
  if (known == marks_.end()) {
    marks_.emplace_back(place.pointer, value * zero);
  } else {
    known->second = fma(value, zero, known->second);
  }
}

void Evaluator::storeMarks() {
  for (const auto& [pointer, total] : std::exchange(marks_, {}))
    builder_.when(builder_.any(isNaN(total)), [&] { builder_.store(pointer, builder_.real(NAN)); });
}

void Evaluator::gatheringMarks(const std::function<void()>& body) {
  gathersMarks_ = true;
  body();
  gathersMarks_ = false;
  storeMarks();
}

int64_t Evaluator::reserveScratch(int64_t elements) {
  const int64_t rounded = ceilDiv(elements, kPanelWidth).value() * kPanelWidth;
  return std::exchange(scratchElements_, scratchElements_ + rounded);
}

Value Evaluator::loadScratch(const Sym& position, Element element) {
  const bool across = dependsOn(position, lane_);
  return builder_.load(scratchAddress(across ? position - lane_ : position), element, across ? lanes() : 1);
}

void Evaluator::storeScratch(const Sym& position, Value value) {
  const bool across = dependsOn(position, lane_);
  builder_.store(scratchAddress(across ? position - lane_ : position),
                 builder_.broadcast(value, across ? lanes() : 1));
}

}  // namespace ingot::cpu
