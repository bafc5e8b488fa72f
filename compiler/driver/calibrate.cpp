#include "compiler/driver/calibrate.h"

#include <algorithm>
#include <set>

#include "compiler/driver/driver.h"
#include "compiler/driver/trial.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/replay/tracer.h"
#include "ir/support/error_context.h"
#include "passes/analysis/arguments.h"
#include "passes/analysis/constants.h"

namespace ingot {
namespace {

/// The rows that are held back, so that adding to a Gram matrix is worth the pass over it.
constexpr int64_t kGramRows = 512;

/// The first operand of some products with weights.
struct Observed {
  Node* node = nullptr;
  bool isImage = false;
  /// As the graph has them, and as [columns, channels, window...] where each column meets every channel.
  std::vector<Tensor> weights;
  std::vector<Tensor> matrices;
  loop::InputStatistics statistics;
  std::vector<Tensor> pendingRows;
  Tensor gram;
};

/// The weight that the node is a view of, perhaps widened.
Tensor weightOf(const Node& node, Constants& constants) {
  const Node* source = &node;
  if (primitiveFromTarget(node.target) == Primitive::Map &&
      toScalarOp(argument(node, "function")) == ScalarOp::Cast &&
      argument(node, "operands").toList()[0].is<Node*>())
    source = argument(node, "operands").toList()[0].toNode();
  return constants.valueOf(*source);
}

std::vector<Observed> findProducts(const Graph& graph) {
  const Effects effects(graph);
  Constants constants(graph, effects, 0);
  std::vector<Observed> all;
  for (const auto& node : graph.nodes()) {
    const auto primitive = effects.purePrimitive(*node);
    const bool isImage = primitive == Primitive::Convolution;
    if ((!isImage && primitive != Primitive::Matmul) || mathType(node->meta().dtype) != DType::F32 ||
        (!isImage && argument(*node, "exact").toBool()))
      continue;
    const Tensor weight = weightOf(input(*node, isImage ? "weight" : "other"), constants);
    Node* operand = &input(*node, isImage ? "input" : "self");
    if (!weight.defined() || weight.numel() == 0 || (!isImage && weight.rank() != 2)) continue;
    auto observed = std::ranges::find_if(
        all, [&](const Observed& each) { return each.node == operand && each.isImage == isImage; });
    if (observed == all.end()) observed = all.insert(observed, {operand, isImage});
    observed->weights.push_back(weight);
    if (!isImage || argument(*node, "groups").toInt() == 1)
      observed->matrices.push_back(isImage ? weight : prim::permute(weight, {1, 0}));
  }
  return all;
}

/// The graph with the operands as its only results.
Graph observing(const Graph& graph, const std::vector<Observed>& operands) {
  Graph copy = graph.clone();
  std::map<std::string_view, Node*> byName;
  for (const auto& node : copy.nodes()) byName[node->name] = node.get();
  Args values;
  std::vector<OutputSpec> outputs;
  for (const Observed& observed : operands) {
    values.emplace_back(byName.at(observed.node->name));
    outputs.push_back({.name = fmt::format("out.{}", outputs.size())});
  }
  for (size_t i = 0; i < copy.outputs.size(); ++i) {
    if (copy.outputs[i].kind == OutputSpec::Kind::Result) continue;
    values.push_back(copy.output().args[i]);
    outputs.push_back(copy.outputs[i]);
  }
  copy.output().args = std::move(values);
  copy.outputs = std::move(outputs);
  copy.convention.outputTree.clear();
  return copy;
}

/// Sums the products of each two channels, with compiled code.
class GramAdder {
 public:
  void add(Observed& observed, const Tensor& values) {
    observed.pendingRows.push_back(prim::reshape(
        prim::copy(values, values.strides()), {floorDiv(values.numel(), values.size(-1)), values.size(-1)}));
    Sym rows = 0;
    for (const Tensor& pending : observed.pendingRows) rows += pending.size(0);
    if (rows.value() >= kGramRows) flush(observed);
  }

  void flush(Observed& observed) {
    if (observed.pendingRows.empty()) return;
    const Tensor rows = prim::concat(std::exchange(observed.pendingRows, {}), 0);
    const int64_t channels = rows.size(1).value();
    if (!trials_.contains(channels)) trials_.try_emplace(channels, compile(gramGraph(channels)));
    const Tensor sums = trials_.at(channels).run({{"", rows}}).front();
    observed.gram = observed.gram.defined() ? prim::map(ScalarOp::Add, {observed.gram, sums}, DType::F32)
                                            : prim::copy(sums, sums.strides());
  }

 private:
  static Graph gramGraph(int64_t channels) {
    Tracer tracer(Tracer::Level::Primitives);
    const HandlerScope scope(tracer);
    const Tensor rows =
        tracer.input("rows", TensorMeta::contiguous(DType::F32, {Sym::symbol("s0", {.min = 1}), channels}));
    tracer.graph().outputs.push_back({.name = "out"});
    return tracer.finish({prim::matmul(prim::permute(rows, {1, 0}), rows)});
  }

  std::map<int64_t, Trial> trials_;
};

void checkNames(const Graph& graph, const NamedTensors& sample) {
  const std::vector<Node*> inputs = graph.placeholders();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool isGiven = (i < sample.size() && sample[i].name.empty()) ||
                         std::ranges::count(sample, inputs[i]->target, &NamedTensor::name) > 0;
    if (!isGiven) fail("it lacks the input {}", inputs[i]->target);
  }
}

}  // namespace

loop::Calibration calibrate(const Graph& graph, const CompileOptions& options) {
  options.announce(fmt::format("calibrating on {} samples", options.samples.size()));
  std::vector<Observed> operands = findProducts(graph);
  Trial trial(compile(observing(graph, operands)));
  GramAdder grams;
  for (size_t number = 0; number < options.samples.size(); ++number) {
    withContext(fmt::format("calibration sample {}", number + 1), [&] {
      checkNames(graph, options.samples[number]);
      const std::vector<Tensor> results = trial.run(options.samples[number]);
      for (size_t i = 0; i < operands.size(); ++i) {
        Observed& observed = operands[i];
        const Tensor values = results[i].dtype() == DType::F32
                                  ? results[i]
                                  : prim::map(ScalarOp::Cast, {results[i]}, DType::F32);
        withContext("the value of node " + observed.node->name,
                    [&] { observed.statistics.add(values, observed.isImage ? 1 : values.rank() - 1); });
        if (options.quantization == loop::Quantization::Int4 && !observed.isImage && values.numel() != 0)
          grams.add(observed, values);
      }
    });
  }
  loop::Calibration calibration;
  std::set<const std::byte*> seen;
  for (Observed& observed : operands) {
    if (observed.statistics.isEmpty()) continue;
    grams.flush(observed);
    // Smoothing would need to know which channels each column of a grouped convolution meets.
    if (observed.matrices.size() != observed.weights.size()) observed.matrices.clear();
    auto plan = std::make_shared<loop::InputPlan>(
        observed.statistics.plan(observed.matrices, observed.isImage, options.quantization, operands.size()));
    plan->gram = observed.gram;
    // A weight that meets several operands has no one range, so its scales are found at run time.
    for (const Tensor& weight : observed.weights)
      calibration.set(weight, seen.insert(weight.rawData()).second ? plan : nullptr);
  }
  return calibration;
}

}  // namespace ingot
