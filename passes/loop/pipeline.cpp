#include <cstdlib>

#include "ir/loop/verify.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

bool verifiesBetweenPasses() {
#ifdef NDEBUG
  return std::getenv("INGOT_VERIFY_LOOPS") != nullptr;
#else
  return true;
#endif
}

template <typename Pass, typename... Arguments>
void run(std::string_view name, Pass pass, Program& program, const Arguments&... arguments) {
  pass(program, arguments...);
  if (verifiesBetweenPasses()) verify(program, name);
}

}  // namespace

Program schedule(const Graph& graph, const Options& options) {
  Program program;
  run("lowering", [&](Program& lowered) { lowered = lower(graph, options); }, program);
  // Needs each producer to store at its plain axes, which splitting ends.
  run("inlining", inlineProducers, program);
  if (options.target.mergesLaunches) {
    // Only now does each half read its source itself, and the joined nest can be inlined in turn.
    run("joining halves", joinHalves, program);
    run("inlining halves", inlineProducers, program);
  }
  // Epilogues match, and weights pack, only through affine accesses.
  run("splitting axes", splitAxes, program);
  run("fusing epilogues", fuseEpilogues, program);
  // Before their constants are merged with the scales.
  run("approximating activations", approximateActivations, program, options);
  // Clearing marks sooner would keep their writers from moving.
  run("finishing epilogues", finishEpilogues, program);
  // After fusion, which moves reads and relies on inputs and states never changing.
  run("re-inplacing", reinplace, program);
  // Only now is it known which nests write to inputs and states.
  run("moving checks", checkBeforeWriting, program);
  // A reader that writes a cache is in its final form, and the product's columns have no layout yet.
  if (options.target.mergesLaunches) run("pairing products", pairProducts, program);
  run("assigning layouts", assignLayouts, program, options);
  // Weights follow the order of the axes that read them.
  run("packing", packWeights, program, options);
  // After packing, which is such work too.
  run("hoisting", hoistWeightWork, program);
  for (Program* part : {&program, program.preparation.get(), program.recovery.get()}) {
    if (part == nullptr) continue;
    // Compares indices dimension by dimension, which flattening ends.
    run("grouping", groupKernels, *part, options);
    run("flattening", flattenAccesses, *part);
    if (!options.target.mergesLaunches) {
      run("merging projections", mergeProjections, *part);
      continue;
    }
    run("keeping rows local", keepRowsLocal, *part);
    // Last, because the other passes take a kernel's nests to share their axes.
    run("merging launches", mergeLaunches, *part);
  }
  return program;
}

}  // namespace ingot::loop
