#include "runtime/manifest.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <type_traits>

#include "runtime/failure.h"
#include "runtime/kernel_abi.h"

namespace ingot::rt {
namespace {

using format::part;
using Bytes = std::span<const std::byte>;

/// Far more than any kernel needs, and small enough that sums of it cannot overflow.
constexpr uint64_t kMaxScratchBytes = uint64_t{1} << 40U;
constexpr uint64_t kMaxManifestBytes = uint64_t{1} << 28U;
constexpr uint32_t kMaxRank = 64;

void require(bool holds, const char* what) {
  if (!holds) fail(INGOT_ERROR_ARTIFACT, "the artifact is damaged: bad %s", what);
}

[[noreturn]] void needsNewerRuntime(const char* what, uint32_t number) {
  fail(INGOT_ERROR_UNSUPPORTED, "the artifact needs a newer runtime than %s: it uses %s %" PRIu32,
       ingot_version(), what, number);
}

bool inside(uint64_t first, uint64_t count, uint64_t total) {
  return first <= total && count <= total - first;
}
bool inside(format::Slice slice, uint64_t total) { return inside(slice.first, slice.count, total); }

format::Header readHeader(Bytes file) {
  if (!hasMagic(file)) {
    fail(INGOT_ERROR_ARTIFACT, "%s; `ingot compile` makes an artifact from a model",
         file.empty() ? "the file is empty" : "not an Ingot artifact");
  }
  format::Header header;
  if (file.size() < sizeof header) fail(INGOT_ERROR_ARTIFACT, "the artifact is truncated inside its header");
  std::memcpy(&header, file.data(), sizeof header);
  if (header.version > format::kVersion) {
    fail(INGOT_ERROR_UNSUPPORTED,
         "the artifact has format version %" PRIu32 ", but runtime %s reads only up to version %" PRIu32,
         header.version, ingot_version(), format::kVersion);
  }
  require(header.version != 0 && header.reserved == 0, "version");
  if (header.fileBytes > file.size()) {
    fail(INGOT_ERROR_ARTIFACT, "the artifact is truncated: it has %zu of its %" PRIu64 " bytes", file.size(),
         header.fileBytes);
  }
  require(header.manifestBytes >= sizeof header && header.manifestBytes <= header.fileBytes, "manifest size");
  if (header.manifestBytes > kMaxManifestBytes) {
    fail(INGOT_ERROR_ARTIFACT, "the artifact's manifest has %" PRIu64 " bytes, but the limit is %" PRIu64,
         header.manifestBytes, kMaxManifestBytes);
  }
  require(
      header.checksum == format::checksum(file.first(header.manifestBytes).subspan(format::kChecksummedFrom)),
      "manifest checksum");
  if (header.kernelAbi > abi::kVersion) needsNewerRuntime("kernel interface", header.kernelAbi);
  require(header.weightsOffset <= header.fileBytes && header.weightsOffset % abi::kAlignment == 0,
          "weight section");
  return header;
}

/// A record's size in the first release. Members that were appended since keep their defaults if absent.
template <typename Record>
constexpr size_t kRequiredBytes = sizeof(Record);
template <>
constexpr size_t kRequiredBytes<format::Guard> = offsetof(format::Guard, formula);
template <>
constexpr size_t kRequiredBytes<format::Data> = offsetof(format::Data, encoding);
template <>
constexpr size_t kRequiredBytes<format::Kernel> = offsetof(format::Kernel, arithmetic);

format::TableLocation locateTable(const format::Header& header, Bytes file, uint32_t index,
                                  size_t recordBytes) {
  format::TableLocation table;
  const uint64_t at = header.directoryOffset + (index * sizeof table);
  require(index < header.tableCount && inside(at, sizeof table, header.manifestBytes), "table directory");
  std::memcpy(&table, &file[at], sizeof table);
  require(table.recordBytes >= recordBytes &&
              inside(table.offset, uint64_t{table.count} * table.recordBytes, header.manifestBytes),
          "table location");
  return table;
}

/// Each table is checked before the ones that refer to it.
class Validator {
 public:
  Validator(const Manifest& manifest, Bytes file) : m_(manifest), file_(file) {}

