#include "compiler/view/layout.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <sstream>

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

/// Nothing if there is no such program.
std::optional<std::string> runDot(const std::string& input) {
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
  const File in(::fdopen(::memfd_create("dot", MFD_CLOEXEC), "w+"), std::fclose);
  const File out(::fdopen(::memfd_create("plain", MFD_CLOEXEC), "w+"), std::fclose);
  if (!in || !out || std::fputs(input.c_str(), in.get()) < 0 || std::fseek(in.get(), 0, SEEK_SET) != 0)
    fail("cannot hand the graph to Graphviz: {}", std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ::fileno(in.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ::fileno(out.get()), STDOUT_FILENO);
  std::string program = "dot";
  std::string format = "-Tplain";
  const std::array<char*, 3> arguments = {program.data(), format.data(), nullptr};
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return std::nullopt;
  int status = 0;
  if (::waitpid(child, &status, 0) != child || status != 0)
    fail("Graphviz's dot failed to lay out the graph");
  std::string output(static_cast<size_t>(::lseek(::fileno(out.get()), 0, SEEK_END)), '\0');
  if (::pread(::fileno(out.get()), output.data(), output.size(), 0) != std::ssize(output))
    fail("cannot read what Graphviz wrote");
  return output;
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
  const std::optional<std::string> output = runDot(input);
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
