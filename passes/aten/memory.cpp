#include "passes/aten/memory.h"

#include <fmt/format.h>

#include "passes/analysis/effects.h"

namespace ingot::aten {
namespace {

constexpr std::string_view kWithInPlaceForm =
    " abs add addcdiv addcmul bitwise_and bitwise_not bitwise_or bitwise_xor ceil celu clamp clamp_max"
    " clamp_min copy cos div elu erf exp expm1 fill floor gelu hardsigmoid hardswish hardtanh index_add"
    " index_copy index_fill index_put leaky_relu log log1p logical_and logical_not logical_or masked_fill"
    " masked_scatter mish mul neg reciprocal relu relu6 round rsqrt scatter scatter_add scatter_reduce selu"
    " sigmoid silu sin sqrt square sub tanh threshold tril triu trunc zero ";

constexpr std::string_view kOthers =
    " _linear_pointwise _log_softmax _softmax _to_copy adaptive_avg_pool2d addmm amax amin arange argmax"
    " avg_pool2d baddbmm batch_norm bmm cat clone constant_pad_nd conv1d conv2d conv3d conv_transpose1d"
    " conv_transpose2d conv_transpose3d convolution cumsum embedding empty empty_like eq full full_like"
    " gather ge group_norm gt index_select layer_norm le linear log_softmax lt matmul max_pool2d maximum"
    " mean minimum mm ne new_empty new_full new_ones new_zeros ones ones_like pow repeat rms_norm rsub"
    " scaled_dot_product_attention select_scatter slice_scatter softmax stack sum var where zeros"
    " zeros_like ";

bool isAmong(std::string_view families, std::string_view family) {
  return families.find(fmt::format(" {} ", family)) != std::string_view::npos;
}

}  // namespace

bool givesNewMemory(const Node& node) {
  return (isAmong(kWithInPlaceForm, familyOf(node)) || isAmong(kOthers, familyOf(node))) &&
         OperatorTable::builtin().find(node.target) != nullptr && !isWriting(node) &&
         !node.target.starts_with("operator.") && !node.target.starts_with("prim");
}

const Operator* inPlaceFormOf(std::string_view target) {
  constexpr std::string_view kPrefix = "aten.";
  const size_t dot = target.rfind('.');
  if (!target.starts_with(kPrefix) || dot < kPrefix.size() ||
      !isAmong(kWithInPlaceForm, target.substr(kPrefix.size(), dot - kPrefix.size())))
    return nullptr;
  return OperatorTable::builtin().find(fmt::format("{}_{}", target.substr(0, dot), target.substr(dot)));
}

bool isPlainWrite(const Node& call) {
  const size_t dot = call.target.rfind('.');
  return familyOf(call).ends_with('_') &&
         inPlaceFormOf(call.target.substr(0, dot - 1) + call.target.substr(dot)) != nullptr;
}

}  // namespace ingot::aten
