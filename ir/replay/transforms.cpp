#include "ir/replay/transforms.h"

#include "ir/dispatch/dispatcher.h"
#include "ir/ops/loops.h"
#include "ir/primitives/shape_rules.h"
#include "ir/replay/batching.h"

namespace ingot {
namespace {

using ops::Tensors;

constexpr std::string_view kScan = "higher_order.scan";
constexpr std::string_view kAssociativeScan = "higher_order.associative_scan";
constexpr std::string_view kMap = "higher_order.map_impl";
constexpr std::string_view kVmapPrefix = "torch._functorch.predispatch.";

/// A body that takes the state, one row of each sequence and the shared arguments.
struct Sweep {
  Tensors state;
  Tensors sequences;
  Args shared;
  /// Zeros, for one row from each trip.
  Tensors collected;

  /// `step` gives the next state, then the rows. This gives the last state, then what was collected.
  Tensors run(const std::function<Tensors(const Args&)>& step) const {
    Tensors carried = state;
    carried.insert(carried.end(), collected.begin(), collected.end());
    Tensors operands = sequences;
    forEachTensor(shared, [&](const Tensor& tensor) { operands.push_back(tensor); });
    return ops::loopFor(
        sequences[0].size(0), carried, operands, [&](const Tensor& index, const Tensors& values) {
          Args inputs(values.begin(), values.begin() + std::ssize(state));
          size_t next = carried.size();
          for (; inputs.size() < state.size() + sequences.size(); ++next)
            inputs.emplace_back(ops::dropDims(ops::lineAt(values[next], 0, index), {0}));
          for (const Arg& arg : shared) inputs.push_back(arg.is<Tensor>() ? Arg(values[next++]) : arg);
          Tensors results = step(inputs);
          if (results.size() != carried.size())
            fail("the body gives {} results, but {} are expected", results.size(), carried.size());
          for (size_t i = state.size(); i < results.size(); ++i)
            results[i] = ops::withLine(values[i], 0, index, unsqueeze(results[i], 0));
          return results;
        });
  }
};

/// The combination is applied from left to right, which its associativity allows.
Tensors scanAssociatively(Sweep sweep, const Graph& body, const SubgraphRunner& run) {
  for (Tensor& sequence : sweep.sequences) {
    sweep.state.push_back(select(sequence, 0, 0));
    sequence = narrow(sequence, 0, 1, sequence.size(0) - 1);
    sweep.collected.push_back(ops::fullLike(sequence, 0));
  }
  const Tensors swept = sweep.run([&](const Args& inputs) {
    const Tensors totals = Arg(run(body, inputs)).toTensors();
    Tensors twice = totals;
    twice.insert(twice.end(), totals.begin(), totals.end());
    return twice;
  });
  Tensors results;
  for (const Tensor& first : sweep.state)
    results.push_back(cat({unsqueeze(first, 0), swept[sweep.state.size() + results.size()]}));
  return results;
}

Arg callVmap(std::string_view name, const Args& args, const Annotation& recorded) {
  const auto requireCount = [&](size_t count) {
    if (args.size() != count) fail("expected {} arguments, but got {}", count, args.size());
  };
  if (name == "_add_batch_dim") {
    requireCount(3);
    return batched(moveDim(args[0].toTensor(), args[1].toInt(), 0), args[2].toInt());
  }
  if (name == "_remove_batch_dim") {
    requireCount(4);
    const Tensor whole =
        moveDim(unbatched(args[0].toTensor(), args[1].toInt(), args[2].toSym()), 0, args[3].toInt());
    // Later views were recorded for PyTorch's layout.
    const bool isLaidOut = recorded.kind == Annotation::Kind::Tensor &&
                           recorded.tensor.rank() == whole.rank() && isDense(recorded.tensor);
    return isLaidOut ? ops::withStrides(whole, stridesInOrder(whole.sizes(), strideOrder(recorded.tensor)))
                     : whole;
  }
  if (name == "_vmap_increment_nesting") {
    requireCount(2);
    if (args[1] == Arg("different")) fail("vmap with randomness='different' is not supported");
  }
  return {};
}

}  // namespace

bool isTransform(const Node& node) {
  if (node.kind != Node::Kind::CallFunction) return false;
  if (!node.target.starts_with(kVmapPrefix))
    return node.target == kScan || node.target == kAssociativeScan || node.target == kMap;
  return node.target.ends_with("_batch_dim") || node.target.ends_with("lazy_load_decompositions") ||
         node.target.substr(kVmapPrefix.size()).starts_with("_vmap_");
}

const Graph* bodyOfTransform(const Graph& owner, const Node& node) {
  if (node.args.empty() || !node.args[0].is<Node*>()) return nullptr;
  const auto found = owner.subgraphs.find(node.args[0].toNode()->target);
  return found == owner.subgraphs.end() ? nullptr : found->second.get();
}

Arg callTransform(const Graph& owner, const Node& node, const Resolver& resolve, const SubgraphRunner& run) {
  const Args args = resolve(node.args).toList();
  if (node.target.starts_with(kVmapPrefix))
    return callVmap(std::string_view(node.target).substr(kVmapPrefix.size()), args, node.annotation);
  const Graph* body = bodyOfTransform(owner, node);
  const size_t count = node.target == kScan ? 4 : 3;
  if (body == nullptr || args.size() != count || !node.keywords.empty())
    fail("expected a subgraph and {} lists", count - 1);
  Sweep sweep{.sequences = args[count - 2].toTensors(), .shared = args.back().toList()};
  if (sweep.sequences.empty()) fail("there is no sequence to go through");
  if (node.target == kAssociativeScan) return scanAssociatively(sweep, *body, run);
  if (node.target == kScan) sweep.state = args[1].toTensors();
  const Args& outputs = body->output().args;
  for (size_t i = sweep.state.size(); i < outputs.size(); ++i) {
    const TensorMeta& row = outputs[i].toNode()->meta();
    const Shape sizes = ops::joined({sweep.sequences[0].size(0)}, resolve(row.sizes).toShape());
    sweep.collected.push_back(prim::full(sizes, 0, row.dtype, row.device));
  }
  return sweep.run([&](const Args& inputs) { return Arg(run(*body, inputs)).toTensors(); });
}

}  // namespace ingot
