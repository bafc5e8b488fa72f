// From primitives to nests: the walk over the graph, and the primitives that compute element by element.
#include <algorithm>
#include <map>
#include <numeric>

#include "ir/kernels/elements.h"
#include "ir/support/error.h"
#include "passes/analysis/constants.h"
#include "passes/loop/lower/activations.h"
#include "passes/loop/passes.h"
#include "passes/loop/weights/panels.h"

namespace ingot::loop {
namespace {

/// A value that reads no memory stays an expression up to this cost, so that a gather can see through it.
constexpr int64_t kFreeExpressionCost = 4;
/// Up to this many elements, such as a pooling window's, are combined without a loop.
constexpr int64_t kUnrolledReduction = 9;
/// A reduction of this many elements is worth sharing among threads, in at least that many parts.
constexpr int64_t kSplitReduction = int64_t{1} << 17;
constexpr int64_t kFewestParts = 8;

Lowered lowerMap(Lowering& lowering) {
  const Node& node = *lowering.node;
  const ScalarOp op = *scalarOpFromName(lowering.argument("function").toString());
  const Args& given = lowering.argument("operands").toList();
  const DType dtype = lowering.argument("dtype").toDType();
  const bool divides = (op == ScalarOp::Div || op == ScalarOp::Rem) && !isFloat(dtype);
  const int fault = divides ? lowering.fault("integer division by zero") : -1;
  Lowered value(node.meta().sizes, [&](const Shape& indices) {
    if (op == ScalarOp::Bitcast) return Expr::bitcast(lowering.valueOf(given[0]).at(indices), dtype);
    std::vector<Expr> operands;
    for (const Arg& arg : given) {
      const DType numberType = op == ScalarOp::Where && operands.empty() ? DType::Bool : mathType(dtype);
      operands.push_back(arg.is<Node*>() ? toMathType(lowering.valueOf(arg).at(indices))
                                         : Expr::constant(arg.toScalar(), numberType));
    }
    return Expr::cast(op == ScalarOp::Cast ? operands[0] : Expr::apply(op, operands, fault),
                      node.meta().dtype);
  });
  // Widening is left to the reader where that multiplies half types as they are, or packs a weight.
  const Expr half = withoutWidening(value.element());
  if (half->dtype != value.dtype() && half.isDirectLoad() &&
      (!lowering.options.target.readsPanels ||
       lowering.program.buffers[half->buffer].role == Buffer::Role::Weight))
    return value;
  const std::span element(&value.element(), 1);
  if (loadsOf(element).empty() && costOf(element) <= kFreeExpressionCost) return value;
  return lowering.contentsOf(lowering.copy(value));
}

using Element = std::function<Expr(const Shape& indices, const Shape& reduced)>;

/// Reduces in two stages where one would leave too few results for threads to share, or would pass down long
/// columns, using a fraction of each cache line and page.
std::optional<Lowered> reduceInParts(Lowering& lowering, const Dims& dims, const Shape& extents,
                                     Combiner combiner, const Element& element) {
  constexpr int64_t kMostParts = 8 * kFewestParts;
  constexpr int64_t kLongColumn = 512;
  const TensorMeta& meta = lowering.node->meta();
  const int64_t results = estimate(meta.numel());
  const int64_t count = estimate(product(extents));
  if (!lowering.options.target.splitsReductions || dims.empty()) return std::nullopt;
  const bool hasColumns = product(std::span(meta.sizes).subspan(dims.front())) != 1 && count >= kLongColumn;
  if ((hasColumns ? count * results : count) < kSplitReduction || (!hasColumns && results >= kFewestParts))
    return std::nullopt;
  for (int64_t parts = kMostParts; parts >= kFewestParts; --parts) {
    for (size_t dim = 0; dim < extents.size(); ++dim) {
      const auto length = exactDiv(extents[dim], parts);
      // The last of several dimensions may be the one that vectors run along.
      if (!length || (hasColumns && dim > 0 && dim + 1 == extents.size())) continue;
      Shape sizes = meta.sizes;
      sizes.insert(sizes.begin(), parts);
      Shape inPart = extents;
      inPart[dim] = *length;
      const Lowered partial =
          lowering.reduce(mathType(meta.dtype), sizes, inPart, combiner, [&](const Shape& i, Shape reduced) {
            reduced[dim] += i[0] * *length;
            return element({i.begin() + 1, i.end()}, reduced);
          });
      return lowering.reduce(meta.dtype, meta.sizes, {parts}, combiner, [&](Shape i, const Shape& reduced) {
        i.insert(i.begin(), reduced[0]);
        return partial.at(i);
      });
    }
  }
  return std::nullopt;
}

Lowered lowerReduce(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  const Lowered& source = lowering.operand("self");
  const Combiner combiner = *combinerFromName(lowering.argument("combiner").toString());
  const Dims dims = lowering.argument("dims").toDims();
  Shape extents;
  for (const int64_t dim : dims) extents.push_back(source.sizes()[dim]);
  const auto element = [&](Shape indices, const Shape& reduced) {
    for (size_t i = 0; i < dims.size(); ++i) indices[dims[i]] = reduced[i];
    return toMathType(source.at(indices));
  };
  const Sym count = product(extents);
  const bool findsPosition = combiner == Combiner::ArgMax || combiner == Combiner::ArgMin;
  if (auto total = findsPosition ? std::nullopt : reduceInParts(lowering, dims, extents, combiner, element))
    return *total;
  if (findsPosition || !count.isConstant() || count == 0 || count.value() > kUnrolledReduction) {
    return lowering.reduce(meta.dtype, meta.sizes, extents, combiner, element);
  }
  return lowering.contentsOf(lowering.compute(meta.dtype, meta.sizes, [&](const Shape& indices) {
    Expr total = element(indices, unflatten(0, extents));
    for (int64_t i = 1; i < count.value(); ++i) {
      total = Expr::apply(combiningOp(combiner), {total, element(indices, unflatten(i, extents))});
    }
    return total;
  }));
}

Lowered lowerScan(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  const int64_t dim = lowering.argument("dim").toInt();
  const BufferId buffer = lowering.temporary(meta.dtype, meta.sizes);
  const Shape indices = makeAxes("i", meta.sizes);
  Nest nest{Scan{*combinerFromName(lowering.argument("combiner").toString()),
                 toMathType(lowering.operand("self").at(indices))},
            indices,
            {indices[dim]},
            {{lowering.program.load(buffer, indices),
              Expr::cast(Expr::reduced(mathType(meta.dtype)), meta.dtype)}}};
  nest.axes.erase(nest.axes.begin() + dim);
  lowering.add(std::move(nest));
  return lowering.contentsOf(buffer);
}

/// Complex numbers are held as pairs along one more dimension.
Shape withPairs(Shape sizes, DType dtype) {
  if (isComplex(dtype)) sizes.emplace_back(2);
  return sizes;
}

Lowered lowerPart(Lowering& lowering) {
  return {lowering.node->meta().sizes, [&](Shape indices) {
            indices.emplace_back(lowering.argument("imaginary").toBool() ? 1 : 0);
            return lowering.operand("self").at(indices);
          }};
}

Lowered lowerComplex(Lowering& lowering) {
  const TensorMeta& meta = lowering.node->meta();
  const BufferId buffer = lowering.temporary(partType(meta.dtype), withPairs(meta.sizes, meta.dtype));
  Nest nest{.axes = makeAxes("i", meta.sizes)};
  for (const std::string_view part : {"real", "imag"}) {
    Shape indices = nest.axes;
    indices.emplace_back(nest.stores.size());
    nest.stores.push_back({lowering.program.load(buffer, indices), lowering.operand(part).at(nest.axes)});
  }
  lowering.add(std::move(nest));
  return lowering.contentsOf(buffer);
}

/// The negated condition is checked as an index below 1.
Lowered lowerAssertion(Lowering& lowering) {
  const Expr fails =
      Expr::cast(Expr::apply(ScalarOp::Not, {lowering.operand("condition").element()}), DType::I64);
  const Expr checked =
      Expr::checked(fails, 1, false, lowering.fault(lowering.argument("message").toString()));
  const BufferId buffer =
      lowering.compute(DType::I64, {}, [&](const Shape&) -> const Expr& { return checked; });
  lowering.program.buffers[buffer].isAssertion = true;
  return lowering.operand("condition");
}

Lowered lowerCall(Lowering& lowering) {
  const Node& node = *lowering.node;
  const auto primitive = primitiveFromTarget(node.target);
  if (!primitive) bug("node {} ({}) was not decomposed", node.name, node.target);
  switch (*primitive) {
    case Primitive::Full:
      return {node.meta().sizes, [&](const Shape&) {
                return Expr::constant(lowering.argument("value").toScalar(), node.meta().dtype);
              }};
    case Primitive::Iota:
      return {node.meta().sizes, [](const Shape& indices) { return Expr::index(indices[0]); }};
    case Primitive::Map: return lowerMap(lowering);
    case Primitive::Reduce: return lowerReduce(lowering);
    case Primitive::Scan: return lowerScan(lowering);
    case Primitive::Sort: return lowerSort(lowering);
    case Primitive::Copy: return lowering.operand("self");
    case Primitive::Reshape:
    case Primitive::Permute:
    case Primitive::Expand:
    case Primitive::Slice:
    case Primitive::Affine: return lowerView(lowering, *primitive);
    case Primitive::Overwrite: return lowerOverwrite(lowering);
    case Primitive::Pad: return lowerPad(lowering);
    case Primitive::Concat: return lowerConcat(lowering);
    case Primitive::Gather: return lowerGather(lowering);
    case Primitive::Scatter: return lowerScatter(lowering);
    case Primitive::Matmul: return lowerMatmul(lowering);
    case Primitive::Convolution: return lowerConvolution(lowering);
    case Primitive::Attention: return lowerAttention(lowering);
    case Primitive::Complex: return lowerComplex(lowering);
    case Primitive::Part: return lowerPart(lowering);
    case Primitive::Assert: return lowerAssertion(lowering);
    case Primitive::HostCall: return lowerHostCall(lowering);
    default: bug("node {} ({}) has an effect that should have been removed", node.name, node.target);
  }
}

class GraphLowering {
 public:
  GraphLowering(const Graph& graph, const Options& options) : graph_(graph) { lowering_.options = options; }

