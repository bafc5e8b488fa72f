// What models compute around PyTorch's attention, and it can do itself or need not do each time.
#include <limits>

#include "passes/aten/calls.h"
#include "passes/aten/passes.h"

namespace ingot::aten {
namespace {

constexpr std::string_view kRepeatedHeads = R"(
  repeats = copies & aten.expand.default(aten.unsqueeze.default(heads, 2 | -3), _)
  regrouped(repeats | regrouped(repeats)) | aten.repeat_interleave.self_int(heads, _, 1 | -3, output_size=_)
)";

/// The [B, G, S, E] whose heads `value` repeats, or None.
Arg distinctHeads(Matcher& matcher, const Arg& value) {
  static const Graph pattern = parsePattern(kRepeatedHeads);
  const auto match = matcher.match(pattern, value);
  if (!match || metaOf((*match)["heads"]) == nullptr) return {};
  const Shape& from = match->node("heads").meta().sizes;
  const Shape& to = match->root().meta().sizes;
  if (from.size() != 4 || to.size() != 4 || from[0] != to[0] || from[2] != to[2] || from[3] != to[3])
    return {};
  const TensorMeta* copies = metaOf((*match)["copies"]);
  const bool isPlain =
      copies == nullptr ||
      (copies->rank() == 5 && copies->sizes == Shape{from[0], from[1], copies->sizes[2], from[2], from[3]} &&
       to[1] == from[1] * copies->sizes[2]);
  return isPlain ? (*match)["heads"] : Arg();
}

bool hidesNothing(Matcher& matcher, const Arg& mask) {
  const Tensor value = matcher.constant(mask);
  const auto element = value.defined() ? commonElement(value) : std::nullopt;
  return element && element->is(value.dtype() == DType::Bool ? 1 : 0);
}

Replacement simplified(Matcher& matcher, const Match& match) {
  const Arg key = distinctHeads(matcher, match["key"]);
  const Arg value = distinctHeads(matcher, match["value"]);
  const bool groups = !key.isNone() && !value.isNone() && metaOf(key)->sizes[1] == metaOf(value)->sizes[1] &&
                      match.node("query").meta().rank() == 4 &&
                      match.node("query").meta().sizes[1] == match.node("key").meta().sizes[1] &&
                      match.node("key").meta().sizes[1] == match.node("value").meta().sizes[1];
  const Arg mask = match["mask"];
  const bool dropsMask = hidesNothing(matcher, mask);
  // PyTorch turns a Bool mask into this sum in every layer.
  const bool addsMask = !dropsMask && metaOf(mask) != nullptr && metaOf(mask)->dtype == DType::Bool &&
                        match.root().meta().dtype == DType::F32 &&
                        matcher.users.sole(*mask.toNode()) == nullptr;
  if (!groups && !dropsMask && !addsMask) return nullptr;
  return [=](const Builder& traced) {
    Node call = match.root();
    if (groups) {
      for (const auto& [name, given] : {std::pair("key", key), {"value", value}, {"enable_gqa", true}})
        setArgument(call, name, given);
    }
    if (dropsMask) setArgument(call, "attn_mask", {});
    if (addsMask)
      setArgument(call, "attn_mask",
                  op("where.Scalar", {traced(mask), 0.0, -std::numeric_limits<double>::infinity()}));
    return callNode(call, traced.resolve).toTensor();
  };
}

}  // namespace

Graph groupHeads(const Graph& graph) {
  static const Graph pattern = parsePattern(
      "aten.scaled_dot_product_attention.default(query, key, value, mask, 0, _, scale=_, enable_gqa=_)");
  return replaceCalls(graph, {{pattern, simplified}});
}

}  // namespace ingot::aten
