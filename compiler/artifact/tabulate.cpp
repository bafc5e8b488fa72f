#include "compiler/artifact/tabulate.h"

#include <algorithm>
#include <regex>
#include <unordered_map>

#include <array>
#include "compiler/artifact/formulas.h"
#include "compiler/artifact/writer.h"
#include "ir/support/error.h"
#include "runtime/kernel_abi.h"

namespace ingot::artifact {
namespace {

uint32_t narrow(size_t count) {
  if (count > UINT32_MAX)
    fail("the program is too large: a table of the artifact would have {} records", count);
  return static_cast<uint32_t>(count);
}

/// Appends `make(item)` for each item. `make` may append to other tables only.
template <typename Record, typename Items, typename Make>
format::Slice append(std::vector<Record>& table, const Items& items, Make make) {
  const size_t first = table.size();
  for (const auto& item : items) table.push_back(make(item));
  return {.first = narrow(first), .count = narrow(table.size()) - narrow(first)};
}

format::Slice relativeTo(format::Slice slice, format::Slice outer) {
  return {slice.first - outer.first, slice.count};
}

class Tabulator {
 public:
  rt::Manifest run(const Contents& contents) {
    // Text 0, which records start with, is the empty string.
    text("");
    m_.header.kernelAbi = abi::kVersion;
    m_.header.producer = text(ingot_version());
    m_.devices.push_back({.type = text(contents.device)});
    append(m_.kernels, contents.kernelNames,
           [&](const std::string& name) { return format::Kernel{text(name)}; });
    for (size_t i = 0; i < contents.kernelArithmetic.size(); ++i)
      m_.kernels[i].arithmetic = text(contents.kernelArithmetic[i]);
    append(m_.variants, contents.variants, [&](const CodeVariant& item) { return variant(item); });
    append(m_.weights, contents.weights, [&](const Data& item) { return data(item); });
    append(m_.states, contents.states, [&](const Data& item) { return data(item); });
    append(m_.moduleTensors, contents.moduleTensors, [&](const std::string& name) { return text(name); });
    const auto note = [&](const auto& item) { return format::Note{text(item.first), text(item.second)}; };
    append(m_.metadata, contents.metadata, note);
    append(m_.provenance, contents.provenance, note);
    append(m_.entries, contents.entryPoints, [&](const EntryPoint& item) { return entry(item); });
    return std::move(m_);
  }

 private:
  format::Text text(const std::string& value) {
    const auto [found, isNew] = texts_.try_emplace(value, narrow(m_.strings.size()));
    if (isNew) {
      if (value.find('\0') != std::string::npos)
        fail("the name that starts '{}' has a NUL character", value.c_str());
      m_.strings.insert(m_.strings.end(), value.c_str(), value.c_str() + value.size() + 1);
    }
    return found->second;
  }

  /// Text that may mention size symbols, under the names that the current entry point's user gave them.
  format::Text withSizeNames(const std::string& value) {
    if (sizeNames_.empty()) return text(value);
    static const std::regex word("[A-Za-z_][A-Za-z0-9_]*|[^A-Za-z_]+");
    std::string renamed;
    for (auto match = std::sregex_iterator(value.begin(), value.end(), word); match != std::sregex_iterator();
         ++match) {
      const auto name = sizeNames_.find(match->str());
      renamed += name == sizeNames_.end() ? match->str() : name->second;
    }
    return text(renamed);
  }

  format::Slice texts(const std::vector<std::string>& values) {
    return append(m_.texts, values, [&](const std::string& value) { return text(value); });
  }

  format::Variant variant(const CodeVariant& variant) {
    INGOT_ASSERT(variant.kernelOffsets.size() == m_.kernels.size());
    return {.imageBytes = variant.image.size(),
            .checksum = format::checksum(variant.image),
            .scratchBytes = variant.scratchBytes,
            .architecture = text(variant.architecture),
            .cpu = text(variant.cpu),
            .features = texts(variant.features),
            .kernelOffsets = append(m_.kernelOffsets, variant.kernelOffsets, std::identity())};
  }

