// The text of the loop IR.
#include "ir/loop/print.h"

#include <array>
#include <set>
#include <unordered_map>

#include "ir/support/error.h"

namespace ingot::loop {
namespace {

std::string axesText(const Shape& axes) {
  std::string text;
  for (const Sym& axis : axes)
    text += fmt::format("{}{} < {}", text.empty() ? "" : ", ", axis.str(), axis.extent().str());
  return "(" + text + ")";
}

/// Prints each expression in line, except that shared ones get a name.
class NestPrinter {
 public:
  explicit NestPrinter(const Nest& nest) : nest_(nest) {
    const std::vector<Expr> roots = nest.expressions();
    for (const Expr& root : roots) ++uses_[root];
    forEachNode(roots, [&](const Expr& node) {
      for (const Expr& operand : node->operands) ++uses_[operand];
    });
  }

  std::string print() {
    text_ = fmt::format("  {} {}", nest_.formName(), axesText(nest_.axes));
    if (!nest_.serialAxes.empty()) text_ += " over " + axesText(nest_.serialAxes);
    text_ += "\n";
    const std::string result = std::visit([&](const auto& form) { return resultOf(form); }, nest_.form);
    if (!result.empty()) text_ += fmt::format("    result = {}\n", result);
    for (const Store& store : nest_.stores) {
      const std::string value = expression(store.value);
      const std::string target = inLine(store.target);
      text_ += fmt::format("    {} {} {}\n", target, store.marksNonFinite ? "marks" : "=", value);
    }
    return text_;
  }

 private:
  template <typename Form>
  std::string resultOf(const Form& form) {
    if constexpr (requires { form.combiner; }) return call(name(form.combiner), {form.element});
    return "";
  }
  std::string resultOf(const Sort& sort) { return call("order", {sort.key, sort.first, sort.count}); }
  std::string resultOf(const HostCall& host) { return call(host.callee, nest_.operands()); }

  std::string resultOf(const Contraction& form) {
    const std::string tile = call("tile", {form.left.value, form.right.value});
    std::string text = fmt::format("{} as {}", tile, arithmeticOf(nest_));
    text += clause("from", form.groupStart);
    text += clause("times", form.groupScale);
    return text + clause("where", form.condition);
  }

  std::string resultOf(const Attention& form) {
    std::string text = call("tile", {form.query, form.key, form.value});
    text += fmt::format(" as {} scale {}{}", arithmeticOf(nest_), form.scale, form.safe ? "" : " unsafe");
    text += clause("steps", form.queryStep);
    text += clause("and", form.keyStep);
    text += clause("bias", form.bias);
    text += clause("kept", form.kept);
    text += clause(form.isPartial ? "part from" : "seen from", form.seenFrom);
    text += clause("to", form.seenTo);
    return text + clause("keys before", form.keyEnd);
  }

  std::string call(std::string_view function, const std::vector<Expr>& operands) {
    return fmt::format("{}({})", function, list(operands));
  }

  std::string clause(std::string_view words, const std::optional<Expr>& operand) {
    return operand ? fmt::format(" {} {}", words, expression(*operand)) : "";
  }

  std::string list(const std::vector<Expr>& items) {
    std::string text;
    for (const Expr& item : items) text += (text.empty() ? "" : ", ") + expression(item);
    return text;
  }

  std::string inLine(const Expr& expr) {
    const std::string_view type = shortName(expr->dtype);
    const std::string operands = list(expr->operands);
    const std::string fault = expr->fault < 0 ? "" : fmt::format(" else fault{}", expr->fault);
    switch (expr->kind) {
      case Expr::Kind::Real: return fmt::format("{}({})", type, expr->real);
      case Expr::Kind::Integer: return fmt::format("{}({})", type, expr->integer.str());
      case Expr::Kind::Reduced: return "result";
      case Expr::Kind::Load:
        return fmt::format("b{}:{}{}{}", expr->buffer, type, ingot::toString(expr->indices),
                           operands.empty() ? "" : "{" + operands + "}");
      case Expr::Kind::Checked:
        return fmt::format("{}({} < {}{})", expr->wrap ? "wrap" : "check", operands, expr->integer.str(),
                           fault);
      default:
        if (expr->op == ScalarOp::Bitcast) return fmt::format("bitcast<{}>({})", type, operands);
        return fmt::format("{}({}{})", expr->op == ScalarOp::Cast ? type : name(expr->op), operands, fault);
    }
  }

