#include "compiler/backends/cpu/builder.h"

#include <llvm/Support/raw_ostream.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Transforms/RegionUtils.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "ir/support/error.h"

namespace ingot::cpu {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

/// Tells apart the kinds of pure operation that are not an Op.
enum class Tag : uint8_t {
  Constant,
  Steps,
  Apply,
  Broadcast,
  Convert,
  Bitcast,
  Shuffle,
  Extract,
  Insert,
  Any,
  Intrinsic,
  Advance,
  Load
};

using Key = std::vector<int64_t>;

mlir::Value unwrap(Value value) { return mlir::Value::getFromOpaquePointer(value.handle); }

llvm::SmallVector<mlir::Value> unwrap(const Values& values) {
  llvm::SmallVector<mlir::Value> result;
  for (const Value& value : values) result.push_back(unwrap(value));
  return result;
}

int widestOf(const Values& values) { return std::ranges::max(values, {}, &Value::lanes).lanes; }
unsigned alignmentOf(Element element) { return bitWidth(element) / 8; }

}  // namespace

struct Builder::State {
  struct Scope {
    /// The loop or branch whose body this is.
    mlir::Operation* owner = nullptr;
    bool isBranch = false;
    std::map<Key, Value> known;
  };

  explicit State(Builder* self) : self(self) {
    context.loadDialect<arith::ArithDialect, mlir::LLVM::LLVMDialect, mlir::math::MathDialect,
                        scf::SCFDialect, mlir::vector::VectorDialect>();
  }

  mlir::Type type(Element element, int lanes = 1) {
    mlir::Type scalar;
    switch (element) {
      case Element::BF16: scalar = ops.getBF16Type(); break;
      case Element::F16: scalar = ops.getF16Type(); break;
      case Element::F32: scalar = ops.getF32Type(); break;
      case Element::F64: scalar = ops.getF64Type(); break;
      case Element::Pointer: scalar = mlir::LLVM::LLVMPointerType::get(&context); break;
      default: scalar = ops.getIntegerType(bitWidth(element));
    }
    return lanes == 1 ? scalar : mlir::VectorType::get({lanes}, scalar);
  }

  int depth() const { return static_cast<int>(scopes.size()) - 1; }
  Value wrap(mlir::Value value, Element element, int lanes) const {
    return {self, value.getAsOpaquePointer(), element, lanes, depth()};
  }

  Values wrapLike(mlir::ValueRange values, const Values& models) const {
    Values result;
    for (size_t i = 0; i < models.size(); ++i)
      result.push_back(wrap(values[i], models[i].element, models[i].lanes));
    return result;
  }

  template <typename OpType, typename... Arguments>
  OpType make(Arguments&&... arguments) {
    return OpType::create(ops, location, std::forward<Arguments>(arguments)...);
  }

  /// Finds or makes an operation without effects, as far out as its operands allow.
  Value pure(Tag tag, Key key, const Values& operands, Element element, int lanes,
             llvm::function_ref<mlir::Value()> create) {
    key.insert(key.end(), {static_cast<int64_t>(tag), static_cast<int64_t>(element), lanes});
    int level = 0;
    for (const Value& operand : operands) {
      level = std::max(level, operand.depth);
      key.push_back(std::bit_cast<int64_t>(operand.handle));
    }
    for (int outer = level; outer <= depth(); ++outer) {
      if (const auto found = scopes[outer].known.find(key); found != scopes[outer].known.end())
        return found->second;
      if (scopes[outer].isBranch && !operands.empty()) level = outer;
    }
    const mlir::OpBuilder::InsertionGuard guard(ops);
    if (level < depth()) ops.setInsertionPoint(scopes[level + 1].owner);
    Value value = wrap(create(), element, lanes);
    value.depth = level;
    return scopes[level].known[key] = value;
  }

  /// Fills the block of a loop or a branch.
  void fill(mlir::Operation* owner, mlir::Block& block, const Values& models,
            llvm::function_ref<Values()> body) {
    const mlir::OpBuilder::InsertionGuard guard(ops);
    block.clear();
    ops.setInsertionPointToStart(&block);
    scopes.push_back({.owner = owner, .isBranch = mlir::isa<scf::IfOp>(owner)});
    Values results = body();
    INGOT_ASSERT(results.size() == models.size());
    for (size_t i = 0; i < results.size(); ++i) results[i] = self->broadcast(results[i], models[i].lanes);
    make<scf::YieldOp>(unwrap(results));
    scopes.pop_back();
  }

