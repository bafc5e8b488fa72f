// Other names for operators of the other families, and the copying forms of views.
#include <array>

#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

struct Synonym {
  std::string_view name;
  std::string_view original;
};

/// Each of these also has an in-place form.
constexpr auto kFunctions = std::to_array<Synonym>({
    {"absolute", "abs"},
    {"negative", "neg"},
    {"fix", "trunc"},
    {"arcsin", "asin"},
    {"arccos", "acos"},
    {"arctan", "atan"},
    {"arcsinh", "asinh"},
    {"arccosh", "acosh"},
    {"arctanh", "atanh"},
    {"arctan2", "atan2"},
    {"clip", "clamp"},
    {"clip.Tensor", "clamp.Tensor"},
    {"subtract.Tensor", "sub.Tensor"},
    {"multiply.Tensor", "mul.Tensor"},
    {"multiply.Scalar", "mul.Scalar"},
    {"divide.Tensor", "div.Tensor"},
    {"divide.Scalar", "div.Scalar"},
    {"divide.Tensor_mode", "div.Tensor_mode"},
    {"true_divide.Tensor", "div.Tensor"},
    {"true_divide.Scalar", "div.Scalar"},
    {"not_equal.Tensor", "ne.Tensor"},
    {"not_equal.Scalar", "ne.Scalar"},
    {"less.Tensor", "lt.Tensor"},
    {"less.Scalar", "lt.Scalar"},
    {"less_equal.Tensor", "le.Tensor"},
    {"less_equal.Scalar", "le.Scalar"},
    {"greater.Tensor", "gt.Tensor"},
    {"greater.Scalar", "gt.Scalar"},
    {"greater_equal.Tensor", "ge.Tensor"},
    {"greater_equal.Scalar", "ge.Scalar"},
});

constexpr auto kOthers = std::to_array<Synonym>({
    {"concat", "cat"},
    {"concatenate", "cat"},
    {"row_stack", "vstack"},
    {"moveaxis.int", "movedim.int"},
    {"moveaxis.intlist", "movedim.intlist"},
    {"swapdims", "transpose.int"},
    {"adjoint", "mH"},
    {"ger", "outer"},
    {"linalg_matmul", "matmul"},
    {"special_expit", "sigmoid"},
    {"special_erf", "erf"},
    {"special_erfc", "erfc"},
    {"special_expm1", "expm1"},
    {"special_log1p", "log1p"},
    {"special_logit", "logit"},
    {"special_gammaln", "lgamma"},
    {"special_logsumexp", "logsumexp"},
    {"special_exp2", "exp2"},
    {"special_sinc", "sinc"},
    {"special_multigammaln", "mvlgamma"},
    {"special_xlogy", "xlogy.Tensor"},
    {"special_softmax", "softmax.int"},
});

constexpr auto kViewCopies = std::to_array<Synonym>({
    {"alias_copy", "alias"},
    {"as_strided_copy", "as_strided"},
    {"detach_copy", "detach"},
    {"diagonal_copy", "diagonal"},
    {"expand_copy", "expand"},
    {"narrow_copy", "narrow"},
    {"permute_copy", "permute"},
    {"select_copy.int", "select.int"},
    {"slice_copy.Tensor", "slice.Tensor"},
    {"split_copy.Tensor", "split.Tensor"},
    {"split_with_sizes_copy", "split_with_sizes"},
    {"squeeze_copy", "squeeze"},
    {"squeeze_copy.dim", "squeeze.dim"},
    {"squeeze_copy.dims", "squeeze.dims"},
    {"t_copy", "t"},
    {"transpose_copy.int", "transpose.int"},
    {"unbind_copy.int", "unbind.int"},
    {"unfold_copy", "unfold"},
    {"unsqueeze_copy", "unsqueeze"},
    {"view_copy", "_unsafe_view"},
});

const Operator& originalOf(const OperatorTable& table, const Synonym& synonym) {
  const bool hasOverload = synonym.original.find('.') != std::string_view::npos;
  const Operator* original =
      table.find(fmt::format("aten.{}{}", synonym.original, hasOverload ? "" : ".default"));
  INGOT_ASSERT(original != nullptr);
  return *original;
}

std::string renamedSchema(const Operator& original, const Synonym& synonym) {
  const std::string& text = original.schema.text;
  return fmt::format("aten::{}{}", synonym.name, text.substr(text.find('(')));
}

OperatorTable::Entry addSynonym(OperatorTable& table, const Synonym& synonym) {
  const Operator& original = originalOf(table, synonym);
  return table.addUntyped(renamedSchema(original, synonym), original.body);
}

void addViewCopy(OperatorTable& table, const Synonym& synonym) {
  const Operator& view = originalOf(table, synonym);
  std::string schema = renamedSchema(view, synonym);
  for (size_t mark = schema.find("(a"); mark != std::string::npos; mark = schema.find("(a")) {
    schema.erase(mark, schema.find(')', mark) + 1 - mark);
  }
  table.addUntyped(schema, [body = view.body](const Args& args) {
    return body(args).mapLeaves(
        [](const Arg& leaf) { return fresh(leaf.toTensor(), MemoryFormat::Contiguous); });
  });
}

}  // namespace

void addSynonyms(OperatorTable& table) {
  for (const Synonym& synonym : kFunctions) addSynonym(table, synonym).inPlace();
  for (const Synonym& synonym : kOthers) addSynonym(table, synonym);
  for (const Synonym& synonym : kViewCopies) addViewCopy(table, synonym);
  for (const int rank : {1, 2, 3}) {
    table.addUntyped(fmt::format("aten::atleast_{}d.Sequence(Tensor[] tensors) -> Tensor[]", rank),
                     [rank](const Args& args) {
                       return args[0].mapLeaves([&](const Arg& x) {
                         return call(fmt::format("aten.atleast_{}d.default", rank), {x});
                       });
                     });
  }
  table.add("aten::swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)",
            [](const Tensor& x, int64_t a, int64_t b) { return transpose(x, a, b); });
}

}  // namespace ingot::ops
