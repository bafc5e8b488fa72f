#include "compiler/pt2/read/pt2_values.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "ir/formats/spelling.h"
#include "ir/support/error_context.h"

namespace ingot::pt2 {
namespace {

/// The schema numbers `values` consecutively from `first`.
template <typename T, size_t N>
T decode(const Json& code, int64_t first, const std::array<T, N>& values, std::string_view what) {
  const int64_t number = code.toInt();
  if (number < first || number - first >= static_cast<int64_t>(N))
    fail("the {} with code {} is not known", what, number);
  return values.at(static_cast<size_t>(number - first));
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

std::string_view takeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return trimmed(line);
}

/// `File "model.py", line 41, in forward`.
std::optional<SourceInfo> parseFrame(std::string_view line) {
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  constexpr std::string_view kFunction = ", in ";
  const size_t lineMark = line.rfind(kLine);
  if (!line.starts_with(kFile) || lineMark == std::string_view::npos || lineMark < kFile.size())
    return std::nullopt;
  SourceInfo frame{.file = std::string(line.substr(kFile.size(), lineMark - kFile.size()))};
  line.remove_prefix(lineMark + kLine.size());
  std::from_chars(line.data(), line.data() + line.size(), frame.line);
  if (const size_t mark = line.find(kFunction); mark != std::string_view::npos)
    frame.function = line.substr(mark + kFunction.size());
  return frame;
}

bool isPyTorchsOwn(std::string_view file) {
  return file.starts_with("<eval_with_key") || file.find("-packages/torch/") != std::string_view::npos ||
         file.find("/torch/nn/") != std::string_view::npos;
}

// The innermost frame is usually in torch.nn, which tells less than the model's line that called it.
SourceInfo mostTellingFrame(std::string_view trace) {
  SourceInfo best;
  while (!trace.empty()) {
    std::optional<SourceInfo> frame = parseFrame(takeLine(trace));
    if (!frame) continue;
    std::string_view rest = trace;
    if (const std::string_view code = takeLine(rest); !parseFrame(code)) frame->code = code;
    if (best.file.empty() || isPyTorchsOwn(best.file) || !isPyTorchsOwn(frame->file))
      best = std::move(*frame);
  }
  return best;
}

/// The stack is `key,path,class;key,path,class`, outermost first.
std::string innermostModule(std::string_view stack) {
  const std::string_view entry = stack.substr(stack.rfind(';') + 1);
  const size_t first = entry.find(',');
  const size_t last = entry.rfind(',');
  return first == last ? "" : std::string(entry.substr(first + 1, last - first - 1));
}

Range readRange(const Json& constraint) {
  Range range;
  if (const std::optional<Json> bound = constraint.find("min_val"))
    range.min = std::max(bound->toInt(), -kUnbounded);
  if (const std::optional<Json> bound = constraint.find("max_val")) range.max = bound->toInt();
  return range;
}

python::Expr parseSize(std::string_view text) {
  return withContext(fmt::format("the size {:.100}", text), [&] { return python::parseExpression(text); });
}

}  // namespace

DType readDType(const Json& code) {
  using enum DType;
  constexpr int64_t kFirstLateCode = 28;
  if (code.toInt() >= kFirstLateCode) {
    return decode(code, kFirstLateCode,
                  std::array{U16, F8E4M3FN, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ, F8E8M0FNU, U32, U64}, "dtype");
  }
  return decode(code, 1, std::array{U8, I8, I16, I32, I64, F16, F32, F64, C32, C64, C128, Bool, BF16},
                "dtype");
}

Layout readLayout(const Json& code) {
  using enum Layout;
  return decode(code, 1, std::array{SparseCoo, SparseCsr, SparseCsc, SparseBsr, SparseBsc, Mkldnn, Strided},
                "layout");
}

MemoryFormat readMemoryFormat(const Json& code) {
  using enum MemoryFormat;
  return decode(code, 1, std::array{Contiguous, ChannelsLast, ChannelsLast3d, Preserve}, "memory format");
}

Device readDevice(const Json& device) {
  const std::optional<Json> index = device.find("index");
  return parseDevice(device["type"].toString() + (index ? fmt::format(":{}", index->toInt()) : ""));
}

SourceInfo readSource(const Json& metadata) {
  const std::string modules = metadata.stringOr("nn_module_stack");
  // Export's own passes mark the nodes that they add with a made-up module and a made-up frame.
  if (modules.starts_with("_empty_nn_module_stack")) return {};
  SourceInfo source = mostTellingFrame(metadata.stringOr("stack_trace"));
  source.module = innermostModule(modules);
  return source;
}

SizeReader::SizeReader(const Json& rangeConstraints) {
  const std::vector<Json> constraints = rangeConstraints.members();
  for (const Json& constraint : constraints) {
    if (!python::isIdentifier(constraint.key())) continue;
    Range range = readRange(constraint);
    // Export assumes that sizes are at least 2 only to avoid specializing, and PyTorch does not enforce it.
    if (range.min == 2 && !isDataDependentSymbol(constraint.key())) range.min = 1;
    symbols_.declare(std::string(constraint.key()), range);
  }
  for (const Json& constraint : constraints) {
    if (python::isIdentifier(constraint.key())) continue;
    const Range range = readRange(constraint);
    const Sym value = symbols_.size(parseSize(constraint.key()), constraint.key());
    const auto require = [&](const Sym& condition, std::string_view relation, int64_t bound) {
      if (condition != 1)
        guards_.push_back({condition, fmt::format("{} {} {}", constraint.key(), relation, bound)});
    };
    if (range.min > 2) require(isLessEqual(range.min, value), ">=", range.min);
    if (range.max != kUnbounded) require(isLessEqual(value, range.max), "<=", range.max);
  }
}

Sym SizeReader::size(const Json& value) {
  const Json member = value.onlyMember();
  if (member.key() == "as_int") return member.toInt();
  const std::string& text = member["expr_str"].toString();
  auto found = parsed_.find(text);
  if (found == parsed_.end()) found = parsed_.emplace(text, symbols_.size(parseSize(text), text)).first;
  return found->second;
}

Annotation SizeReader::scalar(const Json& value) {
  const Json member = value.onlyMember();
  if (member.key() == "as_int") return Annotation::of(Arg(member.toInt()));
  if (member.key() == "as_bool") return Annotation::of(Arg(member.toBool()));
  return symbols_.scalar(parseSize(member["expr_str"].toString()));
}

Annotation SizeReader::tensor(const Json& meta) {
  Shape sizes;
  for (const Json& item : meta["sizes"].items()) {
    sizes.push_back(size(item));
    if (provenLess(sizes.back(), 0)) fail("a tensor has the negative size {}", sizes.back().str());
  }
  Annotation annotation =
      Annotation::of(TensorMeta::contiguous(readDType(meta["dtype"]), sizes, readDevice(meta["device"])));
  TensorMeta& tensor = annotation.tensor;
  if (const Layout layout = readLayout(meta["layout"]); layout != Layout::Strided) {
    // Naming the layout as a subclass keeps the tensor from passing for a dense one.
    tensor.subclass = kLayoutNames[layout];
    annotation.stridesKnown = false;
    return annotation;
  }
  tensor.strides.clear();
  for (const Json& item : meta["strides"].items()) tensor.strides.push_back(size(item));
  if (tensor.strides.size() != sizes.size())
    fail("a tensor has {} sizes but {} strides", sizes.size(), tensor.strides.size());
  tensor.offset = size(meta["storage_offset"]);
  tensor.subclass = meta.stringOr("subclass");
  if (!tensor.subclass.empty() && !python::isDottedName(tensor.subclass))
    fail("'{}' is not the name of a class", tensor.subclass);
  annotation.detail = meta.stringOr("detail");
  return annotation;
}

}  // namespace ingot::pt2