  mlir::Value constant(mlir::TypedAttr scalar, Element element, int lanes) {
    if (lanes == 1) return make<arith::ConstantOp>(scalar);
    const mlir::Attribute value = scalar;
    return make<arith::ConstantOp>(mlir::DenseElementsAttr::get(
        mlir::cast<mlir::ShapedType>(type(element, lanes)), llvm::ArrayRef(value)));
  }

  mlir::Value floatOperation(Op op, llvm::ArrayRef<mlir::Value> x) {
    switch (op) {
      case Op::Add: return make<arith::AddFOp>(x[0], x[1]);
      case Op::Sub: return make<arith::SubFOp>(x[0], x[1]);
      case Op::Mul: return make<arith::MulFOp>(x[0], x[1]);
      case Op::Div: return make<arith::DivFOp>(x[0], x[1]);
      case Op::Eq: return make<arith::CmpFOp>(arith::CmpFPredicate::OEQ, x[0], x[1]);
      case Op::Ne: return make<arith::CmpFOp>(arith::CmpFPredicate::UNE, x[0], x[1]);
      case Op::Lt: return make<arith::CmpFOp>(arith::CmpFPredicate::OLT, x[0], x[1]);
      case Op::Le: return make<arith::CmpFOp>(arith::CmpFPredicate::OLE, x[0], x[1]);
      case Op::CopySign: return make<mlir::math::CopySignOp>(x[0], x[1]);
      case Op::Neg: return make<arith::NegFOp>(x[0]);
      case Op::Abs: return make<mlir::math::AbsFOp>(x[0]);
      case Op::Floor: return make<mlir::math::FloorOp>(x[0]);
      case Op::Ceil: return make<mlir::math::CeilOp>(x[0]);
      case Op::Trunc: return make<mlir::math::TruncOp>(x[0]);
      case Op::Round: return make<mlir::math::RoundEvenOp>(x[0]);
      case Op::Sqrt: return make<mlir::math::SqrtOp>(x[0]);
      case Op::Fma:
        // Both fuse only where the hardware can, unlike math.fma, which would call the C library.
        if (mlir::isa<mlir::VectorType>(x[0].getType())) return make<mlir::vector::FMAOp>(x[0], x[1], x[2]);
        return make<mlir::LLVM::FMulAddOp>(x[0], x[1], x[2]);
      default: bug("operation {} does not take floats", static_cast<int>(op));
    }
  }

  mlir::Value integerOperation(Op op, llvm::ArrayRef<mlir::Value> x) {
    const auto compare = [&](arith::CmpIPredicate predicate) {
      return make<arith::CmpIOp>(predicate, x[0], x[1]);
    };
    switch (op) {
      case Op::Add: return make<arith::AddIOp>(x[0], x[1]);
      case Op::Sub: return make<arith::SubIOp>(x[0], x[1]);
      case Op::Mul: return make<arith::MulIOp>(x[0], x[1]);
      case Op::Div: return make<arith::DivSIOp>(x[0], x[1]);
      case Op::Rem: return make<arith::RemSIOp>(x[0], x[1]);
      case Op::DivUnsigned: return make<arith::DivUIOp>(x[0], x[1]);
      case Op::RemUnsigned: return make<arith::RemUIOp>(x[0], x[1]);
      case Op::And: return make<arith::AndIOp>(x[0], x[1]);
      case Op::Or: return make<arith::OrIOp>(x[0], x[1]);
      case Op::Xor: return make<arith::XOrIOp>(x[0], x[1]);
      case Op::Shl: return make<arith::ShLIOp>(x[0], x[1]);
      case Op::Shr: return make<arith::ShRSIOp>(x[0], x[1]);
      case Op::ShrUnsigned: return make<arith::ShRUIOp>(x[0], x[1]);
      case Op::Eq: return compare(arith::CmpIPredicate::eq);
      case Op::Ne: return compare(arith::CmpIPredicate::ne);
      case Op::Lt: return compare(arith::CmpIPredicate::slt);
      case Op::Le: return compare(arith::CmpIPredicate::sle);
      case Op::LtUnsigned: return compare(arith::CmpIPredicate::ult);
      case Op::LeUnsigned: return compare(arith::CmpIPredicate::ule);
      default: bug("operation {} does not take integers", static_cast<int>(op));
    }
  }

