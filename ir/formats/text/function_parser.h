// Internal to the text parser: builds one graph from the statements and comments of one class.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/formats/text/call_syntax.h"
#include "ir/formats/text/export_signature.h"

namespace ingot {

/// What all classes of one file share.
struct TextFile {
  std::string_view source;
  SymbolTable symbols;
  std::string weightsFile;
  /// Whether Ingot wrote the file, as far as a version comment tells.
  bool hasVersion = false;
  ExportSignature signature;
};

class FunctionParser {
 public:
  FunctionParser(TextFile& file, bool isRoot) : file_(file), isRoot_(isRoot) {}

  bool hasStarted() const { return state_ != State::BeforeDef; }
  void parseStatement(python::Reader& reader);
  /// `begin` is the position of the `#`. A comment that is not alone on its line follows a statement.
  void parseComment(size_t begin, bool isAlone);
  void addSubgraph(const std::string& name, Graph subgraph);
  Graph finish();

 private:
  enum class State : uint8_t { BeforeDef, AfterDef, InBody, Returned };

  // Inputs wait for the first statement, because the comments before it give their sizes' ranges.
  struct Input {
    std::string name;
    std::string target;
    size_t begin = 0;
    std::optional<python::Expr> annotation;
    Sym offset;
  };

  struct Declaration {
    Attribute::Kind kind = Attribute::Kind::Parameter;
    std::optional<TensorMeta> meta;
    std::string tiedTo;
    size_t begin = 0;
  };

  // In function_parser.cpp.
  void parseDef(python::Reader& reader);
  bool parseFlattening(python::Reader& reader);
  std::optional<Node> parseUpdate(python::Reader& reader);
  void addInputs();
  void parseAssignment(python::Reader& reader);
  void parseReturn(python::Reader& reader);
  Args takeWrites(Args& items, size_t begin, std::vector<OutputSpec>& specs) const;
  void addResults(const Arg& value, const std::string& name, Args& results);
  void define(const std::string& name, size_t begin, Node* node);
  Annotation annotationOf(const std::optional<python::Expr>& expr);
  void dropFrozenArguments();
  void annotateControlFlow();
  void declareAttributes();
  ValueParser values() { return {file_.source, scope_, file_.symbols}; }

  // In directives.cpp.
  class Directive;
  bool applyToFile(Directive& directive);
  bool applyToGraph(Directive& directive);
  bool applyToNode(Directive& directive);
  void describeInput(Directive& directive);
  Annotation parseYield(const python::Expr& expr);

  TextFile& file_;
  bool isRoot_;
  State state_ = State::BeforeDef;
  Graph graph_;
  ValueParser::Scope scope_;
  std::vector<Input> inputs_;
  std::vector<Input> flatInputs_;
  std::map<std::string, Declaration> declarations_;
  bool outputsAreNamed_ = false;
  SourceInfo source_;
  /// The node that the current line assigned, for its trailing comment.
  Node* assigned_ = nullptr;
};

}  // namespace ingot
