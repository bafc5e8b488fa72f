#include "ir/formats/text/annotation_syntax.h"

#include <algorithm>

#include "ir/formats/spelling.h"

namespace ingot {
namespace {

using Kind = Annotation::Kind;

bool isComparison(const Sym& value) {
  const Atom* atom = value.asAtom();
  return atom != nullptr && (atom->kind == Atom::Kind::NonNegative || atom->kind == Atom::Kind::Zero);
}

std::string printTensor(const Annotation& annotation, bool verbose) {
  const TensorMeta& meta = annotation.tensor;
  std::string plain = fmt::format("{}{}{}{}", shortName(meta.dtype), toString(meta.sizes),
                                  annotation.stridesKnown ? toString(meta.strides) : "", meta.device.str());
  if (meta.subclass.empty()) return plain;
  if (verbose && !annotation.detail.empty()) plain += ", " + annotation.detail;
  return fmt::format("{}({})", meta.subclass, plain);
}

std::string printBool(const Sym& value) {
  if (value.isConstant()) return value.value() != 0 ? "Sym(True)" : "Sym(False)";
  return isComparison(value) ? "Sym" + value.str() : fmt::format("Sym(bool({}))", value.str());
}

/// Up to version 2.1, PyTorch wrote `x: f32[2, 3]`. Python's own hints, such as `List[int]`, say nothing.
bool isUnquotedAnnotation(const python::Expr& expr) {
  const python::Expr* head = &expr;
  while (head->kind == python::Expr::Kind::Subscript) head = head->operands.data();
  return expr.callee() == "Sym" ||
         (head != &expr && head->kind == python::Expr::Kind::Name && dtypeFromShortName(head->text));
}

class AnnotationParser {
 public:
  AnnotationParser(std::string_view source, size_t begin, std::string_view value, SymbolTable& symbols)
      : source_(source), begin_(begin), value_(value), reader_(source, begin), symbols_(symbols) {}

  Annotation parse() {
    const size_t begin = reader_.position();
    const std::string name = dottedName();
    Annotation annotation;
    if (name == "None") {
      annotation.kind = Kind::None;
    } else if (name == "Sym") {
      reader_.expect("(");
      annotation = symbols_.scalar(reader_.expression());
      reader_.expect(")");
    } else if (reader_.accept("(")) {
      annotation = subclass(name);
    } else if (!reader_.atEnd() || dtypeFromShortName(name)) {
      annotation = tensor(name, begin);
    }
    if (!reader_.atEnd()) reader_.refuse("expected the end of the annotation");
    return annotation;
  }

 private:
  std::string dottedName() {
    std::string name = reader_.identifier();
    while (reader_.accept(".")) name += "." + reader_.identifier();
    return name;
  }

  Annotation subclass(const std::string& name) {
    const size_t begin = reader_.position();
    Annotation annotation = tensor(reader_.identifier(), begin);
    annotation.tensor.subclass = name;
    if (reader_.accept(",") && source_.ends_with(')')) {
      annotation.detail = detail();
      reader_ = python::Reader(source_, source_.size() - 1);
    }
    reader_.expect(")");
    return annotation;
  }

  /// Only the detail can hold escapes, so up to it the literal's value and its source are alike.
  std::string detail() {
    const size_t begin = std::min(reader_.position() - begin_, value_.size() - 1);
    const std::string_view text = value_.substr(begin, value_.size() - 1 - begin);
    return std::string(text.substr(std::min(text.find_first_not_of(' '), text.size())));
  }

  Annotation tensor(const std::string& typeName, size_t begin) {
    const std::optional<DType> dtype = dtypeFromShortName(typeName);
    if (!dtype)
      throw python::SyntaxError(begin, fmt::format("'{}' is not a dtype such as f32 or i64", typeName));
    reader_.expect("[");
    Annotation annotation = Annotation::of(TensorMeta::contiguous(*dtype, shape()));
    TensorMeta& meta = annotation.tensor;
    for (const Sym& size : meta.sizes) {
      if (size.isConstant() && size.value() < 0) throw python::SyntaxError(begin, "a size is negative");
    }
    const size_t stridesBegin = reader_.position();
    annotation.stridesKnown = reader_.accept("[");
    if (annotation.stridesKnown) meta.strides = shape();
    if (meta.strides.size() != meta.sizes.size()) {
      throw python::SyntaxError(stridesBegin, fmt::format("there are {} sizes but {} strides",
                                                          meta.sizes.size(), meta.strides.size()));
    }
    const size_t deviceBegin = reader_.position();
    const std::string_view device =
        source_.substr(deviceBegin, source_.find_first_of(",) ", deviceBegin) - deviceBegin);
    if (!device.empty()) meta.device = parseDevice(device);
    reader_ = python::Reader(source_, deviceBegin + device.size());
    return annotation;
  }

  Shape shape() {
    Shape sizes;
    reader_.bracketed("]", [&] { sizes.push_back(symbols_.size(reader_.expression(), source_)); });
    return sizes;
  }

  std::string_view source_;
  size_t begin_;
  std::string_view value_;
  python::Reader reader_;
  SymbolTable& symbols_;
};

}  // namespace

std::string printAnnotation(const Annotation& annotation, bool verbose) {
  const Sym& scalar = annotation.scalar;
  switch (annotation.kind) {
    case Kind::None: return "None";
    case Kind::Tensor: return printTensor(annotation, verbose);
    case Kind::Int:
      return isComparison(scalar) ? fmt::format("Sym(int{})", scalar.str())
                                  : fmt::format("Sym({})", scalar.str());
    case Kind::Bool: return printBool(scalar);
    case Kind::Float: return "Sym(float)";
    default: return {};
  }
}

Annotation parseAnnotation(const python::Expr& literal, std::string_view source, SymbolTable& symbols) {
  const bool isQuoted = literal.kind == python::Expr::Kind::String;
  if (isQuoted ? literal.text.empty() : !isUnquotedAnnotation(literal)) return {};
  try {
    if (!isQuoted)
      return AnnotationParser(source.substr(0, literal.end), literal.begin,
                              source.substr(literal.begin, literal.end - literal.begin), symbols)
          .parse();
    // Parsed in place, so that errors point inside the quotes.
    return AnnotationParser(source.substr(0, literal.end - 1), literal.begin + 1, literal.toString(), symbols)
        .parse();
  } catch (const python::SyntaxError&) {
    throw;
  } catch (const Error& error) {
    literal.refuse(error.what());
  }
}

}  // namespace ingot