  mlir::Value conversion(Value value, Element element, bool isUnsigned) {
    const mlir::Type to = type(element, value.lanes);
    const mlir::Value from = unwrap(value);
    const bool widens = bitWidth(element) > bitWidth(value.element);
    if (isFloat(value.element)) {
      if (!isFloat(element)) return make<arith::FPToSIOp>(to, from);
      if (widens) return make<arith::ExtFOp>(to, from);
      return make<arith::TruncFOp>(to, from);
    }
    if (isFloat(element) && isUnsigned) return make<arith::UIToFPOp>(to, from);
    if (isFloat(element)) return make<arith::SIToFPOp>(to, from);
    if (!widens) return make<arith::TruncIOp>(to, from);
    if (isUnsigned) return make<arith::ExtUIOp>(to, from);
    return make<arith::ExtSIOp>(to, from);
  }

  Value maskOrAll(Value mask, int lanes) const { return mask ? mask : self->integer(1, Element::Bit, lanes); }

  /// The mask and the value of its idle lanes, where the load needs them.
  Values loadOperands(Value pointer, Element element, int lanes, Value mask) const {
    if (lanes == 1 || (pointer.lanes == 1 && !mask)) return {pointer};
    return {pointer, maskOrAll(mask, lanes),
            isFloat(element) ? self->real(0, element, lanes) : self->integer(0, element, lanes)};
  }

  mlir::Value loadOperation(const Values& operands, Element element, int lanes) {
    const auto x = unwrap(operands);
    const mlir::Type result = type(element, lanes);
    if (operands.size() == 1) {
      const bool isVolatile = keepsOrder && lanes > 1 && bitWidth(element) == 32;
      return make<mlir::LLVM::LoadOp>(result, x[0], alignmentOf(element), isVolatile);
    }
    if (operands[0].lanes == 1)
      return make<mlir::LLVM::MaskedLoadOp>(result, x[0], x[1], x[2], alignmentOf(element));
    return make<mlir::LLVM::masked_gather>(result, x[0], x[1], mlir::ValueRange(x[2]), alignmentOf(element));
  }

  Builder* self;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OpBuilder ops{&context};
  mlir::Location location = ops.getUnknownLoc();
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(location);
  std::vector<Scope> scopes;
  int parts = 0;
  bool keepsOrder = false;
};

int bitWidth(Element element) {
  constexpr std::array kWidths = {1, 8, 16, 32, 64, 16, 16, 32, 64, 64};
  return kWidths[static_cast<size_t>(element)];
}

Value constantLike(Value like, double number) {
  return isFloat(like.element)
             ? like.builder->real(number, like.element, like.lanes)
             : like.builder->integer(static_cast<int64_t>(number), like.element, like.lanes);
}

Builder::Builder() : state_(std::make_unique<State>(this)) {}
Builder::~Builder() = default;

mlir::Operation* Builder::module() const { return state_->module->getOperation(); }

std::string Builder::text() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module()->print(stream);
  return text;
}

void Builder::function(const std::string& name, const std::function<void(Value, Value, Value)>& body) {
  State& s = *state_;
  const mlir::Type pointer = s.type(Element::Pointer);
  s.ops.setInsertionPointToEnd(s.module->getBody());
  auto function = s.make<mlir::LLVM::LLVMFuncOp>(
      name, mlir::LLVM::LLVMFunctionType::get(mlir::LLVM::LLVMVoidType::get(&s.context),
                                              {pointer, s.type(Element::I64), pointer}));
  mlir::Block* entry = function.addEntryBlock(s.ops);
  s.ops.setInsertionPointToStart(entry);
  s.scopes = {{}};
  body(s.wrap(entry->getArgument(0), Element::Pointer, 1), s.wrap(entry->getArgument(1), Element::I64, 1),
       s.wrap(entry->getArgument(2), Element::Pointer, 1));
  s.make<mlir::LLVM::ReturnOp>(mlir::ValueRange());
}

