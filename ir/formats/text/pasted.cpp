#include "ir/formats/text/pasted.h"

#include <algorithm>
#include <regex>
#include <vector>

#include "ir/formats/text/export_signature.h"
#include "ir/formats/text/node_list.h"
#include "ir/formats/text/python_syntax.h"
#include "ir/formats/text/repro.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

/// Prefixes and headers are short, and std::regex recurses for each character.
constexpr size_t kLongestMatch = 400;

std::string withoutPasteDamage(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string clean;
  while (!text.empty()) {
    size_t length = 1;
    if (text.starts_with("\x1b[")) {
      length = std::min(text.find_first_not_of("0123456789;", 2), text.size() - 1) + 1;
    } else if (text.starts_with(python::kNoBreakSpace)) {
      length = python::kNoBreakSpace.size();
      clean += ' ';
    } else if (!text.starts_with("\r\n")) {
      clean += text[0] == '\r' ? '\n' : text[0];
    }
    text.remove_prefix(length);
  }
  return clean;
}

size_t matchedLength(std::string_view text, const std::regex& pattern) {
  std::match_results<std::string_view::const_iterator> match;
  text = text.substr(0, kLongestMatch);
  const auto flags = std::regex_constants::match_continuous;
  return std::regex_search(text.begin(), text.end(), match, pattern, flags) ? match.length() : 0;
}

struct Line {
  /// What a logger or a quotation put before the content.
  std::string_view prefix;
  std::string_view content;

  static Line of(std::string_view text) {
    if (text.empty() || text[0] == ' ' || text[0] == '#' || text.starts_with("class ")) return {{}, text};
    static const std::regex prefix(
        R"((> ?)*(\(\w+ pid=\d+\) |\[[a-z]+\d+\]: ?)*)"
        R"(([VDIWE]\d{4} [\d:.]+ +\d+ [^\]]+:\d+\] ?|\[\d{4}-[\d :,.-]+\] (\[[\d/_]+\] )?\S+: \[[A-Z]+\] ?)?)"
        R"((\[!?[\d/_-]+\]( |$))?(\[__\w+\] ?)?)");
    const size_t length = matchedLength(text, prefix);
    return {text.substr(0, length), text.substr(length)};
  }

  size_t indentation() const { return std::min(content.find_first_not_of(" \t"), content.size()); }
  std::string_view trimmed() const { return content.substr(indentation()); }
  bool isFence() const { return trimmed().starts_with("```") || trimmed().starts_with("~~~"); }
  bool isBanner() const { return trimmed().starts_with("====="); }

  /// "[rank1]" or "(Worker pid=7)": processes that share a log interleave their lines.
  std::string_view process() const {
    const bool isNamed =
        prefix.starts_with('(') || prefix.starts_with("[rank") || prefix.starts_with("[default");
    return isNamed ? prefix.substr(0, prefix.find_first_of(")]")) : "";
  }

  bool startsNodeList() const {
    return content.substr(0, content.find_last_not_of(' ') + 1).ends_with(kNodeListHeading);
  }
  bool continues(const Line& header) const {
    return prefix.empty() == header.prefix.empty() && process() == header.process() && !trimmed().empty();
  }

  /// A log puts the name of FX's generated file before `class`.
  size_t fileNameLength() const {
    static const std::regex name(R"( *(\S+\.py|<eval_with_key>\S*( from \S+ in \S+)?) (?=class ))");
    return content.substr(0, kLongestMatch).find(" class ") == std::string_view::npos
               ? 0
               : matchedLength(content, name);
  }
};

struct Dump {
  std::string title;
  std::vector<size_t> lines;
};

/// The lines under a `class` or a `def forward`, if they look like a graph and not like a model's source. An
/// exported program's signature belongs to them.
std::vector<size_t> linesOfGraph(const std::vector<Line>& lines, size_t first) {
  const Line& header = lines[first];
  const size_t indentation = header.fileNameLength() > 0 ? 1 : header.indentation();
  std::vector<size_t> taken = {first};
  bool isTraced = header.content.find(": \"") != std::string_view::npos;
  bool isInSignature = false;
  for (size_t i = first + 1; i < lines.size() && !lines[i].isFence(); ++i) {
    const Line& line = lines[i];
    if (!line.continues(header)) continue;
    const bool endsSignature = isInSignature && line.trimmed().starts_with(kRangesHeading);
    if (endsSignature) taken.push_back(i);
    const bool startsSignature = line.trimmed().starts_with(kSignatureHeading);
    if (endsSignature || (isInSignature && line.trimmed().starts_with("class "))) break;
    isInSignature = isInSignature || startsSignature;
    const bool continues = isInSignature || line.indentation() > indentation ||
                           line.trimmed().starts_with('#') || line.trimmed().starts_with(')');
    if (!continues || line.isBanner()) break;
    if (line.trimmed().starts_with("def __init__")) return {};
    for (const std::string_view mark : {"torch.ops.", ": \"", " = None"})
      isTraced = isTraced || line.content.find(mark) != std::string_view::npos;
    taken.push_back(i);
  }
  return isTraced ? taken : std::vector<size_t>();
}