  void run() const {
    require(!m_.strings.empty() && m_.strings.back() == '\0', "string table");
    texts({m_.header.producer});
    for (const format::Text text : m_.texts) texts({text});
    for (const format::Device& device : m_.devices) texts({device.type});
    for (const format::Kernel& kernel : m_.kernels) texts({kernel.name, kernel.arithmetic});
    for (const format::Dimension& dimension : m_.dimensions) {
      texts({dimension.formula, dimension.origin});
      require(dimension.min >= 0 && dimension.min <= dimension.max, "size range");
    }
    for (const format::Port& record : m_.ports) port(record);
    for (const format::HostCall& call : m_.hostCalls) {
      texts({call.kernel});
      require(inside(call.inputs, m_.ports.size()) && inside(call.outputs, m_.ports.size()), "host call");
    }
    for (const format::Text name : m_.moduleTensors) texts({name});
    for (const format::Note& note : m_.metadata) texts({note.key, note.value});
    for (const format::Note& note : m_.provenance) texts({note.key, note.value});
    for (const format::Data& weight : m_.weights)
      data(weight, format::Data::kPrepared | format::Data::kGiven);
    for (const format::Data& state : m_.states) data(state, format::Data::kZeros | format::Data::kSeeded);
    for (const format::Data& state : m_.firstStates) data(state, format::Data::kZeros);
    require(m_.firstStates.empty() ||
                std::ranges::equal(m_.firstStates, m_.states, {}, &format::Data::port, &format::Data::port),
            "first states");
    for (const format::Variant& record : m_.variants) variant(record);
    require(!m_.entries.empty() && (m_.kernels.empty() || !m_.variants.empty()), "table count");
    const auto isPublic = [](const format::Entry& record) {
      return record.kind == format::Entry::Kind::Public;
    };
    require(isPublic(m_.entries.front()) && std::ranges::is_partitioned(m_.entries, isPublic),
            "order of entry points");
    for (const format::Entry& record : m_.entries) entry(record);
  }

 private:
  void texts(std::initializer_list<format::Text> all) const {
    for (const format::Text text : all) require(text < m_.strings.size(), "string");
  }

  static void formula(const format::Entry& entry, format::Formula index) {
    require(index < entry.expressions.count, "size expression index");
  }

  void port(const format::Port& port) const {
    texts({port.name});
    if (port.dtype > INGOT_C128) needsNewerRuntime("dtype", port.dtype);
    if (port.dimensions.count > kMaxRank) needsNewerRuntime("rank", port.dimensions.count);
    require(port.device < m_.devices.size() && inside(port.dimensions, m_.dimensions.size()) &&
                inside(port.aliases, m_.texts.size()),
            "tensor");
    if ((port.flags & format::Port::kNumber) != 0)
      require(port.dtype == INGOT_I64 && port.dimensions.count == 0, "number");
  }

  void data(const format::Data& data, uint32_t allowedFlags) const {
    require((data.flags & ~allowedFlags) == 0, "tensor flags");
    texts({data.encoding});
    require(data.port < m_.ports.size(), "tensor index");
    const format::Port& port = m_.ports[data.port];
    auto bytes = static_cast<int64_t>(ingot_dtype_size(static_cast<ingot_dtype>(port.dtype)));
    for (const format::Dimension& dimension : part(m_.dimensions, port.dimensions)) {
      require(!__builtin_mul_overflow(bytes, dimension.min, &bytes), "weight size");
    }
    require(static_cast<uint64_t>(bytes) == data.bytes, "weight size");
    if (!data.isStored()) return;
    require(data.offset % abi::kAlignment == 0 &&
                inside(data.offset, data.bytes, m_.header.fileBytes - m_.header.weightsOffset),
            "weight offset");
  }

