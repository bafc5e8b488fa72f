#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "ir/dispatch/functions.h"
#include "ir/dispatch/operator.h"
#include "ir/dispatch/storage_views.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/support/error.h"
#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

/// A primitive's call, whose arguments are values.
struct Call : Node {
  const Arg& operator[](std::string_view parameter) const { return argument(*this, parameter); }
  Tensor tensor(std::string_view parameter) const { return (*this)[parameter].toTensor(); }
};

Tensor full(const Shape& sizes, const Arg& value, DType dtype, const Device& device) {
  return op("full", {sizes, value}, {{"dtype", dtype}, {"device", device}});
}
Tensor converted(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : cast(x, dtype); }
Tensor permuted(const Tensor& x, const Dims& dims) {
  return std::ranges::is_sorted(dims) ? x : permute(x, dims);
}

std::string atenNameOf(ScalarOp op) {
  using enum ScalarOp;
  static const std::map<ScalarOp, std::string> names = {{Not, "bitwise_not"},
                                                        {Rem, "fmod.Tensor"},
                                                        {Max, "maximum"},
                                                        {Min, "minimum"},
                                                        {Pow, "pow.Tensor_Tensor"},
                                                        {Atan2, "atan2"},
                                                        {And, "bitwise_and.Tensor"},
                                                        {Or, "bitwise_or.Tensor"},
                                                        {Xor, "bitwise_xor.Tensor"},
                                                        {Shl, "bitwise_left_shift.Tensor"},
                                                        {Shr, "bitwise_right_shift.Tensor"},
                                                        {Where, "where.self"}};
  return names.contains(op) ? names.at(op) : std::string(name(op)) + (arity(op) == 2 ? ".Tensor" : "");
}

Tensor map(const Call& call, const TensorMeta& result) {
  const ScalarOp function = toScalarOp(call["function"]);
  const DType dtype = call["dtype"].toDType();
  Args operands = call["operands"].toList();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].is<Tensor>())
      operands[i] =
          full({}, operands[i], function == ScalarOp::Where && i == 0 ? DType::Bool : mathType(dtype),
               result.device);
  }
  const Tensor first = operands[0].toTensor();
  if (function == ScalarOp::Cast) return op("_to_copy", {first}, {{"dtype", dtype}});
  if (function == ScalarOp::Bitcast) return op("view.dtype", {clone(first), dtype});
  if (function == ScalarOp::Fma) return first * operands[1].toTensor() + operands[2].toTensor();
  if (function == ScalarOp::Div && !isFloat(dtype))
    return op("div.Tensor_mode", operands, {{"rounding_mode", "trunc"}});
  return op(atenNameOf(function), operands);
}

Tensor reduce(Tensor x, Combiner combiner, const Dims& dims, const TensorMeta& result) {
  const bool findsPosition = combiner == Combiner::ArgMax || combiner == Combiner::ArgMin;
  if (dims.empty()) return findsPosition ? full(result.sizes, 0, result.dtype, result.device) : clone(x);
  if (combiner == Combiner::Sum) return sum(x, dims, true);
  if (combiner == Combiner::Max) return amax(x, dims, true);
  if (combiner == Combiner::Min) return amin(x, dims, true);
  for (size_t i = 0; i < dims.size(); ++i) x = moveDim(x, dims[i] - static_cast<int64_t>(i), -1);
  x = flatten(x.dtype() == DType::Bool ? cast(x, DType::U8) : x, x.rank() - std::ssize(dims));
  return reshape(op(findsPosition ? name(combiner) : "prod.dim_int", {x, -1}), result.sizes);
}

Tensor scan(const Tensor& x, Combiner combiner, int64_t dim) {
  const Arg result = call(fmt::format("aten.cum{}.default", name(combiner)), {x, dim});
  return (result.is<Args>() ? result.toList()[0] : result).toTensor();
}

/// An affine view as ATen's slices, if it is made of those, a permutation and broadcasting.
class Slicing {
 public:
  explicit Slicing(const AffineMap& map) : map_(map), follows_(map.offsets.size(), -1) {
    for (size_t r = 0; r < map.sizes.size(); ++r) {
      int moved = 0;
      for (size_t d = 0; d < follows_.size() && map.sizes[r] != 1; ++d) {
        const Sym& step = map.steps[r * follows_.size() + d];
        if (step == 0) continue;
        isPossible = isPossible && ++moved == 1 && follows_[d] < 0 && provenLess(0, step);
        follows_[d] = static_cast<int64_t>(r);
      }
      broadcasts = broadcasts || (moved == 0 && map.sizes[r] != 1);
    }
  }