std::vector<size_t> linesOfNodeList(const std::vector<Line>& lines, size_t first) {
  std::vector<size_t> taken = {first};
  for (size_t i = first + 1; i < lines.size() && !lines[taken.back()].trimmed().starts_with("return"); ++i) {
    // Only the first line of a message need have the logger's prefix.
    const std::string_view text = lines[i].trimmed();
    if (text.empty() || (!lines[i].prefix.empty() && lines[i].process() != lines[first].process())) continue;
    if (!text.starts_with('%') && !text.starts_with("return")) break;
    taken.push_back(i);
  }
  return taken.size() > 1 ? taken : std::vector<size_t>();
}

/// From a script's first generated class, `Repro` or a numbered subgraph, to the end of `load_args`.
std::vector<size_t> linesOfRepro(const std::vector<Line>& lines, size_t first, size_t loader) {
  static const std::regex header(R"(class (Repro|\w+_\d+)\(torch\.nn\.Module\):)");
  if (loader == lines.size() || matchedLength(lines[first].trimmed(), header) == 0) return {};
  std::vector<size_t> taken = {first};
  for (size_t i = first + 1; i < lines.size(); ++i) {
    if (!lines[i].continues(lines[first])) continue;
    const bool isOuter = lines[i].indentation() <= lines[first].indentation();
    if (taken.size() == 1 && !lines[i].trimmed().starts_with("def __init__")) return {};
    if (i > loader && isOuter) break;
    taken.push_back(i);
  }
  return taken;
}

std::vector<Dump> findDumps(const std::vector<Line>& lines) {
  std::vector<Dump> dumps;
  std::vector<bool> isTaken(lines.size());
  std::string title;
  size_t loader = 0;
  for (size_t i = 0; i < lines.size(); ++i) {
    while (loader < lines.size() && (loader <= i || !lines[loader].trimmed().starts_with(kLoadArgsHeading)))
      ++loader;
    const std::string_view text = lines[i].trimmed();
    if (lines[i].isBanner()) title = text;
    const bool isHeader =
        text.starts_with("class ") || text.starts_with("def forward(") || lines[i].fileNameLength() > 0;
    if (isTaken[i] || (!isHeader && !lines[i].startsNodeList())) continue;
    Dump dump{title, isHeader ? linesOfRepro(lines, i, loader) : linesOfNodeList(lines, i)};
    if (dump.lines.empty() && isHeader) dump.lines = linesOfGraph(lines, i);
    for (const size_t line : dump.lines) isTaken[line] = true;
    if (dump.lines.empty()) continue;
    dumps.push_back(std::move(dump));
    title.clear();
  }
  return dumps;
}

[[noreturn]] void refuseSeveral(const std::vector<Dump>& dumps) {
  std::string list;
  for (size_t i = 0; i < dumps.size(); ++i)
    list += fmt::format("\n  {}  line {}  {:.100}", i + 1, dumps[i].lines[0] + 1, dumps[i].title);
  fail("the text holds {} graphs; --graph N takes one out{}", dumps.size(), list);
}

}  // namespace

std::string isolateGraph(std::string_view text, size_t choice) {
  std::string clean = withoutPasteDamage(text);
  std::vector<Line> lines;
  for (size_t start = 0; start < clean.size();) {
    const size_t end = std::min(clean.find('\n', start), clean.size());
    lines.push_back(Line::of(std::string_view(clean).substr(start, end - start)));
    start = end + 1;
  }
  const auto isWrapping = [](const Line& line) {
    return !line.prefix.empty() || line.isFence() || line.isBanner() || line.fileNameLength() > 0 ||
           line.startsNodeList() || line.trimmed().starts_with(kLoadArgsHeading);
  };
  const auto isTopLevel = [](const Line& line) {
    return !line.trimmed().empty() && line.indentation() == 0 && !line.content.starts_with('#') &&
           !line.content.starts_with(')');
  };
  const auto isExport = [](const Line& line) { return line.content.starts_with("ExportedProgram:"); };
  // Prose around a graph, or a second graph.
  const bool hasMore =
      std::ranges::count_if(lines, isTopLevel) > 1 && std::ranges::count_if(lines, isExport) != 1;
  const std::vector<Dump> dumps = choice > 0 || hasMore || std::ranges::any_of(lines, isWrapping)
                                      ? findDumps(lines)
                                      : std::vector<Dump>();
  if (choice > std::max<size_t>(dumps.size(), 1))
    fail("there is no graph {}; the text holds {}", choice, dumps.size());
  // The parser's errors say best what is wrong with such a text.
  if (dumps.empty()) return clean;
  // A lone function whose body has lost its indentation.
  if (dumps.size() == 1 && std::ranges::none_of(lines, isWrapping) &&
      std::ranges::none_of(dumps[0].lines,
                           [&](size_t i) { return lines[i].trimmed().starts_with("return"); }))
    return clean;
  if (dumps.size() > 1 && choice == 0) refuseSeveral(dumps);

  std::string result;
  size_t current = 0;
  for (const size_t i : dumps[choice == 0 ? 0 : choice - 1].lines) {
    // A message may stand before `graph():`.
    const size_t start = lines[i].startsNodeList() && result.empty()
                             ? lines[i].content.rfind(kNodeListHeading)
                             : lines[i].fileNameLength();
    result.append(i - current, '\n')
        .append(lines[i].prefix.size(), ' ')
        .append(lines[i].content.substr(start));
    current = i;
  }
  return result + '\n';
}

}  // namespace ingot
