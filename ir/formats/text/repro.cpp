// Recursion is bounded by the height of expressions and by kMaxSubgraphDepth.
#include "ir/formats/text/repro.h"

#include <algorithm>
#include <ranges>

#include "ir/formats/text/call_syntax.h"
#include "ir/graph/stored_graph.h"
#include "ir/kernels/elements.h"

namespace ingot {
namespace {

using python::Expr;
using python::Reader;

constexpr size_t kMostSubgraphBytes = 1 << 26;

/// A call's argument, given by keyword or at a position from 0. Null if it has none.
const Expr* argumentOf(const Expr& call, std::string_view name,
                       size_t position = std::string_view::npos - 1) {
  for (const Expr& operand : call.operands) {
    if (operand.kind == Expr::Kind::Keyword && operand.text == name) return operand.operands.data();
  }
  const bool isGiven =
      position + 1 < call.operands.size() && call.operands[position + 1].kind != Expr::Kind::Keyword;
  return isGiven ? &call.operands[position + 1] : nullptr;
}

const Expr& required(const Expr& call, std::string_view name, size_t position) {
  const Expr* found = argumentOf(call, name, position);
  if (found == nullptr) call.refuse(fmt::format("the call lacks its argument '{}'", name));
  return *found;
}

class ReproReader {
 public:
  explicit ReproReader(std::string_view script) : script_(script) {
    while (at_ < script_.size()) {
      readLine();
      at_ = std::min(script_.find('\n', at_), script_.size()) + 1;
    }
  }

  Repro finish() {
    if (!classes_.contains("Repro"))
      throw python::SyntaxError(0, "expected `class Repro` before `load_args`");
    const Class& root = classes_.at("Repro");
    if (root.body == 0) throw python::SyntaxError(root.begin, "the class has no `forward`");
    if (root.inputs.size() != inputs_.size())
      throw python::SyntaxError(
          root.forward, fmt::format("`forward` takes {} inputs, but `load_args` gives {}", root.inputs.size(),
                                    inputs_.size()));
    Repro repro{.attributes = root.attributes};
    const auto linesBefore = [&](size_t position) {
      return std::ranges::count(script_.substr(0, position), '\n');
    };
    repro.text = std::string(linesBefore(root.begin), '\n') +
                 "class Repro:" + std::string(linesBefore(root.forward) - linesBefore(root.begin), '\n') +
                 "    def forward(self";
    for (size_t i = 0; i < inputs_.size(); ++i) {
      repro.text += fmt::format(", {}: \"{}\"", root.inputs[i], inputs_[i].annotation);
      if (inputs_[i].offset != 0) repro.offsets[root.inputs[i]] = inputs_[i].offset;
    }
    repro.text += fmt::format("):{}\n", script_.substr(root.body, root.end - root.body));
    addSubgraphs(root, 1, repro.text);
    return repro;
  }

 private:
  struct Class {
    size_t begin = 0;
    size_t forward = 0;
    size_t body = 0;
    size_t end = 0;
    std::vector<std::string> inputs;
    std::map<std::string, Attribute> attributes;
    /// The class that each attribute is an instance of.
    std::map<std::string, std::string> children;
  };
  struct Input {
    std::string annotation;
    int64_t offset = 0;
  };

  void readLine() {
    const std::string_view whole = script_.substr(at_, script_.find('\n', at_) - at_);
    const size_t indentation = std::min(whole.find_first_not_of(" \t"), whole.size());
    const std::string_view line = whole.substr(indentation);
    Reader reader(script_, at_ + indentation);
    if (line.starts_with("\"\"\"")) isInComment_ = !isInComment_;
    if (isInComment_ || line.empty()) return;
    if (line.starts_with("class ")) {
      reader.expect("class");
      open_ = &(classes_[reader.identifier()] = {.begin = at_});
    } else if (line.starts_with(kLoadArgsHeading)) {
      open_ = nullptr;
    } else if (open_ == nullptr) {
      readInput(line, reader);
    } else if (line.starts_with("def forward(")) {
      readSignature(reader);
    } else if (open_->body != 0) {
      open_->end = at_ + whole.size();
    } else if (line.starts_with("self.")) {
      readMember(reader);
    }
  }

  void readSignature(Reader& reader) {
    open_->forward = at_;
    reader.expect("def");
    reader.identifier();
    reader.expect("(");
    reader.bracketed(")", [&] {
      if (const std::string name = reader.identifier(); name != "self") open_->inputs.push_back(name);
      if (reader.accept(":")) reader.expression();
    });
    if (reader.accept("->")) reader.expression();
    reader.expect(":");
    at_ = open_->end = open_->body = reader.position();
  }

  void readMember(Reader& reader) {
    const Expr left = reader.expression();
    if (left.callee() == "self.register_buffer") {
      open_->attributes[required(left, "name", 0).toString()] =
          attributeOf(required(left, "tensor", 1), Attribute::Kind::Buffer);
    } else if (reader.accept("=")) {
      const Expr right = reader.expression();
      if (right.callee() == "torch.nn.Parameter")
        open_->attributes[left.text] = attributeOf(required(right, "data", 0), Attribute::Kind::Parameter);
      if (classes_.contains(right.callee())) open_->children[left.text] = right.callee();
    }
    at_ = reader.position();
  }

  Arg valueOf(const Expr& expr) { return ValueParser(script_, {}, symbols_).arg(expr); }

