#include "ir/formats/text/parser.h"

#include <algorithm>

#include "ir/formats/text/function_parser.h"
#include "ir/formats/text/node_list.h"
#include "ir/formats/text/pasted.h"
#include "ir/formats/text/repro.h"
#include "ir/support/error_context.h"

namespace ingot {
namespace {

using python::Reader;
using python::SyntaxError;

bool isContinuationByte(char c) { return (static_cast<unsigned char>(c) & 0xc0U) == 0x80U; }

[[noreturn]] void failAt(std::string_view text, std::string_view name, size_t offset,
                         std::string_view message) {
  constexpr size_t kContext = 80;
  const std::string_view before = text.substr(0, offset);
  const size_t lineStart = before.rfind('\n') + 1;
  const size_t lineEnd = std::min(text.find_first_of("\r\n", offset), text.size());
  const auto columnsFrom = [&](size_t start) {
    return static_cast<size_t>(
        std::ranges::count_if(before.substr(start), [](char c) { return !isContinuationByte(c); }));
  };
  size_t first = offset - lineStart > kContext ? offset - kContext : lineStart;
  size_t last = std::min(lineEnd, offset + kContext);
  while (first < offset && isContinuationByte(text[first])) ++first;
  while (last < lineEnd && isContinuationByte(text[last])) ++last;
  std::string excerpt(text.substr(first, last - first));
  std::ranges::replace_if(excerpt, [](unsigned char c) { return c < ' '; }, ' ');
  fail("{}:{}:{}: {}\n  {}\n  {}^", name, std::ranges::count(before, '\n') + 1, columnsFrom(lineStart) + 1,
       message, excerpt, std::string(columnsFrom(first), ' '));
}

/// Splits the text into classes by their indentation, and hands the lines of each to a FunctionParser.
class FileParser {
 public:
  explicit FileParser(std::string_view text) : file_{.source = text} {}

  StoredGraph parse() {
    file_.signature = readExportSignature(file_.source);
    for (const auto& [name, range] : file_.signature.ranges) file_.symbols.declare(name, range);
    classes_.push_back({.function = std::make_unique<FunctionParser>(file_, true)});
    while (position_ < file_.source.size() && parseLine()) {
      position_ = std::min(file_.source.find('\n', position_), file_.source.size() - 1) + 1;
    }
    while (classes_.size() > 1) closeClass();
    return {.graph = classes_[0].function->finish(), .weightsFile = file_.weightsFile};
  }

  /// Where the line being read starts.
  size_t position() const { return position_; }

 private:
  struct OpenClass {
    std::string name;
    size_t indentation = 0;
    std::unique_ptr<FunctionParser> function;
  };

  /// Leaves `position_` in the last line that it read. False once the graph is over.
  bool parseLine() {
    Reader reader(file_.source, position_);
    const size_t indentation = reader.position() - position_;
    position_ = reader.position();
    const std::string_view rest = file_.source.substr(position_);
    // `print(exported_program)` wraps the class in these two, and Markdown in fences.
    if (rest.starts_with(kSignatureHeading)) return false;
    if (rest.starts_with("ExportedProgram:") || rest.starts_with("```")) return true;

    if (reader.accept("class")) {
      openClass(reader, indentation);
    } else if (!reader.atEnd()) {
      classes_.back().function->parseStatement(reader);
    }
    position_ = reader.position();
    if (file_.source.substr(position_).starts_with('#')) {
      classes_.back().function->parseComment(position_, rest.starts_with('#'));
    }
    return true;
  }

  void openClass(Reader& reader, size_t indentation) {
    std::string name;
    if (file_.source.substr(reader.position()).starts_with('"')) {
      name = reader.string().text;
    } else {
      // FX names a class after the traced function, which may be `<lambda>`.
      const bool isBracketed = reader.accept("<");
      name = reader.identifier();
      if (isBracketed) reader.expect(">");
    }
    if (reader.accept("(")) reader.bracketed(")", [&] { reader.expression(); });
    reader.expect(":");
    reader.expectEnd();

    if (!sawClass_ && !classes_[0].function->hasStarted()) {
      classes_[0].indentation = indentation;
    } else {
      while (classes_.size() > 1 && indentation <= classes_.back().indentation) closeClass();
      if (indentation <= classes_[0].indentation)
        fail("a file holds one graph, but a second class starts here");
      if (classes_.size() > kMaxSubgraphDepth)
        fail("subgraphs nest deeper than {} levels", kMaxSubgraphDepth);
      classes_.push_back({std::move(name), indentation, std::make_unique<FunctionParser>(file_, false)});
    }
    sawClass_ = true;
  }

  void closeClass() {
    const OpenClass closed = std::move(classes_.back());
    classes_.pop_back();
    classes_.back().function->addSubgraph(closed.name, closed.function->finish());
  }

  TextFile file_;
  std::vector<OpenClass> classes_;
  size_t position_ = 0;
  bool sawClass_ = false;
};

StoredGraph parseClasses(std::string_view text, std::string_view name) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  FileParser parser(text);
  try {
    return parser.parse();
  } catch (const SyntaxError& error) {
    failAt(text, name, std::min(error.offset(), text.size()), error.what());
  } catch (const Error& error) {
    failAt(text, name, parser.position(), error.what());
  }
}

StoredGraph parseRepro(std::string_view script, std::string_view name) {
  Repro repro;
  try {
    repro = readRepro(script);
  } catch (const SyntaxError& error) {
    failAt(script, name, std::min(error.offset(), script.size()), error.what());
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  }
  StoredGraph stored = parseClasses(repro.text, name);
  stored.graph.attributes.merge(repro.attributes);
  for (const auto& node : stored.graph.nodes()) {
    if (node->kind == Node::Kind::Placeholder) node->annotation.tensor.offset = repro.offsets[node->target];
    if (node->kind == Node::Kind::GetAttr && stored.graph.attributes.contains(node->target))
      node->annotation = Annotation::of(stored.graph.attributes.at(node->target).tensor.meta());
  }
  return stored;
}

/// Whether a line starts so, apart from its indentation.
bool hasLine(std::string_view text, std::string_view start) {
  for (size_t at = text.find(start); at != std::string_view::npos; at = text.find(start, at + 1)) {
    const size_t before = text.substr(0, at).find_last_not_of(" \t");
    if (before == std::string_view::npos || text[before] == '\n') return true;
  }
  return false;
}

}  // namespace

StoredGraph parseText(std::string_view text, std::string_view name) {
  constexpr size_t kMaxBytes = size_t{1} << 29U;
  if (text.size() > kMaxBytes)
    fail("{}: the text has {} bytes, but the limit is {}", name, text.size(), kMaxBytes);
  const std::string clean = withContext(name, [&] { return isolateGraph(text); });
  if (hasLine(clean, kLoadArgsHeading)) return parseRepro(clean, name);
  if (!hasLine(clean, kNodeListHeading)) return parseClasses(clean, name);
  return parseClasses(withContext(name, [&] { return translateNodeList(clean); }), name);
}

}  // namespace ingot