Values Builder::loop(Value end, const Values& carried, const LoopBody& body, int64_t step) {
  State& s = *state_;
  const mlir::Value zero = unwrap(integer(0));
  const mlir::Value stride = unwrap(integer(step));
  auto loop = s.make<scf::ForOp>(zero, unwrap(end), stride, unwrap(carried));
  s.fill(loop, *loop.getBody(), carried, [&] {
    return body(s.wrap(loop.getInductionVar(), Element::I64, 1),
                s.wrapLike(loop.getRegionIterArgs(), carried));
  });
  return s.wrapLike(loop.getResults(), carried);
}

Values Builder::when(Value condition, const Values& otherwise, const std::function<Values()>& body) {
  State& s = *state_;
  llvm::SmallVector<mlir::Type> types;
  for (const Value& value : otherwise) types.push_back(unwrap(value).getType());
  auto branch = s.make<scf::IfOp>(types, unwrap(condition), !otherwise.empty());
  s.fill(branch, *branch.thenBlock(), otherwise, body);
  if (!otherwise.empty()) s.fill(branch, *branch.elseBlock(), otherwise, [&] { return otherwise; });
  return s.wrapLike(branch.getResults(), otherwise);
}

void Builder::when(Value condition, const std::function<void()>& body) {
  when(condition, {}, [&] {
    body();
    return Values();
  });
}

void Builder::isolated(const std::function<void()>& body) {
  State& s = *state_;
  when(integer(1, Element::Bit), body);
  auto branch = mlir::cast<scf::IfOp>(s.ops.getInsertionBlock()->back());
  mlir::Region& region = branch.getThenRegion();
  llvm::SetVector<mlir::Value> used;
  mlir::getUsedValuesDefinedAbove(region, used);
  llvm::SmallVector<mlir::Value> arguments;
  for (const mlir::Value value : used) {
    if (!value.getDefiningOp<arith::ConstantOp>()) arguments.push_back(value);
  }

  auto caller = branch->getParentOfType<mlir::LLVM::LLVMFuncOp>();
  // After the kernel, where a profiler counts it as part of that.
  mlir::OpBuilder outside(caller);
  outside.setInsertionPointAfter(caller);
  const auto type = mlir::LLVM::LLVMFunctionType::get(
      mlir::LLVM::LLVMVoidType::get(&s.context), llvm::to_vector(mlir::ValueRange(arguments).getTypes()));
  const std::string name = fmt::format("{}.part{}", caller.getName().str(), s.parts++);
  auto part = mlir::LLVM::LLVMFuncOp::create(outside, s.location, name, type, mlir::LLVM::Linkage::Internal);
  mlir::Block* entry = part.addEntryBlock(outside);
  outside.setInsertionPointToStart(entry);
  auto parameter = entry->args_begin();
  for (const mlir::Value value : used) {
    const bool passed = llvm::is_contained(arguments, value);
    const mlir::Value inside =
        passed ? mlir::Value(*parameter++) : outside.clone(*value.getDefiningOp())->getResult(0);
    mlir::replaceAllUsesInRegionWith(value, inside, region);
  }
  region.front().getTerminator()->erase();
  entry->getOperations().splice(entry->end(), region.front().getOperations());
  outside.setInsertionPointToEnd(entry);
  mlir::LLVM::ReturnOp::create(outside, s.location, mlir::ValueRange());
  branch.erase();
  s.make<mlir::LLVM::CallOp>(part, mlir::ValueRange(arguments));
}

void Builder::inOrder(const std::function<void()>& body) {
  const bool before = std::exchange(state_->keepsOrder, true);
  body();
  state_->keepsOrder = before;
}

void Builder::interleaved(int64_t count, const std::function<void(int64_t)>& body) {
  mlir::Block& block = *state_->ops.getInsertionBlock();
  std::vector<std::vector<mlir::Operation*>> chains(count);
  llvm::DenseSet<mlir::Operation*> waiting;
  for (int64_t i = 0; i < count; ++i) {
    const mlir::Operation* before = block.empty() ? nullptr : &block.back();
    body(i);
    for (auto op = block.rbegin(); op != block.rend() && &*op != before; ++op) chains[i].push_back(&*op);
    waiting.insert_range(chains[i]);
  }
  // A chain may share an operation of an earlier one.
  const auto waits = [&](mlir::Operation* op) {
    const auto isWaiting = [&](mlir::Value value) { return waiting.contains(value.getDefiningOp()); };
    return llvm::any_of(op->getOperands(), isWaiting) ? mlir::WalkResult::interrupt()
                                                      : mlir::WalkResult::advance();
  };
  while (!waiting.empty()) {
    for (auto& chain : chains) {
      if (chain.empty() || chain.back()->walk(waits).wasInterrupted()) continue;
      chain.back()->moveBefore(&block, block.end());
      waiting.erase(chain.back());
      chain.pop_back();
    }
  }
}

