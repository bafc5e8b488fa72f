// The run-time checks in nests, for the passes that keep a failed call from changing inputs and states.
#pragma once

#include "passes/loop/analysis/uses.h"

namespace ingot::loop {

/// The subexpressions that may report a fault, operands first.
std::vector<Expr> checksOf(const Nest& nest);

/// The positions of the nests that have checks or call the application's kernels.
std::set<size_t> findFallible(const Program& program);

/// Whether a call may end in the nest, given that it has passed those before it.
bool mayFail(const Nest& nest);

/// Whether the store is to an input or a state.
bool outlivesCall(const Store& store, const Program& program);
bool writesLastingBuffer(const Nest& nest, const Program& program);

/// Whether a check of the nest at `own` would give the same answer just before the nest at `position`.
bool canCheckBefore(const Expr& check, size_t own, size_t position, const Uses& uses);

/// Whether the nest at `own` may fail in a way that cannot be known before the nest at `position`.
bool mayFailUnforeseen(const Nest& nest, size_t own, size_t position, const Uses& uses);

/// Whether `nest` writes an input or a state, and so must not join a kernel that has checks.
bool mustFollowChecks(const Kernel& kernel, const Nest& nest, const Program& program);

}  // namespace ingot::loop
