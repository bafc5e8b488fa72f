#include "ir/formats/text/source_comment.h"

#include <charconv>

#include "ir/support/error.h"

namespace ingot {
namespace {

constexpr std::string_view kNoSource = "# No stacktrace found for following nodes";
constexpr std::string_view kFileMark = " File: ";
constexpr std::string_view kFunctionMark = " in ";
constexpr std::string_view kCodeMark = ", code:";

}  // namespace

std::string printSourceComment(const SourceInfo& source) {
  if (source.file.empty()) return std::string(kNoSource);
  return fmt::format("#{}{}:{}{}{}{}{}{}", kFileMark, source.file, source.line, kFunctionMark,
                     source.function, kCodeMark, source.code.empty() ? "" : " ", source.code);
}

std::optional<SourceInfo> parseSourceComment(std::string_view comment) {
  if (comment.starts_with(kNoSource)) return SourceInfo();
  // PyTorch puts a node's own annotations, if it has any, before the file.
  const size_t start = comment.starts_with("# Annotation: ") ? comment.find(kFileMark) : 1;
  if (start > comment.size() || !comment.substr(start).starts_with(kFileMark)) return std::nullopt;
  comment.remove_prefix(start + kFileMark.size());
  // A path may hold colons too, so look for one that a line number and a function follow.
  for (size_t colon = comment.find(':'); colon != std::string_view::npos;
       colon = comment.find(':', colon + 1)) {
    const char* last = comment.data() + comment.size();
    int line = 0;
    const auto [end, error] = std::from_chars(comment.data() + colon + 1, last, line);
    std::string_view rest(end, last);
    if (error != std::errc() || !rest.starts_with(kFunctionMark)) continue;
    rest.remove_prefix(kFunctionMark.size());
    const size_t mark = rest.find(kCodeMark);
    std::string_view code = mark == std::string_view::npos ? "" : rest.substr(mark + kCodeMark.size());
    if (code.starts_with(' ')) code.remove_prefix(1);
    return SourceInfo{.file = std::string(comment.substr(0, colon)),
                      .line = line,
                      .function = std::string(rest.substr(0, mark)),
                      .code = std::string(code)};
  }
  return std::nullopt;
}

}  // namespace ingot
