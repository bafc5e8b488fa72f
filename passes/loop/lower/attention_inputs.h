// Shared by the files that lower attention.
#pragma once

#include "passes/loop/lower/tiled.h"

namespace ingot::loop {

struct AttentionInputs {
  Lowered query;
  Lowered key;
  Lowered value;
  std::optional<Lowered> bias;
  std::optional<Lowered> kept;
  double scale = 1;
  bool causal = false;
  bool safe = true;

  Sym headsInGroup() const { return floorDiv(query.sizes()[1], key.sizes()[1]); }
  Sym groupOf(const Sym& head) const { return floorDiv(head, headsInGroup()); }
};

/// For each batch item and query, the range of keys that the bias does not hide. Nothing where finding that
/// would not pay.
std::optional<KeyRange> findSeenKeys(Lowering& lowering, const AttentionInputs& in);

/// For tiled attention.
bool attendsInIntegers(const Lowering& lowering, const AttentionInputs& in);
/// Gives `form` its operands as levels, and returns what the nest stores.
Expr stageIntegerAttention(Lowering& lowering, const AttentionInputs& in, const AttentionAxes& at,
                           Attention& form);

/// One query for each head, as in a step of decoding. Nothing for other attention.
std::optional<Lowered> lowerDecodeAttention(Lowering& lowering, const AttentionInputs& in);

}  // namespace ingot::loop