  Program run() {
    lowering_.program.guards = graph_.guards;
    lowering_.shortcuts = findShortcuts(graph_);
    lowering_.users.emplace(graph_);
    adoptEncoded(lowering_.program, lowering_.options.earlierBuffers);
    for (const auto& node : graph_.nodes()) {
      lowering_.node = node.get();
      if (node->kind == Node::Kind::Output) break;
      lowering_.values.emplace(node.get(), lowerNode(*node));
    }
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      lowering_.node = graph_.output().args[i].toNode();
      lowerOutput(graph_.outputs[i], lowering_.values.at(lowering_.node));
    }
    return std::move(lowering_.program);
  }

 private:
  Lowered lowerNode(const Node& node) {
    if (node.kind == Node::Kind::CallFunction) return lowerCall(lowering_);
    if (node.kind == Node::Kind::GetAttr) return lowerAttribute(node.target);
    const bool isNumber = node.annotation.kind != Annotation::Kind::Tensor;
    const TensorMeta meta = isNumber ? TensorMeta::contiguous(DType::I64, {}) : node.meta();
    inputs_[node.target] =
        lowering_.program.add({.role = Buffer::Role::Input,
                               .name = node.target,
                               .dtype = partType(meta.dtype),
                               .sizes = withPairs(meta.sizes, meta.dtype),
                               .strides = contiguousStrides(withPairs(meta.sizes, meta.dtype)),
                               .number = isNumber ? std::optional(node.annotation.scalar) : std::nullopt,
                               .holdsComplex = isComplex(meta.dtype)});
    return lowering_.contentsOf(inputs_[node.target]);
  }

