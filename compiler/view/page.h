// One self-contained HTML page that links source lines, nodes, kernels and generated code.
#pragma once

#include "compiler/driver/kernel_listing.h"
#include "compiler/view/changes.h"

namespace ingot {

struct PageContents {
  std::string title;
  /// Points into the graph.
  KernelListing kernels;
  /// Why there are no kernels, if there are none.
  std::string whyNoKernels;
  /// For each step, or empty.
  std::vector<double> milliseconds;
  /// From another graph to this one. If given, they are shown in place of the kernels.
  const std::vector<Change>* changes = nullptr;
};

struct Page {
  std::string html;
  /// False if Graphviz is not installed, so that each level is drawn as a plain column.
  bool isLaidOut = false;
};

Page printPage(const Graph& graph, const PageContents& contents);

}  // namespace ingot