  Attribute attributeOf(const Expr& expr, Attribute::Kind kind) {
    // `.to(device)` and `.cuda()`.
    const bool isMoved = expr.kind == Expr::Kind::Call && expr.callee().empty() &&
                         expr.operands[0].kind == Expr::Kind::Attribute;
    const Expr& made = isMoved ? expr.operands[0].operands[0] : expr;
    const Expr* dtype = argumentOf(made, "dtype");
    if (made.callee() == "torch.randn" || made.callee() == "torch.randint") {
      const Shape sizes = valueOf(required(made, "size", 0)).toShape();
      if (std::ranges::any_of(sizes, [](const Sym& size) { return !provenLessEqual(0, size); }))
        made.refuse("a size is negative");
      return {.kind = kind,
              .tensor = Tensor::withoutData(
                  TensorMeta::contiguous(dtype != nullptr ? valueOf(*dtype).toDType() : DType::F32, sizes)),
              .whyMissing = "the script draws it at random; --random-weights does the same"};
    }
    if (made.callee() != "tensor")
      made.refuse("expected tensor(...), torch.randn(...) or torch.randint(...)");
    const Arg data = valueOf(required(made, "data", 0));
    Shape sizes;
    for (const Arg* level = &data; level != nullptr && level->is<Args>();
         level = level->toList().empty() ? nullptr : level->toList().data())
      sizes.emplace_back(level->toList().size());
    if (const Expr* given = argumentOf(made, "size")) sizes = valueOf(*given).toShape();
    std::vector<Scalar> elements;
    data.forEachLeaf([&](const Arg& leaf) { elements.push_back(leaf.toScalar()); });
    if (product(sizes) != elements.size()) made.refuse("the rows of the tensor differ in length");
    const DType natural = elements.empty() || isFloat(elements[0].dtype()) ? DType::F32 : elements[0].dtype();
    const DType type = dtype != nullptr ? valueOf(*dtype).toDType() : natural;
    if (!isComputable(type))
      return {.kind = kind, .tensor = Tensor::withoutData(TensorMeta::contiguous(type, sizes))};
    const Tensor tensor = Tensor::allocate(type, sizes);
    for (size_t i = 0; i < elements.size(); ++i)
      std::ranges::copy(kernels::scalarTensor(elements[i], type).bytes(),
                        tensor.rawData() + (i * byteSize(type)));
    return {.kind = kind, .tensor = tensor};
  }

  std::string_view sourceOf(const Expr& expr) const {
    return script_.substr(expr.begin, expr.end - expr.begin);
  }

  std::string listOf(const Expr& tuple) const {
    if (tuple.kind != Expr::Kind::Sequence) tuple.refuse("expected a tuple of sizes");
    std::string text;
    for (const Expr& item : tuple.operands)
      text += fmt::format("{}{}", text.empty() ? "" : ", ", sourceOf(item));
    return "[" + text + "]";
  }

  void readInput(std::string_view line, Reader& reader) {
    if (line.find("= reader.storage(") != std::string_view::npos) {
      const std::string name = reader.identifier();
      reader.expect("=");
      const Expr call = reader.expression();
      const Expr* device = argumentOf(call, "device");
      devices_[name] = device != nullptr ? valueOf(*device).toDevice().str() : "cpu";
    }
    if (!line.starts_with("reader.")) return;
    const Expr call = reader.expression();
    Input& input = inputs_.emplace_back();
    if (call.callee() == "reader.symint") {
      const Expr* formula = argumentOf(call, "expr");
      input.annotation = fmt::format(
          "Sym({})", formula != nullptr ? formula->toString() : sourceOf(required(call, "val", 0)));
    } else if (call.callee() == "reader.tensor") {
      const Expr* dtype = argumentOf(call, "dtype");
      const Expr* strides = argumentOf(call, "stride", 2);
      input.annotation =
          fmt::format("{}{}{}{}", shortName(dtype != nullptr ? valueOf(*dtype).toDType() : DType::F32),
                      listOf(required(call, "shape", 1)), strides != nullptr ? listOf(*strides) : "",
                      devices_[required(call, "storage", 0).text]);
      if (const Expr* offset = argumentOf(call, "storage_offset");
          offset != nullptr && offset->kind == Expr::Kind::Int)
        input.offset = offset->integer;
    }
  }

  void addSubgraphs(const Class& owner, size_t depth, std::string& text) {
    for (const auto& [attribute, name] : owner.children) {
      const Class& child = classes_.at(name);
      subgraphBytes_ += child.end - child.forward + 1;
      if (depth > kMaxSubgraphDepth || subgraphBytes_ > kMostSubgraphBytes)
        throw python::SyntaxError(child.begin, "the subgraphs nest too deeply or repeat too often");
      text += fmt::format("{}class {}:\n{}\n", std::string(4 * depth, ' '), attribute,
                          script_.substr(child.forward, child.end - child.forward));
      addSubgraphs(child, depth + 1, text);
    }
  }

  std::string_view script_;
  size_t at_ = 0;
  bool isInComment_ = false;
  SymbolTable symbols_;
  std::map<std::string, Class> classes_;
  Class* open_ = nullptr;
  std::map<std::string, std::string> devices_;
  std::vector<Input> inputs_;
  size_t subgraphBytes_ = 0;
};

}  // namespace

Repro readRepro(std::string_view script) { return ReproReader(script).finish(); }

}  // namespace ingot