  format::Data data(const Data& data) {
    const format::Slice dimensions = append(m_.dimensions, data.tensor.sizes(), [&](const Sym& size) {
      return format::Dimension{.min = size.value(), .max = size.value(), .formula = text(size.str())};
    });
    format::Data record = {
        .port = narrow(m_.ports.size()),
        .bytes = static_cast<uint64_t>((data.tensor.numel() * byteSize(data.tensor.dtype())).value()),
        .encoding = text(data.encoding)};
    m_.ports.push_back(
        {.name = text(data.name), .dtype = toRuntime(data.tensor.dtype()), .dimensions = dimensions});
    if (!data.tensor.hasData()) record.flags = format::Data::kPrepared;
    return record;
  }

  format::Port port(const Port& port, Formulas& formulas, bool mayDependOnData = false) {
    const format::Slice dimensions = append(m_.dimensions, port.sizes, [&](const Sym& size) {
      const Range range = bounds(size);
      const bool isOpen = mayDependOnData && !formulas.knows(size);
      return format::Dimension{.min = std::max<int64_t>(range.min, 0),
                               .max = std::max<int64_t>(range.max, 0),
                               .value = formulas.add(isOpen ? -1 : size),
                               .formula = withSizeNames(size.str()),
                               .flags = isOpen ? format::Dimension::kDependsOnData : 0};
    });
    return {.name = text(port.name),
            .dtype = toRuntime(port.dtype),
            .flags = (port.written ? format::Port::kWritten : 0) | (port.number ? format::Port::kNumber : 0),
            .dimensions = dimensions,
            .aliases = texts(port.aliases)};
  }

  format::Slice inputs(const std::vector<Port>& ports, Formulas& formulas) {
    const format::Slice slice =
        append(m_.ports, ports, [&](const Port& item) { return port(item, formulas); });
    for (size_t input = 0; input < ports.size(); ++input) {
      const format::Slice dimensions = m_.ports[slice.first + input].dimensions;
      for (size_t i = 0; i < dimensions.count; ++i) {
        m_.dimensions[dimensions.first + i].origin = withSizeNames(formulas.origin(input, i));
      }
    }
    return slice;
  }

  static format::Buffer buffer(const BufferRef& buffer, Formulas& formulas) {
    using Stored = format::Buffer::Space;
    INGOT_ASSERT(buffer.space == Space::Arena || buffer.offset == Sym(0));
    switch (buffer.space) {
      case Space::Arena: return {Stored::Arena, formulas.add(buffer.offset)};
      case Space::Weight: return {Stored::Weight, narrow(buffer.index)};
      case Space::State: return {Stored::State, narrow(buffer.index)};
      case Space::Input: return {Stored::Input, narrow(buffer.index)};
      case Space::Output: return {Stored::Output, narrow(buffer.index)};
      case Space::Value: return {Stored::Value, narrow(buffer.index)};
    }
    bug("a buffer is in no known space");
  }

  uint32_t hostCall(const HostCall& call, Formulas& formulas) {
    const auto argument = [&](const std::optional<Port>& item) {
      return item ? port(*item, formulas) : format::Port{.flags = format::Port::kAbsent};
    };
    m_.hostCalls.push_back({.kernel = text(call.kernel),
                            .inputs = append(m_.ports, call.inputs, argument),
                            .outputs = append(m_.ports, call.outputs, argument)});
    return narrow(m_.hostCalls.size() - 1);
  }

  format::Step step(const KernelStep& step, const format::Entry& entry, Formulas& formulas) {
    const format::Slice buffers =
        append(m_.buffers, step.buffers, [&](const BufferRef& item) { return buffer(item, formulas); });
    const format::Slice sizes =
        append(m_.sizeArguments, step.sizes, [&](const Sym& size) { return formulas.add(size); });
    const auto onDevice = step.callsLibrary ? format::Step::Kind::LibraryCall : format::Step::Kind::Kernel;
    return {.kind = step.hostCall ? format::Step::Kind::HostCall : onDevice,
            .label = text(step.label),
            .kernel = step.hostCall ? hostCall(*step.hostCall, formulas) : narrow(step.kernel),
            .tiles = formulas.add(step.tiles),
            .tilesFormula = text(formulas.summary(step.tiles)),
            .buffers = relativeTo(buffers, entry.buffers),
            .sizeArguments = relativeTo(sizes, entry.sizeArguments),
            .faults = texts(step.faults),
            .module = text(step.module),
            .flops = formulas.add(step.flops),
            .bytes = formulas.add(step.bytes)};
  }