  Tensor read(Tensor x) const {
    Shape sizes(map_.sizes.size(), 1);
    for (size_t d = 0; d < follows_.size(); ++d) {
      x = sliced(x, d);
      if (follows_[d] >= 0) sizes[follows_[d]] = lengthOf(d);
    }
    x = reshaped(permuted(x, order()), sizes);
    return broadcasts ? expand(x, map_.sizes) : x;
  }

  Tensor write(const Tensor& self, const Tensor& source) const {
    const Dims dims = order();
    Shape sizes;
    Dims inverse(dims.size());
    std::vector<Tensor> regions = {self};
    for (size_t d = 0; d < dims.size(); ++d) {
      sizes.push_back(lengthOf(dims[d]));
      inverse[dims[d]] = static_cast<int64_t>(d);
      regions.push_back(sliced(regions.back(), d));
    }
    Tensor value = permuted(reshaped(source, sizes), inverse);
    for (size_t d = dims.size(); d-- > 0;) {
      if (isWhole(self, d)) continue;
      Args args = boundsOf(d);
      args.insert(args.begin(), {regions[d], value});
      value = op("slice_scatter", args);
    }
    return value.storage() == source.storage() ? clone(value) : value;
  }

  bool isPossible = true;
  bool broadcasts = false;

 private:
  Sym lengthOf(size_t d) const { return follows_[d] < 0 ? 1 : map_.sizes[follows_[d]]; }
  bool isWhole(const Tensor& x, size_t d) const { return lengthOf(d) == x.sizes()[d]; }
  Args boundsOf(size_t d) const {
    const Sym step = follows_[d] < 0 ? 1 : map_.steps[follows_[d] * follows_.size() + d];
    return {d, map_.offsets[d], map_.offsets[d] + (lengthOf(d) - 1) * step + 1, step};
  }
  Tensor sliced(const Tensor& x, size_t d) const {
    Args args = boundsOf(d);
    args.insert(args.begin(), x);
    return isWhole(x, d) ? x : op("slice.Tensor", args);
  }
  /// The source's dimensions as the view orders them. Those of one element stay where they are.
  Dims order() const {
    Dims moving;
    for (size_t d = 0; d < follows_.size(); ++d) {
      if (follows_[d] >= 0) moving.push_back(static_cast<int64_t>(d));
    }
    Dims sorted = moving;
    std::ranges::sort(sorted, {}, [&](int64_t d) { return follows_[d]; });
    Dims dims(follows_.size());
    std::iota(dims.begin(), dims.end(), 0);
    for (size_t i = 0; i < moving.size(); ++i) dims[moving[i]] = sorted[i];
    return dims;
  }

  const AffineMap& map_;
  /// For each dimension of the source, the one of the view that moves along it, or -1.
  Dims follows_;
};

std::vector<Tensor> indicesOf(const AffineMap& map, const Device& device) {
  std::vector<Tensor> indices;
  for (size_t d = 0; d < map.offsets.size(); ++d) {
    Tensor index = full(map.sizes, map.offsets[d], DType::I64, device);
    for (size_t r = 0; r < map.sizes.size(); ++r) {
      const Sym& step = map.steps[r * map.offsets.size() + d];
      Shape along(map.sizes.size() - r, 1);
      along[0] = map.sizes[r];
      if (step != 0) index = index + reshape(arange(map.sizes[r], device) * step, along);
    }
    indices.push_back(index);
  }
  return indices;
}

Tensor view(const Tensor& x, const AffineMap& map, bool mustAlias) {
  if (const Slicing slicing(map); slicing.isPossible && product(map.sizes) != 0) return slicing.read(x);
  if (mustAlias) fail("ATen has no such view; run functionalize first");
  if (product(map.sizes) == 0) return full(map.sizes, 0, x.dtype(), x.device());
  return op("index.Tensor", {x, indicesOf(map, x.device())});
}

