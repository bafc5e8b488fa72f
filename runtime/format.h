// The records of an artifact, as stored: little-endian and without padding (docs/artifact.md). Internal, but
// stored artifacts depend on it: members, enumerators and tables may only be appended.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace ingot::format {

static_assert(std::endian::native == std::endian::little);

/// The first byte is not ASCII and the last two are a line ending, so a transfer in text mode is noticed.
inline constexpr std::array<char, 8> kMagic = {'\x89', 'I', 'N', 'G', 'O', 'T', '\r', '\n'};
inline constexpr uint32_t kVersion = 1;
/// An artifact may lack the tables after these, which are then empty.
inline constexpr uint32_t kRequiredTables = 17;
inline constexpr uint64_t kWeightSectionAlignment = uint64_t{64} * 1024;

/// Where a NUL-terminated string starts in the `strings` table.
using Text = uint32_t;
/// A position among the entry point's expressions.
using Formula = uint32_t;

/// Consecutive records of a table.
struct Slice {
  uint32_t first = 0;
  uint32_t count = 0;
};

struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t reserved = 0;
  /// Of the rest of the manifest, from the next member on.
  uint64_t checksum = 0;
  uint64_t fileBytes = 0;
  /// The header, the directory and the tables.
  uint64_t manifestBytes = 0;
  uint64_t weightsOffset = 0;
  uint32_t kernelAbi = 0;
  Text producer = 0;
  uint32_t directoryOffset = 0;
  uint32_t tableCount = 0;
};

inline constexpr size_t kChecksummedFrom = offsetof(Header, fileBytes);

/// The directory has one for each table. A reader skips the tables and trailing members it does not know.
struct TableLocation {
  uint64_t offset = 0;
  uint32_t count = 0;
  uint32_t recordBytes = 0;
};

/// Operands come before their uses, so one pass evaluates an entry point's expressions.
struct Expression {
  /// InputSize is dimension `b` of input `a`, and InputValue the number that input `a` holds. NonNegative and
  /// Zero test `a`, and give 0 or 1.
  enum class Op : uint32_t {
    Constant,
    InputSize,
    Add,
    Multiply,
    FloorDiv,
    Min,
    Max,
    NonNegative,
    Zero,
    InputValue,
    Count
  };
  int64_t constant = 0;
  Op op = Op::Constant;
  uint32_t a = 0;
  uint32_t b = 0;
  uint32_t reserved = 0;
};

struct Dimension {
  /// An output's size that only running tells. Its `value` is -1.
  static constexpr uint32_t kDependsOnData = 1;
  int64_t min = 0;
  int64_t max = 0;
  /// Unused for weights and state, whose `min` and `max` are equal.
  Formula value = 0;
  Text formula = 0;
  /// For errors, which other dimensions decide this one: "s0 comes from dimension 0 of input 'x'".
  Text origin = 0;
  uint32_t flags = 0;
};

struct Port {
  static constexpr uint32_t kWritten = 1;
  /// A host call's argument that is None. It has no buffer.
  static constexpr uint32_t kAbsent = 2;
  /// An i64 without dimensions, whose value expressions may read.
  static constexpr uint32_t kNumber = 4;
  Text name = 0;
  uint32_t dtype = 0;
  uint32_t flags = 0;
  uint32_t device = 0;
  Slice dimensions;
  /// Of `texts`: other names for an external weight.
  Slice aliases;
};

/// A weight, or a value of a state tensor.
struct Data {
  /// State that starts as zeros, which are not stored.
  static constexpr uint32_t kZeros = 1;
  /// A weight that a preparation computes at load.
  static constexpr uint32_t kPrepared = 2;
  /// A weight that was prepared and then saved. Giving other weights replaces it.
  static constexpr uint32_t kGiven = 4;
  /// A generator whose seed was chosen. Each context seeds any other for itself.
  static constexpr uint32_t kSeeded = 8;
  uint32_t port = 0;
  uint32_t flags = 0;
  /// From the start of the weight section.
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t checksum = 0;
  /// For people: the number format of a packed weight.
  Text encoding = 0;
  uint32_t reserved = 0;

  bool isStored() const { return (flags & (kZeros | kPrepared)) == 0; }
};

struct Guard {
  Formula condition = 0;
  Text message = 0;
  /// For people: the condition as a formula.
  Text formula = 0;
};

struct Buffer {
  enum class Space : uint32_t { Arena, Weight, State, Input, Output, Value, Count };
  Space space = Space::Arena;
  /// For the arena, the Formula of a byte offset; elsewhere a position among the space's tensors.
  uint32_t index = 0;
};

struct Step {
  /// The last four are control steps. Call runs a part on its inputs and outputs, Swap exchanges two values,
  /// and Branch jumps if its one buffer is zero.
  enum class Kind : uint32_t { Kernel, LibraryCall, HostCall, Call, Swap, Branch, Jump, Count };
  Kind kind = Kind::Kernel;
  uint32_t device = 0;
  Text label = 0;
  /// Of `kernels`, `hostCalls` or `entries`, or the step to jump to.
  uint32_t kernel = 0;
  Formula tiles = 0;
  Text tilesFormula = 0;
  /// Within the entry point's buffers and size arguments.
  Slice buffers;
  Slice sizeArguments;
  /// Of `texts`.
  Slice faults;
  /// For profiles.
  Text module = 0;
  Formula flops = 0;
  Formula bytes = 0;
};