  void variant(const format::Variant& variant) const {
    texts({variant.architecture, variant.cpu});
    require(variant.device < m_.devices.size() && inside(variant.features, m_.texts.size()) &&
                inside(variant.kernelOffsets, m_.kernelOffsets.size()) &&
                variant.kernelOffsets.count == m_.kernels.size() &&
                variant.scratchBytes <= kMaxScratchBytes &&
                inside(variant.imageOffset, variant.imageBytes, m_.header.fileBytes),
            "code variant");
    for (const uint64_t offset : part(m_.kernelOffsets, variant.kernelOffsets)) {
      require(offset < variant.imageBytes, "kernel offset");
    }
    require(variant.checksum == format::checksum(file_.subspan(variant.imageOffset, variant.imageBytes)),
            "code checksum");
  }

  void entry(const format::Entry& entry) const {
    texts({entry.name, entry.inputTree, entry.outputTree, entry.arenaFormula});
    require(inside(entry.inputs, m_.ports.size()) && inside(entry.outputs, m_.ports.size()) &&
                inside(entry.expressions, m_.expressions.size()) && inside(entry.guards, m_.guards.size()) &&
                inside(entry.steps, m_.steps.size()) && inside(entry.buffers, m_.buffers.size()) &&
                inside(entry.sizeArguments, m_.sizeArguments.size()),
            "entry point");
    if (entry.kind >= format::Entry::Kind::Count)
      needsNewerRuntime("entry point kind", static_cast<uint32_t>(entry.kind));
    require(entry.valueCount <= entry.buffers.count &&
                (!entry.controls() || entry.kind == format::Entry::Kind::Public),
            "entry point");
    formula(entry, entry.arenaBytes);
    for (uint32_t index = 0; index < entry.expressions.count; ++index) expression(entry, index);
    for (const format::Slice ports : {entry.inputs, entry.outputs}) {
      for (const format::Port& port : part(m_.ports, ports)) {
        for (const format::Dimension& size : part(m_.dimensions, port.dimensions)) formula(entry, size.value);
      }
    }
    for (const format::Guard& guard : part(m_.guards, entry.guards)) {
      formula(entry, guard.condition);
      texts({guard.message, guard.formula});
    }
    for (const format::Formula size : part(m_.sizeArguments, entry.sizeArguments)) formula(entry, size);
    for (const format::Buffer& record : part(m_.buffers, entry.buffers)) buffer(entry, record);
    for (const format::Step& record : part(m_.steps, entry.steps)) step(entry, record);
  }

  void expression(const format::Entry& entry, uint32_t index) const {
    using Op = format::Expression::Op;
    const format::Expression& expression = part(m_.expressions, entry.expressions)[index];
    if (expression.op >= Op::Count) needsNewerRuntime("size operator", static_cast<uint32_t>(expression.op));
    if (expression.op == Op::InputSize) {
      require(expression.a < entry.inputs.count &&
                  expression.b < part(m_.ports, entry.inputs)[expression.a].dimensions.count,
              "size expression");
    } else if (expression.op == Op::InputValue) {
      require(expression.a < entry.inputs.count &&
                  (part(m_.ports, entry.inputs)[expression.a].flags & format::Port::kNumber) != 0,
              "size expression");
    } else if (expression.op != Op::Constant) {
      require(expression.a < index && expression.b < index, "size expression");
    }
  }

  void buffer(const format::Entry& entry, const format::Buffer& buffer) const {
    const auto space = static_cast<uint32_t>(buffer.space);
    if (buffer.space >= format::Buffer::Space::Count) needsNewerRuntime("memory space", space);
    const std::array<size_t, static_cast<size_t>(format::Buffer::Space::Count)> limits = {
        entry.expressions.count, m_.weights.size(),   m_.states.size(),
        entry.inputs.count,      entry.outputs.count, entry.controls() ? entry.valueCount : 0};
    require(buffer.index < limits[space], "buffer index");
  }