Tensor scatter(const Tensor& self, const std::vector<Tensor>& indices, const Tensor& source,
               const Arg& combiner) {
  if (source.numel() == 0) return clone(self);
  if (combiner.isNone() && !indices.empty()) {
    std::vector<Tensor> whole = indices;
    whole[0] = expand(whole[0], source.sizes());
    return op("index_put", {self, whole, source});
  }
  const Tensor positions = reshape(arange(self.numel(), self.device()), self.sizes());
  const Tensor index =
      flatten(expand(indices.empty() ? positions : op("index.Tensor", {positions, indices}), source.sizes()));
  Args args = {flatten(self), 0, index, flatten(source)};
  if (combiner.isNone()) return reshape(op("scatter.src", args), self.sizes());
  const std::string& how = combiner.toString();
  args.emplace_back(how == "max" || how == "min" ? "a" + how : how);
  return reshape(op("scatter_reduce.two", args), self.sizes());
}

Tensor overwrite(const Call& call) {
  const Tensor self = call.tensor("self");
  const Tensor source = call.tensor("source");
  const AffineMap map = overwrittenRegion(call.args);
  if (const Slicing slicing(map); slicing.isPossible && !slicing.broadcasts && source.numel() != 0)
    return slicing.write(self, source);
  return scatter(self, indicesOf(map, self.device()), source, {});
}

Tensor attention(const Call& call) {
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  const Tensor query = call.tensor("query");
  const auto repeated = [&](const Tensor& x) {
    if (x.size(1) == query.size(1)) return x;
    return flatten(expand(unsqueeze(x, 2), {-1, -1, floorDiv(query.size(1), x.size(1)), -1, -1}), 1, 2);
  };
  Tensor scores = matmul(query, transpose(repeated(call.tensor("key")), -2, -1)) * call["scale"].toDouble();
  if (const Tensor bias = call.tensor("bias"); bias.defined())
    scores = call["kept"].isNone() ? scores + bias : where(call.tensor("kept"), scores + bias, bias);
  if (call["causal"].toBool()) {
    const Tensor later =
        gt(arange(scores.size(-1), query.device()), unsqueeze(arange(scores.size(-2), query.device()), 1));
    scores = op("masked_fill.Scalar", {scores, later, kLowest});
  }
  return matmul(call["safe"].toBool() ? op("_safe_softmax", {scores, -1}) : softmax(scores, -1),
                repeated(call.tensor("value")));
}

Tensor pad(const Call& call) {
  Shape amounts;
  for (size_t dim = call["before"].toList().size(); dim-- > 0;)
    amounts.insert(amounts.end(),
                   {call["before"].toList()[dim].toSym(), call["after"].toList()[dim].toSym()});
  return op("constant_pad_nd", {call["self"], amounts, call["value"]});
}

Tensor spell(Primitive primitive, const Call& call, const TensorMeta& result, bool viewsMustAlias) {
  using enum Primitive;
  const Tensor self = findArgument(call, "self") != nullptr ? call.tensor("self") : Tensor();
  switch (primitive) {
    case Full: return full(result.sizes, call["value"], result.dtype, result.device);
    case Iota: return arange(call["size"].toSym(), result.device);
    case Map: return map(call, result);
    case Reduce: return reduce(self, toCombiner(call["combiner"]), call["dims"].toDims(), result);
    case Scan: return scan(self, toCombiner(call["combiner"]), call["dim"].toInt());
    case Sort:
      return ingot::call("aten.sort.stable", {self},
                         {{"stable", true}, {"dim", call["dim"]}, {"descending", call["descending"]}})
          .toList()[1]
          .toTensor();
    case Copy:
      return result.isContiguous() ? op("clone", {self}, {{"memory_format", MemoryFormat::Contiguous}})
                                   : clone(self);
    case Write: return op("copy_", call.args);
    case Reshape: return reshape(self, result.sizes);
    case Permute: return permute(self, call["dims"].toDims());
    case Expand: return expand(self, result.sizes);
    case Slice:
    case Affine: return view(self, affineMapOf(primitive, self.sizes(), call.args), viewsMustAlias);
    case Overwrite: return overwrite(call);
    case Pad: return pad(call);
    case Concat: return cat(call["tensors"].toTensors(), call["dim"].toInt());
    case Gather:
      return call["indices"].toList().empty() ? clone(self) : op("index.Tensor", {self, call["indices"]});
    case Scatter: return scatter(self, call["indices"].toTensors(), call.tensor("source"), call["combiner"]);
    case Matmul: return matmul(converted(self, result.dtype), converted(call.tensor("other"), result.dtype));
    case Convolution: {
      const Dims zeros(call["stride"].toList().size(), 0);
      return op("convolution", {call["input"], call["weight"], Arg(), call["stride"], zeros, call["dilation"],
                                false, zeros, call["groups"]});
    }
    case Attention: return attention(call);
    case Complex: return op("complex", call.args);
    case Part: return clone(op(call["imaginary"].toBool() ? "imag" : "real", {self}));
    case Assert: ingot::call("aten._assert_async.msg", call.args); return clone(call.tensor("condition"));
    default: fail("ATen has no call for this primitive");
  }
}