  format::Step step(const ControlStep& step, const format::Entry& entry, Formulas& formulas) {
    using Kind = format::Step::Kind;
    constexpr std::array kKinds = {Kind::Call, Kind::Swap, Kind::Branch, Kind::Jump};
    const format::Slice buffers =
        append(m_.buffers, step.buffers, [&](const BufferRef& item) { return buffer(item, formulas); });
    return {.kind = kKinds[static_cast<size_t>(step.kind)],
            .kernel = narrow(step.target),
            .buffers = relativeTo(buffers, entry.buffers)};
  }

  /// A symbol's range is assumed wherever it is used, so the check is on the value as given.
  static std::vector<Guard> guardsOf(const EntryPoint& entry) {
    std::vector<Guard> guards;
    for (const Port& input : entry.inputs) {
      if (!input.number) continue;
      const Sym given = Formulas::valueOf(input);
      const auto require = [&](const Sym& condition, std::string_view relation, const Sym& limit) {
        guards.push_back({condition, fmt::format("{} must be {}{}", input.name, relation, limit.str())});
      };
      const Range range = bounds(*input.number);
      if (range.min > -kUnbounded) require(isLessEqual(range.min, given), "at least ", range.min);
      if (range.max < kUnbounded) require(isLessEqual(given, range.max), "at most ", range.max);
      require(isEqual(given, *input.number), "", *input.number);
    }
    guards.insert(guards.end(), entry.guards.begin(), entry.guards.end());
    return guards;
  }

  /// Inputs and guards come first among the expressions, so they are checked before the rest is evaluated.
  format::Entry entry(const EntryPoint& source) {
    Formulas formulas(source.inputs);
    sizeNames_ = source.sizeNames;
    format::Entry entry = {.name = text(source.name),
                           .inputTree = text(source.inputTree),
                           .outputTree = text(source.outputTree)};
    entry.inputs = inputs(source.inputs, formulas);
    entry.guards = append(m_.guards, guardsOf(source), [&](const Guard& guard) {
      return format::Guard{.condition = formulas.add(guard.condition),
                           .message = withSizeNames(guard.message),
                           .formula = withSizeNames(formulas.summary(guard.condition))};
    });
    entry.outputs = append(m_.ports, source.outputs,
                           [&](const Port& item) { return port(item, formulas, !source.control.empty()); });
    entry.buffers.first = narrow(m_.buffers.size());
    entry.sizeArguments.first = narrow(m_.sizeArguments.size());
    const auto addStep = [&](const auto& item) { return step(item, entry, formulas); };
    entry.steps = source.control.empty() ? append(m_.steps, source.steps, addStep)
                                         : append(m_.steps, source.control, addStep);
    entry.kind = static_cast<format::Entry::Kind>(source.kind);
    entry.flags = source.control.empty() ? 0 : format::Entry::kControls;
    entry.valueCount = narrow(source.valueCount);
    entry.buffers.count = narrow(m_.buffers.size()) - entry.buffers.first;
    entry.sizeArguments.count = narrow(m_.sizeArguments.size()) - entry.sizeArguments.first;
    entry.arenaBytes = formulas.add(source.arenaBytes);
    entry.arenaFormula = withSizeNames(formulas.summary(source.arenaBytes));
    entry.expressions = append(m_.expressions, formulas.expressions(), std::identity());
    return entry;
  }

  rt::Manifest m_;
  std::map<std::string, std::string> sizeNames_;
  std::unordered_map<std::string, format::Text> texts_;
};

}  // namespace

rt::Manifest tabulate(const Contents& contents) { return Tabulator().run(contents); }

}  // namespace ingot::artifact