  void step(const format::Entry& entry, const format::Step& step) const {
    const bool callsHost = step.kind == format::Step::Kind::HostCall;
    if (step.kind >= format::Step::Kind::Count ||
        (step.kind == format::Step::Kind::LibraryCall && !m_.isForCuda()))
      needsNewerRuntime("step kind", static_cast<uint32_t>(step.kind));
    require((step.kind >= format::Step::Kind::Call) == entry.controls(), "step kind");
    if (entry.controls()) {
      controlStep(entry, step);
      return;
    }
    texts({step.label, step.tilesFormula, step.module});
    for (const format::Formula index : {step.tiles, step.flops, step.bytes}) formula(entry, index);
    require(step.device < m_.devices.size() &&
                step.kernel < (callsHost ? m_.hostCalls.size() : m_.kernels.size()) &&
                inside(step.buffers, entry.buffers.count) &&
                inside(step.sizeArguments, entry.sizeArguments.count) && inside(step.faults, m_.texts.size()),
            "step");
    if (callsHost) hostCall(entry, step);
  }

  void controlStep(const format::Entry& entry, const format::Step& step) const {
    using Kind = format::Step::Kind;
    using Space = format::Buffer::Space;
    require(inside(step.buffers, entry.buffers.count), "step");
    const auto buffers = part(m_.buffers, entry.buffers).subspan(step.buffers.first, step.buffers.count);
    uint64_t read = step.kind == Kind::Branch ? 1 : 0;
    uint64_t written = step.kind == Kind::Swap ? 2 : 0;
    if (step.kind == Kind::Call) {
      require(step.kernel < m_.entries.size() && m_.entries[step.kernel].kind == format::Entry::Kind::Part,
              "call");
      read = m_.entries[step.kernel].inputs.count;
      written = m_.entries[step.kernel].outputs.count;
    }
    require(buffers.size() == read + written && (step.kind == Kind::Call || step.kernel <= entry.steps.count),
            "step");
    for (size_t i = 0; i < buffers.size(); ++i) {
      const Space other = i < read ? Space::Input : Space::Output;
      require(buffers[i].space == Space::Value || (buffers[i].space == other && step.kind != Kind::Swap),
              "step");
    }
  }

  void hostCall(const format::Entry& entry, const format::Step& step) const {
    const format::HostCall& call = m_.hostCalls[step.kernel];
    size_t buffers = 0;
    for (const format::Slice ports : {call.inputs, call.outputs}) {
      for (const format::Port& port : part(m_.ports, ports)) {
        if ((port.flags & format::Port::kAbsent) == 0) ++buffers;
        for (const format::Dimension& size : part(m_.dimensions, port.dimensions)) formula(entry, size.value);
      }
    }
    require(buffers == step.buffers.count, "host call");
  }

  const Manifest& m_;
  Bytes file_;
};

}  // namespace

bool hasMagic(Bytes file) {
  return file.size() >= format::kMagic.size() &&
         std::memcmp(file.data(), format::kMagic.data(), format::kMagic.size()) == 0;
}

Manifest readManifest(Bytes file) {
  Manifest manifest;
  manifest.header = readHeader(file);
  uint32_t index = 0;
  manifest.forEach([&]<typename Record>(std::vector<Record>& records) {
    static_assert(std::has_unique_object_representations_v<Record>);
    if (index >= format::kRequiredTables && index >= manifest.header.tableCount) return;
    const format::TableLocation table = locateTable(manifest.header, file, index++, kRequiredBytes<Record>);
    records = std::vector<Record>(table.count);
    for (size_t i = 0; i < records.size(); ++i) {
      std::memcpy(&records[i], &file[table.offset + (i * table.recordBytes)],
                  std::min<size_t>(table.recordBytes, sizeof(Record)));
    }
  });
  Validator(manifest, file).run();
  return manifest;
}

}  // namespace ingot::rt