Value Builder::integer(int64_t value, Element element, int lanes) {
  State& s = *state_;
  return s.pure(Tag::Constant, {value}, {}, element, lanes, [&] {
    return s.constant(s.ops.getIntegerAttr(s.type(element), llvm::APInt(64, value).trunc(bitWidth(element))),
                      element, lanes);
  });
}

Value Builder::real(double value, Element element, int lanes) {
  State& s = *state_;
  return s.pure(Tag::Constant, {std::bit_cast<int64_t>(value)}, {}, element, lanes,
                [&] { return s.constant(s.ops.getFloatAttr(s.type(element), value), element, lanes); });
}

Value Builder::steps(int64_t step, Element element, int lanes) {
  State& s = *state_;
  return s.pure(Tag::Steps, {step}, {}, element, lanes, [&]() -> mlir::Value {
    llvm::SmallVector<llvm::APInt> values;
    for (int lane = 0; lane < lanes; ++lane)
      values.push_back(llvm::APInt(64, lane * step).trunc(bitWidth(element)));
    return s.make<arith::ConstantOp>(
        mlir::DenseElementsAttr::get(mlir::cast<mlir::ShapedType>(s.type(element, lanes)), values));
  });
}

Value Builder::apply(Op op, Values operands) {
  State& s = *state_;
  const int lanes = widestOf(operands);
  for (Value& operand : operands) operand = broadcast(operand, lanes);
  const Element element = operands.back().element;
  INGOT_ASSERT(operands[op == Op::Select ? 1 : 0].element == element);
  const bool compares = op >= Op::Eq && op <= Op::LeUnsigned;
  return s.pure(Tag::Apply, {static_cast<int64_t>(op)}, operands, compares ? Element::Bit : element, lanes,
                [&]() -> mlir::Value {
                  const auto x = unwrap(operands);
                  if (op == Op::Select) return s.make<arith::SelectOp>(x[0], x[1], x[2]);
                  return isFloat(element) ? s.floatOperation(op, x) : s.integerOperation(op, x);
                });
}

Value Builder::broadcast(Value value, int lanes) {
  if (value.lanes == lanes) return value;
  INGOT_ASSERT(value.lanes == 1);
  State& s = *state_;
  return s.pure(Tag::Broadcast, {}, {value}, value.element, lanes, [&]() -> mlir::Value {
    return s.make<mlir::vector::BroadcastOp>(s.type(value.element, lanes), unwrap(value));
  });
}

Value Builder::convert(Value value, Element element, bool isUnsigned) {
  if (value.element == element) return value;
  return state_->pure(Tag::Convert, {static_cast<int64_t>(isUnsigned)}, {value}, element, value.lanes, [&] {
    return state_->conversion(value, element, isUnsigned || value.element == Element::Bit);
  });
}

Value Builder::bitcast(Value value, Element element) {
  State& s = *state_;
  if (value.element == element) return value;
  const int lanes = value.lanes * bitWidth(value.element) / bitWidth(element);
  return s.pure(Tag::Bitcast, {}, {value}, element, lanes, [&]() -> mlir::Value {
    return s.make<mlir::LLVM::BitcastOp>(s.type(element, lanes), unwrap(value));
  });
}

Value Builder::shuffle(Value a, Value b, std::span<const int64_t> lanes) {
  State& s = *state_;
  return s.pure(Tag::Shuffle, {lanes.begin(), lanes.end()}, {a, b}, a.element, static_cast<int>(lanes.size()),
                [&]() -> mlir::Value {
                  return s.make<mlir::vector::ShuffleOp>(unwrap(a), unwrap(b),
                                                         llvm::ArrayRef(lanes.data(), lanes.size()));
                });
}

Value Builder::extract(Value vector, Value lane) {
  if (vector.lanes == 1) return vector;
  return state_->pure(Tag::Extract, {}, {vector, lane}, vector.element, 1, [&]() -> mlir::Value {
    return state_->make<mlir::LLVM::ExtractElementOp>(unwrap(vector), unwrap(lane));
  });
}

