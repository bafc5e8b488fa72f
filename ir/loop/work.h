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

}  // namespace ingot::loop
