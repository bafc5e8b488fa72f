#include <ingot/trace.h>

#include <algorithm>

#include "compiler/api/plain_inputs.h"
#include "compiler/model/model_file.h"
#include "ir/dispatch/call_site.h"
#include "ir/formats/text/python_syntax.h"
#include "ir/graph/stored_graph.h"
#include "ir/replay/capture.h"
#include "ir/sym/authorship.h"
#include "passes/normalize/unwrap_subclasses.h"

namespace ingot {
namespace {

void checkNames(const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    if (!python::isIdentifier(input.name)) fail("the input name '{}' is not an identifier", input.name);
    if (std::ranges::count(inputs, input.name, &Input::name) > 1) fail("two inputs are named {}", input.name);
  }
}

Tensors callTraced(const Function& function, const Tensors& inputs, const Capture& capture) {
  try {
    const AuthorScope user(kUserCode);
    return function(inputs);
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    if (capture.lastCall().file.empty()) throw;
    fail("at or after {}: {}", capture.lastCall().str(), error.what());
  }
}

}  // namespace

TracedGraph trace(const Function& function, const std::vector<Input>& inputs, const Parameters& parameters) {
  const AuthorScope own(kIngotCode);
  checkNames(inputs);
  Capture capture;
  const HandlerScope scope(capture);
  for (const auto& [name, tensor] : parameters) capture.declareParameter(name, tensor);
  Tensors traced;
  PlainInputs places;
  for (const auto& [name, example] : inputs)
    places.add(name, traced.emplace_back(capture.inputLike(name, example)));

  const Tensors results = callTraced(function, traced, capture);
  places.checkUnchanged();
  capture.graph().outputs = positionalOutputs(results.size());
  if (results.size() == 1 && !function.returnsTensor()) capture.graph().outputs[0].name = "out.0";
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].keys().empty())
      fail("the result {} is None or a number, but must be a tensor", capture.graph().outputs[i].name);
  }
  Graph graph = capture.finishCapture(results);
  return {std::move(graph), capture.definitions()};
}

TracedGraph::TracedGraph(Graph graph, Definitions definitions)
    : graph_(std::make_shared<const Graph>(std::move(graph))), definitions_(std::move(definitions)) {}

TracedGraph TracedGraph::load(const std::string& path, Definitions definitions) {
  const HandlerScope scope(denseHandler());
  return {loadModel(InputFile::open(path)).graph, std::move(definitions)};
}

std::string TracedGraph::str(bool verbose) const {
  return printGraph(*graph_, GraphFormat::Text, {}, verbose);
}

void TracedGraph::save(const std::string& path) const {
  const HandlerScope scope(denseHandler());
  if (!saveModel(*graph_, path, path.ends_with(".json") ? GraphFormat::Json : GraphFormat::Text)) {
    fail("the graph was written to {} without its weights, which need a file beside it", path);
  }
}

TracedGraph TracedGraph::unwrapped() const { return {unwrapSubclasses(*graph_, definitions_).graph, {}}; }

}  // namespace ingot
