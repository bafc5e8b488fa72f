// How much a kernel computes and moves, for profiles.
#pragma once

#include "ir/loop/program.h"

namespace ingot::loop {

struct Work {
  /// What the kernel does, and so fewer than the graph's where Winograd's method is used.
  Sym flops;
  /// Each buffer counts once, and at most with the elements that the kernel's points can reach.
  Sym bytes;
};

Work workOf(const Program& program, const Kernel& kernel);

/// Whether a contraction has so few rows that it only waits for its second operand.
bool hasFewRows(const Nest& nest);
/// About how many multiply-adds a contraction has.
double estimateProducts(const Nest& nest);
/// Whether, on a GPU, saving a launch matters more to a contraction than a library's kernel would.
bool isShortProduct(const Nest& nest);

}  // namespace ingot::loop