struct Entry {
  /// Public ones come first. A preparation takes external weights and writes prepared ones, from which a
  /// recovery gives the external ones back.
  enum class Kind : uint32_t { Public, Part, Preparation, Recovery, Count };
  /// All its steps are control steps. Otherwise none is.
  static constexpr uint32_t kControls = 1;
  Text name = 0;
  Text inputTree = 0;
  Text outputTree = 0;
  Formula arenaBytes = 0;
  Text arenaFormula = 0;
  /// Of `ports`.
  Slice inputs;
  Slice outputs;
  Slice expressions;
  Slice guards;
  Slice steps;
  Slice buffers;
  Slice sizeArguments;
  Kind kind = Kind::Public;
  uint32_t flags = 0;
  /// The tensors that control steps pass between parts.
  uint32_t valueCount = 0;

  bool controls() const { return (flags & kControls) != 0; }
};

struct Variant {
  /// From the start of the file.
  uint64_t imageOffset = 0;
  uint64_t imageBytes = 0;
  uint64_t checksum = 0;
  uint64_t scratchBytes = 0;
  uint32_t device = 0;
  Text architecture = 0;
  Text cpu = 0;
  uint32_t reserved = 0;
  /// Of `texts`.
  Slice features;
  /// One for each kernel.
  Slice kernelOffsets;
};

struct Kernel {
  Text name = 0;
  /// For people: what a tiled kernel multiplies.
  Text arithmetic = 0;
};

/// A call of a kernel that the application registers. The step has a buffer for each port, inputs first.
struct HostCall {
  Text kernel = 0;
  /// Of `ports`.
  Slice inputs;
  Slice outputs;
};

struct Device {
  /// "cpu" or "cuda".
  Text type = 0;
};

struct Note {
  Text key = 0;
  Text value = 0;
};

struct Tables {
  std::vector<char> strings;
  std::vector<Text> texts;
  std::vector<Device> devices;
  std::vector<Entry> entries;
  std::vector<Port> ports;
  std::vector<Dimension> dimensions;
  std::vector<Expression> expressions;
  std::vector<Guard> guards;
  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  std::vector<Formula> sizeArguments;
  std::vector<Kernel> kernels;
  std::vector<Variant> variants;
  std::vector<uint64_t> kernelOffsets;
  std::vector<Data> weights;
  /// What a context starts with.
  std::vector<Data> states;
  std::vector<HostCall> hostCalls;
  /// What a reset gives each state, if the model was saved after calls had changed them.
  std::vector<Data> firstStates;
  /// With external weights, the name of every tensor that the module held, used or not.
  std::vector<Text> moduleTensors;
  /// The user's own notes, and the compiler's on what it compiled and how.
  std::vector<Note> metadata;
  std::vector<Note> provenance;

  /// In the directory's order.
  template <typename Visit>
  void forEach(Visit visit) {
    [&](auto&... table) { (visit(table), ...); }(strings, texts, devices, entries, ports, dimensions,
                                                 expressions, guards, steps, buffers, sizeArguments, kernels,
                                                 variants, kernelOffsets, weights, states, hostCalls,
                                                 firstStates, moduleTensors, metadata, provenance);
  }

  const char* text(Text start) const { return &strings[start]; }
  bool isForCuda() const { return !devices.empty() && std::string_view(text(devices[0].type)) == "cuda"; }
  const char* kernelName(const Step& step) const {
    return text(step.kind == Step::Kind::HostCall ? hostCalls[step.kernel].kernel
                                                  : kernels[step.kernel].name);
  }
  /// The port of each external weight, once.
  std::vector<uint32_t> externalWeights() const {
    std::vector<uint32_t> found;
    std::vector<bool> isNamed(strings.size());
    for (const Entry& entry : entries) {
      if (entry.kind != Entry::Kind::Preparation) continue;
      for (uint32_t port = entry.inputs.first; port < entry.inputs.first + entry.inputs.count; ++port) {
        if (!isNamed[ports[port].name]) found.push_back(port);
        isNamed[ports[port].name] = true;
      }
    }
    return found;
  }
  /// The name of each kernel that host calls use, once.
  std::vector<const char*> hostKernels() const {
    std::vector<const char*> names;
    for (const HostCall& call : hostCalls) {
      if (std::ranges::count(names, std::string_view(text(call.kernel))) == 0)
        names.push_back(text(call.kernel));
    }
    return names;
  }
};

template <typename Record>
std::span<const Record> part(const std::vector<Record>& table, Slice slice) {
  return {table.data() + slice.first, slice.count};
}

/// XXH3, 64 bits.
uint64_t checksum(std::span<const std::byte> bytes);

}  // namespace ingot::format
