// A graph folded by module: a tree in which no level is too large to draw.
#pragma once

#include <unordered_map>

#include "compiler/view/layout.h"
#include "ir/graph/graph.h"

namespace ingot {

struct Outline {
  /// A node, or a group of consecutive ones.
  struct Item {
    const Node* node = nullptr;
    std::string title;
    std::string subtitle;
    size_t parent = 0;
    /// What a group's drawing shows: its children, and then the outside values that they use.
    std::vector<size_t> shown;
    size_t childCount = 0;
  };

  explicit Outline(const Graph& graph, const std::string& title);

  /// One for each item, and empty for a node.
  std::vector<Drawing> drawings();

  /// The first is the whole graph. Weights are items, but are not drawn.
  std::vector<Item> items;
  std::unordered_map<const Node*, size_t> itemOf;

 private:
  void addGraph(const Graph& graph, size_t group);
  std::vector<size_t> fold(std::span<const Node* const> nodes, size_t prefixLength);
  size_t addGroup(std::string title, const std::vector<size_t>& children);
  void adopt(size_t group, std::vector<size_t> children);
};

}  // namespace ingot
