#include "compiler/view/layout.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "compiler/files/subprocess.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

constexpr double kPixelsPerInch = 72;

std::string dotOf(const Drawing& drawing) {
  std::string text =
      "digraph { ranksep=0.28; nodesep=0.25; node [shape=box, fixedsize=true, label=\"\"]; edge "
      "[arrowsize=0.6];\n";
  for (size_t i = 0; i < drawing.boxes.size(); ++i)
    text += fmt::format("{} [width={:.3f}, height={:.3f}];\n", i, drawing.boxes[i].size.x / kPixelsPerInch,
                        drawing.boxes[i].size.y / kPixelsPerInch);
  for (const Drawing::Arrow& arrow : drawing.arrows) text += fmt::format("{} -> {};\n", arrow.from, arrow.to);
  return text + "}\n";
}

/// Reads up to and including the `stop` line of one graph.
void readPlain(std::istream& lines, Drawing& drawing) {
  drawing.arrows.clear();
  for (std::string line; std::getline(lines, line) && line != "stop";) {
    std::istringstream words(line);
    const auto point = [&] {
      Point inches;
      words >> inches.x >> inches.y;
      return Point{inches.x * kPixelsPerInch, drawing.size.y - inches.y * kPixelsPerInch};
    };
    std::string kind;
    size_t first = 0;
    words >> kind >> first;
    if (kind == "graph") {
      words >> drawing.size.x >> drawing.size.y;
      drawing.size = {drawing.size.x * kPixelsPerInch, drawing.size.y * kPixelsPerInch};
    } else if (kind == "node") {
      drawing.boxes.at(first).center = point();
    } else if (kind == "edge") {
      Drawing::Arrow& arrow = drawing.arrows.emplace_back(Drawing::Arrow{.from = first});
      size_t count = 0;
      words >> arrow.to >> count;
      while (words && arrow.curve.size() < count) arrow.curve.push_back(point());
    }
  }
}

void stack(Drawing& drawing) {
  constexpr double kGap = 22;
  constexpr double kMargin = 80;
  for (Drawing::Box& box : drawing.boxes) {
    box.center = {kMargin + box.size.x / 2, drawing.size.y + box.size.y / 2};
    drawing.size = {std::max(drawing.size.x, kMargin + box.size.x), drawing.size.y + box.size.y + kGap};
  }
  for (Drawing::Arrow& arrow : drawing.arrows) {
    const double top = drawing.boxes[arrow.from].center.y;
    const double bottom = drawing.boxes[arrow.to].center.y;
    const double left = kMargin - std::min(kMargin, (bottom - top) / 2);
    arrow.curve = {{kMargin, top}, {left, top}, {left, bottom}, {kMargin - 6, bottom}};
  }
}

}  // namespace

bool layOut(std::vector<Drawing>& drawings) {
  // Repeated layers are drawn alike.
  std::map<std::string, std::vector<Drawing*>> alike;
  for (Drawing& drawing : drawings) alike[dotOf(drawing)].push_back(&drawing);
  std::string input;
  for (const auto& [text, members] : alike) input += text;
  const std::optional<std::string> output = runProgram({"dot", "-Tplain"}, input);
  if (!output) {
    std::ranges::for_each(drawings, stack);
    return false;
  }
  std::istringstream lines(*output);
  for (const auto& [text, members] : alike) {
    readPlain(lines, *members.front());
    for (size_t i = 1; i < members.size(); ++i) *members[i] = *members.front();
  }
  return true;
}

}  // namespace ingot