/// Tracing holds a Python float that depends on sizes or data in a tensor, which Python's arithmetic and
/// `item` would not give.
bool holdsFloat(const Node& node) {
  const std::string& target = node.target;
  return node.annotation.kind == Annotation::Kind::Tensor && target != kGetItem && isKnownCall(node) &&
         (target.starts_with("operator.") || target.starts_with("math.") ||
          target.starts_with("torch.sym_") || target == "aten.item.default" ||
          target == "aten._local_scalar_dense.default");
}

/// PyTorch takes a number for a `Tensor` parameter only in arithmetic, and Ingot's operators anywhere.
std::optional<Arg> withTensorsForNumbers(const Node& node, const Resolver& resolve) {
  const Operator* known = OperatorTable::builtin().find(node.target);
  const auto isOf = [&](const char* prefix) { return node.target.starts_with(prefix); };
  if (known == nullptr || !isOf("aten.") || node.annotation.kind != Annotation::Kind::Tensor ||
      std::ranges::any_of(std::array{"aten.add", "aten.sub", "aten.mul", "aten.div", "aten.copy"}, isOf)) {
    return std::nullopt;
  }
  Node changed = node;
  changed.annotation = {};
  for (size_t i = 0; i < changed.args.size(); ++i) {
    Arg& arg = changed.args[i];
    if (known->schema.parameters[i].type == "Tensor" && !arg.is<Node*>())
      arg = full({}, resolve(arg), arg.toScalar().dtype(), node.meta().device);
  }
  if (changed.args == node.args) return std::nullopt;
  return converted(callNode(changed, resolve).toTensor(), node.meta().dtype);
}

Tensor spellStorageView(const Call& call) {
  if (call.target == kRetypeTarget) return op("view.dtype", call.args);
  const Tensor self = call.tensor("self");
  return op("as_strided", {self, call["size"], call["stride"], self.meta().offset + call["shift"].toSym()});
}

}  // namespace

Graph recompose(const Graph& graph) {
  const auto has = [&](const auto& test) {
    return std::ranges::any_of(graph.nodes(), [&](const auto& node) {
      return node->kind == Node::Kind::CallFunction && test(*node);
    });
  };
  const bool hasFloats = has(holdsFloat);
  if (!hasFloats &&
      !has([](const Node& node) { return primitiveFromTarget(node.target) || isStorageView(node.target); }))
    return graph.clone();
  const bool hasWrites = has([](const Node& node) { return node.target == targetOf(Primitive::Write); });
  const Graph inlined = rewrite(graph, [](const Node& node, const Resolver& resolve) -> std::optional<Arg> {
    return holdsFloat(node)
               ? std::optional(inlineNode(*OperatorTable::builtin().find(node.target), node, resolve))
               : std::nullopt;
  });
  return rewrite(inlined, [&](const Node& node, const Resolver& resolve) -> std::optional<Arg> {
    const auto primitive = primitiveFromTarget(node.target);
    if (!primitive && !isStorageView(node.target))
      return hasFloats ? withTensorsForNumbers(node, resolve) : std::nullopt;
    const Call call{{.target = node.target, .args = resolve(node.args).toList()}};
    if (!primitive) return spellStorageView(call);
    const PrimitiveResult result = inferResult(*primitive, call.args);
    const Tensor value = converted(spell(*primitive, call, result.meta, hasWrites), result.meta.dtype);
    return result.isView && value.storage() == call.tensor("self").storage() ? value
                                                                             : inLayoutOf(value, result.meta);
  });
}

}  // namespace ingot::aten