Value Builder::insert(Value vector, Value lane, Value scalar) {
  if (vector.lanes == 1) return scalar;
  return state_->pure(
      Tag::Insert, {}, {vector, lane, scalar}, vector.element, vector.lanes, [&]() -> mlir::Value {
        return state_->make<mlir::LLVM::InsertElementOp>(unwrap(vector), unwrap(scalar), unwrap(lane));
      });
}

Value Builder::any(Value mask) {
  if (mask.lanes == 1) return mask;
  return state_->pure(Tag::Any, {}, {mask}, Element::Bit, 1, [&]() -> mlir::Value {
    return state_->make<mlir::vector::ReductionOp>(mlir::vector::CombiningKind::OR, unwrap(mask));
  });
}

Value Builder::intrinsic(std::string_view name, const Values& operands, Element element, int lanes) {
  State& s = *state_;
  return s.pure(Tag::Intrinsic, {std::bit_cast<int64_t>(name.data())}, operands, element, lanes,
                [&]() -> mlir::Value {
                  return s
                      .make<mlir::LLVM::CallIntrinsicOp>(s.type(element, lanes), s.ops.getStringAttr(name),
                                                         mlir::ValueRange(unwrap(operands)))
                      .getResult(0);
                });
}

Value Builder::advance(Value pointer, Element element, Value count) {
  State& s = *state_;
  const int lanes = std::max(pointer.lanes, count.lanes);
  return s.pure(Tag::Advance, {static_cast<int64_t>(element)}, {pointer, count}, Element::Pointer, lanes,
                [&]() -> mlir::Value {
                  return s.make<mlir::LLVM::GEPOp>(s.type(Element::Pointer, lanes), s.type(element),
                                                   unwrap(pointer), mlir::ValueRange(unwrap(count)));
                });
}

Value Builder::load(Value pointer, Element element, int lanes, Value mask) {
  return state_->wrap(
      state_->loadOperation(state_->loadOperands(pointer, element, lanes, mask), element, lanes), element,
      lanes);
}

Value Builder::loadInvariant(Value pointer, Element element, int lanes, Value mask) {
  const Values operands = state_->loadOperands(pointer, element, lanes, mask);
  return state_->pure(Tag::Load, {}, operands, element, lanes,
                      [&] { return state_->loadOperation(operands, element, lanes); });
}

void Builder::store(Value pointer, Value value, Value mask) {
  State& s = *state_;
  const unsigned alignment = alignmentOf(value.element);
  if (pointer.lanes > 1) {
    const mlir::Value active = unwrap(s.maskOrAll(mask, pointer.lanes));
    s.make<mlir::LLVM::masked_scatter>(unwrap(broadcast(value, pointer.lanes)), unwrap(pointer), active,
                                       alignment);
  } else if (mask && value.lanes > 1) {
    s.make<mlir::LLVM::MaskedStoreOp>(unwrap(value), unwrap(pointer), unwrap(mask), alignment);
  } else {
    s.make<mlir::LLVM::StoreOp>(unwrap(value), unwrap(pointer), alignment);
  }
}

void Builder::prefetch(Value pointer, int level) {
  constexpr uint32_t kRead = 0;
  constexpr uint32_t kData = 1;
  state_->make<mlir::LLVM::Prefetch>(unwrap(pointer), kRead, static_cast<uint32_t>(4 - level), kData);
}

void Builder::effect(std::string_view name, const Values& operands) {
  state_->make<mlir::LLVM::CallIntrinsicOp>(state_->ops.getStringAttr(name),
                                            mlir::ValueRange(unwrap(operands)));
}

Value Builder::call(Value function, std::optional<Element> result, const Values& arguments) {
  State& s = *state_;
  auto operands = unwrap(arguments);
  llvm::SmallVector<mlir::Type> types;
  for (const mlir::Value operand : operands) types.push_back(operand.getType());
  operands.insert(operands.begin(), unwrap(function));
  const mlir::Type returned = result ? s.type(*result) : mlir::LLVM::LLVMVoidType::get(&s.context);
  auto call = s.make<mlir::LLVM::CallOp>(mlir::LLVM::LLVMFunctionType::get(returned, types),
                                         mlir::ValueRange(operands));
  return result ? s.wrap(call.getResult(), *result, 1) : Value();
}

}  // namespace ingot::cpu
