// The passes over the loop IR. pipeline.cpp gives their order.
#pragma once

#include "ir/graph/graph.h"
#include "ir/loop/program.h"
#include "passes/loop/options.h"

namespace ingot::loop {

/// Takes a graph from `reduceToPrimitives` through every pass below, to a program of kernels.
Program schedule(const Graph& graph, const Options& options = {});

/// Gives each computing primitive a nest and a buffer of its own. Views become index arithmetic.
Program lower(const Graph& graph, const Options& options);
/// Computes pointwise values where they are read, unless that would repeat real work.
void inlineProducers(Program& program);
/// Fills both halves of a concatenation in one nest where they come from one source, as in a rotary
/// embedding.
void joinHalves(Program& program);
/// Splits an axis that is divided by a factor of its extent, which makes accesses through reshapes affine.
void splitAxes(Program& program);
/// Moves a pointwise nest into the nest that produces its input, element for element.
void fuseEpilogues(Program& program);
/// Gives GELU and SiLU shorter formulas where the rounding of a product hides their error.
void approximateActivations(Program& program, const Options& options);
/// Merges the scales and shifts after a product of rounded operands, and has each call clear the marks of
/// values that are not finite.
void finishEpilogues(Program& program);
/// Updates buffers, inputs and states in place where no reader could tell, and copies back the rest.
void reinplace(Program& program);
/// Keeps a call that fails a check from storing made-up values, or any that follow it, in inputs and states.
void checkBeforeWriting(Program& program);
/// Where a pointwise nest reads a short product's columns in pairs, computes each pair at that nest's point.
void pairProducts(Program& program);
/// Chooses the strides of temporaries, and orders each nest's axes to walk memory forwards.
void assignLayouts(Program& program, const Options& options);
/// Lays out weights for their readers, and perhaps the second operand of each contraction in panels.
void packWeights(Program& program, const Options& options);
/// Moves the nests that depend on external weights alone into the program's preparation.
void hoistWeightWork(Program& program);

/// Turns nests into kernels, joining those that work on the same rows, as the stages of a softmax do.
void groupKernels(Program& program, const Options& options);
/// Replaces the indices of each access by one offset, and joins axes that are then always walked together.
void flattenAccesses(Program& program);
/// Makes locals of the temporaries that pass between the nests of one kernel.
void keepRowsLocal(Program& program);
/// Runs the products that share their first operand as one kernel, so that threads wait for each other once.
void mergeProjections(Program& program);
/// Runs short independent kernels side by side, and repeats a tiny one in each block of the next.
void mergeLaunches(Program& program);

struct MemoryPlan {
  /// In bytes, for each buffer. Only those of temporaries mean anything.
  std::vector<Sym> offsets;
  Sym arenaBytes;
};

/// Places temporaries in one arena, where those that are never live together share memory.
MemoryPlan planMemory(const Program& program, int64_t alignment);

}  // namespace ingot::loop
