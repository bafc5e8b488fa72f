#include "passes/loop/passes.h"

namespace ingot::loop {

Program schedule(const Graph& graph) {
  Program program = lower(graph);
  // Needs each producer to store at its plain axes, which splitting ends.
  inlineProducers(program);
  // Epilogues match, and weights pack, only through affine accesses.
  splitAxes(program);
  fuseEpilogues(program);
  // After fusion, which moves reads and relies on inputs and states never changing.
  reinplace(program);
  assignLayouts(program);
  // Weights follow the order of the axes that read them.
  packWeights(program);
  // Compares indices dimension by dimension, which flattening ends.
  groupKernels(program);
  flattenAccesses(program);
  return program;
}

}  // namespace ingot::loop
