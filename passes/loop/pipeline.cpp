#include "passes/loop/passes.h"

namespace ingot::loop {

Program schedule(const Graph& graph, const Preferences& preferences) {
  Program program = lower(graph, preferences);
  // Needs each producer to store at its plain axes, which splitting ends.
  inlineProducers(program);
  // Epilogues match, and weights pack, only through affine accesses.
  splitAxes(program);
  fuseEpilogues(program);
  // After fusion, so that a bias is narrowed too.
  if (!preferences.readsPanels) narrowOperands(program);
  // After fusion, which moves reads and relies on inputs and states never changing.
  reinplace(program);
  // Only now is it known which nests write to inputs and states.
  checkBeforeWriting(program);
  assignLayouts(program, preferences);
  // Weights follow the order of the axes that read them.
  packWeights(program, preferences);
  // After packing, which is such work too.
  hoistWeightWork(program);
  for (Program* part : {&program, program.preparation.get()}) {
    if (part == nullptr) continue;
    // Compares indices dimension by dimension, which flattening ends.
    groupKernels(*part, preferences);
    flattenAccesses(*part);
  }
  return program;
}

}  // namespace ingot::loop