  /// A weight whose elements share memory, as after `expand` or `unfold`, is stored once and read as a view.
  Lowered lowerAttribute(const std::string& name) {
    const Tensor& data = graph_.attributes.at(name).tensor;
    if (!data.hasData() || isState(name) || isComplex(data.dtype()) ||
        data.numel().value() <= storedElements(data))
      return lowering_.contentsOf(attribute(name));
    Tensor stored = withoutBroadcasting(data);
    const bool overlaps =
        stored.numel().value() > storedElements(data) &&
        std::ranges::all_of(data.strides(), [](const Sym& stride) { return stride.value() >= 0; });
    if (overlaps) stored = kernels::restrided(data, {storedElements(data)}, {1});
    const Lowered contents = lowering_.contentsOf(lowering_.program.add({.role = Buffer::Role::Weight,
                                                                         .name = name,
                                                                         .dtype = data.dtype(),
                                                                         .sizes = stored.sizes(),
                                                                         .data = stored}));
    return {data.sizes(), [&](const Shape& indices) {
              if (!overlaps) return contents.at(indices);
              return contents.at(
                  {std::inner_product(indices.begin(), indices.end(), data.strides().begin(), Sym())});
            }};
  }

  bool isState(const std::string& name) const {
    return std::ranges::count(graph_.outputs, OutputSpec{OutputSpec::Kind::AttributeWrite, name}) > 0;
  }

