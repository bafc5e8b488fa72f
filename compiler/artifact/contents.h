// What an artifact holds, as the compiler hands it to the writer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/sym/sym.h"
#include "ir/tensor/tensor.h"

namespace ingot::artifact {

/// An input or output of an entry point: dense and row-major.
struct Port {
  std::string name;
  DType dtype = DType::F32;
  Shape sizes;
  /// An input that the program changes in the caller's memory.
  bool written = false;
  /// For an i64 input without dimensions that is an integer of the program, that integer.
  std::optional<Sym> number;
  /// The other names under which an external weight may be given.
  std::vector<std::string> aliases;
};

/// A weight, or the first value of a state tensor: the bytes of a contiguous dense tensor. A weight without
/// data is computed at load.
struct Data {
  std::string name;
  Tensor tensor;
  /// The number format of a packed weight.
  std::string encoding;
};

enum class Space : uint8_t { Arena, Weight, State, Input, Output, Value };

struct BufferRef {
  Space space = Space::Arena;
  /// Position among the weights, states, inputs, outputs or values.
  size_t index = 0;
  /// Bytes from the start of the arena; zero elsewhere.
  Sym offset;
};

/// A call of the kernel that the application registers under a name. The step has a buffer for each port.
struct HostCall {
  std::string kernel;
  /// Nothing stands for None.
  std::vector<std::optional<Port>> inputs;
  std::vector<Port> outputs;
};

/// Runs tiles [0, tiles) of one kernel. A step sees everything that earlier steps wrote.
struct KernelStep {
  size_t kernel = 0;
  Sym tiles;
  std::vector<BufferRef> buffers;
  std::vector<Sym> sizes;
  /// The message for each check, in which `{value}` and `{limit}` stand for the numbers the kernel reports.
  std::vector<std::string> faults;
  /// The graph node that the step is named after in reports.
  std::string label;
  /// Takes the place of `kernel`.
  std::optional<HostCall> hostCall;
  /// For profiles.
  std::string module;
  Sym flops;
  Sym bytes;
  /// The kernel stands for a function of a library, which runtime/cuda/abi.h describes.
  bool callsLibrary = false;
};

struct ControlStep {
  /// As in ControlPlan.
  enum class Kind : uint8_t { Call, Swap, Branch, Jump };
  Kind kind = Kind::Call;
  /// An entry point, or a step.
  size_t target = 0;
  std::vector<BufferRef> buffers;
};

struct EntryPoint {
  /// Applications see only public ones, which come first. Control steps call parts, and loading runs
  /// preparations.
  enum class Kind : uint8_t { Public, Part, Preparation, Recovery };
  std::string name = "forward";
  /// Every size symbol that the entry point uses appears in an input's sizes or number, alone or as
  /// `a * symbol + b`. Only with control steps may the outputs have others.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Guard> guards;
  Sym arenaBytes;
  std::vector<KernelStep> steps;
  /// CallingConvention's two trees, for language bindings. Empty where the graph has none.
  std::string inputTree;
  std::string outputTree;
  Kind kind = Kind::Public;
  /// In place of `steps`, with how many tensors they pass between parts.
  std::vector<ControlStep> control;
  size_t valueCount = 0;
  /// What people call some of the size symbols.
  std::map<std::string, std::string> sizeNames;
};

/// All kernels for one instruction set.
struct CodeVariant {
  /// "x86_64", "aarch64", or "nvptx64", whose image is as runtime/cuda/abi.h says.
  std::string architecture;
  std::string cpu;
  /// What the code needs of the processor, in LLVM's spelling: "avx2", "fma", "avx512f".
  std::vector<std::string> features;
  /// Position-independent code and constants with no imports and no writable data, to be placed on a page
  /// boundary.
  std::vector<std::byte> image;
  std::vector<uint64_t> kernelOffsets;
  /// Scratch memory that each thread must have.
  uint64_t scratchBytes = 0;
};

struct Contents {
  std::vector<EntryPoint> entryPoints;
  std::vector<std::string> kernelNames;
  /// What each of those multiplies, if it is tiled. May be empty.
  std::vector<std::string> kernelArithmetic;
  /// Best first: the runtime takes the first that the processor can run.
  std::vector<CodeVariant> variants;
  std::vector<Data> weights;
  std::vector<Data> states;
  /// "cpu" or "cuda".
  std::string device = "cpu";
  /// With external weights, the name of every tensor that the modules held, used or not.
  std::vector<std::string> moduleTensors;
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> provenance;
};

}  // namespace ingot::artifact