  std::string expression(const Expr& expr) {
    if (expr->operands.empty() || uses_[expr] < 2) return inLine(expr);
    if (!names_.contains(expr)) {
      const std::string value = inLine(expr);
      const std::string temporary = fmt::format("t{}", names_.size());
      names_.emplace(expr, temporary);
      text_ += fmt::format("    {} = {}\n", temporary, value);
    }
    return names_.at(expr);
  }

  const Nest& nest_;
  std::unordered_map<Expr, int, ExprHash> uses_;
  std::unordered_map<Expr, std::string, ExprHash> names_;
  std::string text_;
};

std::string bufferText(const Buffer& buffer, size_t id) {
  constexpr std::array kRoles = {"temporary", "input", "output", "weight", "state"};
  return fmt::format("{} b{} {}: {}{}{}{}\n", kRoles[static_cast<size_t>(buffer.role)], id, buffer.name,
                     shortName(buffer.dtype), ingot::toString(buffer.sizes),
                     buffer.strides ? ingot::toString(*buffer.strides) : "",
                     buffer.encoding ? fmt::format(" panels of {}", buffer.encoding->format.str()) : "");
}

}  // namespace

std::string arithmeticOf(const Nest& nest) {
  if (nest.is<Attention>()) return fmt::format("{0} by {0} in f32", nest.as<Attention>().format.str());
  if (!nest.is<Contraction>()) return "";
  const auto& form = nest.as<Contraction>();
  return fmt::format("{} by {} in {}", form.left.format.str(), form.right.format.str(),
                     shortName(form.accumulator));
}

std::string toString(const Kernel& kernel) {
  std::string text;
  for (const auto& [buffer, elements] : kernel.locals)
    text += fmt::format("  local b{}[{}]\n", buffer, elements);
  const std::vector<Kernel> pieces = kernel.pieces();
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (!kernel.parts.empty()) text += kernel.parts[i].isPrologue ? "  prologue\n" : "  part\n";
    if (pieces[i].sharedAxes > 0) text += fmt::format("  sharing {} axes\n", pieces[i].sharedAxes);
    for (const Nest& nest : pieces[i].nests) text += NestPrinter(nest).print();
  }
  return text;
}

std::string describe(const Program& program, const Kernel& kernel) {
  std::set<BufferId> used;
  for (const Nest& nest : kernel.nests) {
    for (const Expr& load : loadsOf(nest.expressions())) used.insert(load->buffer);
  }
  std::string text;
  for (const BufferId id : used) text += "  " + bufferText(program.buffers[id], id);
  return text + toString(kernel);
}

std::string toString(const Program& program) {
  std::vector<Kernel> kernels = program.kernels;
  for (const Nest& nest : program.nests) kernels.push_back({.nests = {nest}});
  std::vector<bool> used(program.buffers.size());
  std::string body;
  for (const Kernel& kernel : kernels) {
    body += fmt::format("kernel {}\n{}", kernel.leader().from.label, toString(kernel));
    for (const Nest& nest : kernel.nests) {
      for (const Expr& load : loadsOf(nest.expressions())) used[load->buffer] = true;
    }
  }
  std::string text;
  for (size_t id = 0; id < used.size(); ++id) {
    if (used[id]) text += bufferText(program.buffers[id], id);
  }
  return text + body;
}

}  // namespace ingot::loop
