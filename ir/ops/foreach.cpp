// The `_foreach_` operators: one operator applied to each tensor of a list, in order.
#include <algorithm>
#include <array>

#include "ir/dispatch/dispatcher.h"
#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

/// The call's arguments for one item: lists give that item, and everything else goes to every call.
Args itemArguments(const Args& args, size_t item) {
  const size_t count = args[0].toList().size();
  Args own;
  for (const Arg& arg : args) {
    const auto* list = arg.getIf<Arg::List>();
    if (list != nullptr && list->size() != count)
      fail("the lists must be equally long, but have {} and {} items", count, list->size());
    own.push_back(list == nullptr ? arg : (*list)[item]);
  }
  return own;
}

/// Adds the pure, in-place and `out=` forms. `parameters` follow `self`, in the order of those of `single`.
void addForms(OperatorTable& table, std::string_view name, std::string_view overload,
              std::string_view parameters, const std::string& single) {
  const Operator* op = table.find(single);
  INGOT_ASSERT(op != nullptr);
  const auto result = [op](const Args& args, size_t item) {
    return dispatch(*op, op->schema.bind(itemArguments(args, item), {})).toTensor();
  };
  const std::string suffix = overload.empty() ? "" : fmt::format(".{}", overload);
  // PyTorch names the results of the forms that it derives from an in-place one.
  const std::string_view resultName = name == "zero" || name == "copy" ? " self_out" : "";

  table.addUntyped(
      fmt::format("aten::_foreach_{}{}(Tensor[] self{}) -> Tensor[]{}", name, suffix, parameters, resultName),
      [result](const Args& args) {
        Tensors results;
        for (size_t i = 0; i < args[0].toList().size(); ++i) results.push_back(result(args, i));
        return Arg(results);
      });
  table.addUntyped(fmt::format("aten::_foreach_{}_{}(Tensor(a!)[] self{}) -> ()", name, suffix, parameters),
                   [result](const Args& args) {
                     const Tensors written = args[0].toTensors();
                     for (size_t i = 0; i < written.size(); ++i) storeResult(written[i], result(args, i));
                     return Arg();
                   });
  table.addUntyped(fmt::format("aten::_foreach_{}.{}{}out(Tensor[] self{}, {}Tensor(a!)[] out) -> ()", name,
                               overload, overload.empty() ? "" : "_", parameters,
                               parameters.find('*') == std::string_view::npos ? "*, " : ""),
                   [result](const Args& args) {
                     // An `out` may be a later item's input, so nothing is stored until all are read.
                     const Args inputs(args.begin(), args.end() - 1);
                     std::vector<std::pair<Tensor, Tensor>> stores;
                     for (size_t i = 0; i < args[0].toList().size(); ++i) {
                       stores.emplace_back(itemArguments(args, i).back().toTensor(), result(inputs, i));
                     }
                     for (const auto& [out, value] : stores) storeResult(out, value);
                     return Arg();
                   });
}

void addBinaryForms(OperatorTable& table, std::string_view name, const std::string& single,
                    std::string_view alpha = "") {
  addForms(table, name, "List", fmt::format(", Tensor[] other{}", alpha), single);
  addForms(table, name, "Scalar", ", Scalar scalar", single);
  addForms(table, name, "ScalarList", ", Scalar[] scalars", single);
}

}  // namespace

void addForeachOperators(OperatorTable& table) {
  constexpr auto kUnary = std::to_array<std::string_view>(
      {"abs",     "acos", "asin", "atan",  "ceil",  "cos",  "cosh", "erf",        "exp",   "expm1",
       "floor",   "frac", "log",  "log10", "log1p", "log2", "neg",  "reciprocal", "round", "rsqrt",
       "sigmoid", "sign", "sin",  "sinh",  "sqrt",  "tan",  "tanh", "trunc",      "zero"});
  for (const std::string_view name : kUnary)
    addForms(table, name, "", "", fmt::format("aten.{}.default", name));

  constexpr std::string_view kAlpha = ", *, Scalar alpha=1";
  addBinaryForms(table, "add", "aten.add.Tensor", kAlpha);
  addBinaryForms(table, "sub", "aten.sub.Tensor", kAlpha);
  addBinaryForms(table, "mul", "aten.mul.Tensor");
  addBinaryForms(table, "div", "aten.div.Tensor");
  for (const std::string_view name : {"maximum", "clamp_min"})
    addBinaryForms(table, name, "aten.maximum.default");
  for (const std::string_view name : {"minimum", "clamp_max"})
    addBinaryForms(table, name, "aten.minimum.default");
  addForms(table, "add", "Tensor", fmt::format(", Tensor other{}", kAlpha), "aten.add.Tensor");
  addForms(table, "mul", "Tensor", ", Tensor other", "aten.mul.Tensor");
  addForms(table, "div", "Tensor", ", Tensor other", "aten.div.Tensor");

  addForms(table, "copy", "", ", Tensor[] src, bool non_blocking=False", "aten.copy.default");
  addForms(table, "pow", "List", ", Tensor[] exponent", "aten.pow.Tensor_Tensor");
  addForms(table, "pow", "Scalar", ", Scalar exponent", "aten.pow.Tensor_Scalar");
  addForms(table, "lerp", "List", ", Tensor[] tensors1, Tensor[] weights", "aten.lerp.Tensor");
  addForms(table, "lerp", "Scalar", ", Tensor[] tensors1, Scalar weight", "aten.lerp.Scalar");
  for (const std::string_view name : {"addcmul", "addcdiv"}) {
    const std::string single = fmt::format("aten.{}.default", name);
    addForms(table, name, "Scalar", ", Tensor[] tensor1, Tensor[] tensor2, Scalar value=1", single);
    addForms(table, name, "ScalarList", ", Tensor[] tensor1, Tensor[] tensor2, Scalar[] scalars", single);
  }
}

}  // namespace ingot::ops