  BufferId attribute(const std::string& name) {
    if (const auto found = attributes_.find(name); found != attributes_.end()) return found->second;
    Tensor data = graph_.attributes.at(name).tensor;
    if (isComplex(data.dtype())) {
      if (!data.hasData()) fail("the complex weight {} is not supported as an external one", name);
      data = kernels::pairsOf(data);
    }
    Buffer buffer{.role = Buffer::Role::Weight,
                  .name = name,
                  .dtype = data.dtype(),
                  .sizes = data.sizes(),
                  .data = data.hasData() ? data : Tensor(),
                  .externalNames = graph_.attributes.at(name).externalNames};
    if (isState(name)) {
      buffer.role = Buffer::Role::State;
      buffer.strides = contiguousStrides(buffer.sizes);
    }
    return attributes_[name] = lowering_.program.add(std::move(buffer));
  }

  void lowerOutput(const OutputSpec& spec, const Lowered& value) {
    std::vector<Buffer>& buffers = lowering_.program.buffers;
    if (spec.kind == OutputSpec::Kind::Result) {
      // Fusion removes this copy, and other readers keep a layout of their own choosing.
      const BufferId id = lowering_.copy(value);
      buffers[id].role = Buffer::Role::Output;
      buffers[id].name = spec.name;
      buffers[id].holdsComplex = isComplex(lowering_.node->annotation.tensor.dtype);
      buffers[id].strides = contiguousStrides(value.sizes());
      return;
    }
    const BufferId written =
        spec.kind == OutputSpec::Kind::InputWrite ? inputs_.at(spec.name) : attribute(spec.name);
    auto id = value.wholeBuffer(lowering_.program);
    if (id == written && spec.kind == OutputSpec::Kind::AttributeWrite) return;
    if (!id || buffers[*id].role != Buffer::Role::Temporary || buffers[*id].finalValueOf)
      id = lowering_.copy(value);
    buffers[*id].finalValueOf = written;
  }

  const Graph& graph_;
  Lowering lowering_;
  std::map<std::string, BufferId> inputs_;
  std::map<std::string, BufferId> attributes_;
};

}  // namespace

Program lower(const Graph& graph, const Options& options) { return GraphLowering(graph, options).run(); }

}  // namespace ingot::loop
