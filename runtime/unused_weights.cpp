#include "runtime/unused_weights.h"

#include <cctype>
#include <string>

#include "runtime/failure.h"

namespace ingot::rt {
namespace {

using Name = std::string_view;

/// How the words of a name start in PEFT and its relatives, whose checkpoints have prefixes of their own.
constexpr auto kAdapterWords = std::to_array<const char*>(
    {"lora", "dora", "adapter", "ia3", "hada_", "lokr_", "oft_", "boft_", "vera_", "prompt_embeddings",
     "prompt_encoder", "prefix_encoder", "modules_to_save", "trainable_tokens"});
/// Counters, and tables that follow from the configuration, which other versions of a model keep or drop.
constexpr auto kBookkeeping =
    std::to_array<const char*>({"num_batches_tracked", "position_ids", "inv_freq", "masked_bias", "attn.bias",
                                "attention.bias", "_extra_state"});
constexpr size_t kMostNamed = 4;

bool isAdapter(Name name) {
  std::string lower(name);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (size_t start = 0; start < lower.size(); ++start) {
    if (start != 0 && lower[start - 1] != '.' && lower[start - 1] != '_') continue;
    for (const char* word : kAdapterWords) {
      if (Name(lower).substr(start).starts_with(word)) return true;
    }
  }
  return false;
}

/// With its dot, and empty for the root.
Name moduleOf(Name name) { return name.substr(0, name.rfind('.') + 1); }

/// "encoder.layer." for "encoder.layer.3.up.weight", and "3." for "3.up.weight", since a numbered module of
/// the root that the model lacks may be a head. Empty if no module has a number.
Name layersOf(Name name) {
  for (size_t start = 0, end = 0; (end = name.find('.', start)) != Name::npos; start = end + 1) {
    if (name.find_first_not_of("0123456789", start) == end)
      return name.substr(0, start == 0 ? end + 1 : start);
  }
  return {};
}

bool belongsWith(Name name, Name used) {
  const Name module = moduleOf(used);
  const Name layers = layersOf(used);
  return moduleOf(name) == module || (!module.empty() && name.starts_with(module)) ||
         (!layers.empty() && layersOf(name) == layers);
}

bool matters(const Manifest& manifest, std::span<const uint32_t> usedPorts, Name name) {
  const auto isNamed = [&](format::Text text) { return name == manifest.text(text); };
  if (std::ranges::any_of(manifest.moduleTensors, isNamed)) return false;
  bool isBesideUsed = false;
  for (const uint32_t index : usedPorts) {
    const format::Port& port = manifest.ports[index];
    const auto aliases = format::part(manifest.texts, port.aliases);
    if (isNamed(port.name) || std::ranges::any_of(aliases, isNamed)) return false;
    const auto isBeside = [&](format::Text used) { return belongsWith(name, manifest.text(used)); };
    isBesideUsed = isBesideUsed || isBeside(port.name) || std::ranges::any_of(aliases, isBeside);
  }
  if (std::ranges::any_of(kBookkeeping, [&](const char* end) { return name.ends_with(end); })) return false;
  // Without the list, the name may be of a tensor that the module had and never used.
  return isAdapter(name) || (isBesideUsed && !manifest.moduleTensors.empty());
}

}  // namespace

void refuseUnusedWeights(const Manifest& manifest, std::span<const ingot_named_tensor> weights) {
  const std::vector<uint32_t> usedPorts = manifest.externalWeights();
  std::string names;
  size_t count = 0;
  for (const ingot_named_tensor& weight : weights) {
    if (!matters(manifest, usedPorts, weight.name) || ++count > kMostNamed) continue;
    names.append(names.empty() ? "'" : ", '").append(weight.name).append("'");
  }
  if (count == 0) return;
  fail(INGOT_ERROR_ARGUMENT,
       "the model was compiled without %zu of the given weights, and would ignore them: %s%s; merge an "
       "adapter "
       "into its base, compile the model that has them, or leave them out",
       count, names.c_str(), count > kMostNamed ? ", ..." : "");
}

}  // namespace ingot::rt
