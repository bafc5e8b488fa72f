// Placing boxes and arrows, which Graphviz's `dot` does. It sees only numbers, never a name.
#pragma once

#include <optional>
#include <utility>
#include <vector>

namespace ingot {

/// In pixels, from the top left.
struct Point {
  double x = 0;
  double y = 0;
};

struct Drawing {
  struct Box {
    Point size;
    Point center;
  };
  struct Arrow {
    size_t from = 0;
    size_t to = 0;
    /// A start, and three points for each cubic Bézier piece.
    std::vector<Point> curve;
  };
  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
  Point size;
};

/// Fills in the centres, curves and sizes. If `dot` is not installed, stacks the boxes and returns false.
bool layOut(std::vector<Drawing>& drawings);

}  // namespace ingot
