#include "tests/instrumented/targets.h"

#include <cstring>
#include <ingot/runtime.hpp>

#include "compiler/artifact/describe.h"
#include "compiler/files/numpy.h"
#include "compiler/files/safetensors.h"
#include "compiler/pt2/read/pt2.h"
#include "ir/formats/json/graph_json.h"
#include "ir/formats/text/parser.h"
#include "ir/formats/text/printer.h"
#include "ir/formats/text/sym_syntax.h"
#include "ir/replay/verifier.h"
#include "ir/support/error.h"
#include "runtime/format.h"

namespace ingot::test {
namespace {

InputFile fileOf(std::string_view bytes) { return InputFile::fromText("fuzz", bytes); }

// What `ingot print` does with a graph that was read.
void use(const Graph& graph) {
  verifyStructure(graph);
  printText(graph);
  printJson(graph);
}

void use(const Tensor& tensor) { format::checksum(tensor.bytes()); }

void use(const NamedTensors& tensors) {
  for (const NamedTensor& item : tensors) use(item.tensor);
}

void readSize(std::string_view text) {
  SymbolTable symbols;
  symbols.size(python::parseExpression(text), text).str();
}

// No mutation would pass the checksum, so it is set right. Loading maps the code, but does not run it.
void readArtifact(std::string_view given) {
  const InputFile file = fileOf(given);
  const std::span<std::byte> bytes = file.bytes();
  format::Header header;
  if (bytes.size() >= sizeof header) {
    std::memcpy(&header, bytes.data(), sizeof header);
    if (header.manifestBytes >= sizeof header && header.manifestBytes <= bytes.size())
      header.checksum = format::checksum(bytes.first(header.manifestBytes).subspan(format::kChecksummedFrom));
    std::memcpy(bytes.data(), &header, sizeof header);
  }
  artifact::describe(bytes, /*checkWeights=*/true);
  runtime::Program::fromMemory(bytes);
}

constexpr auto kTargets = std::to_array<FuzzTarget>({
    {"fx", [](std::string_view bytes) { use(parseText(bytes, "fuzz").graph); }},
    {"json", [](std::string_view bytes) { use(parseJson(bytes).graph); }},
    {"size", readSize},
    {"pt2", [](std::string_view bytes) { use(readPt2(fileOf(bytes))); }},
    // The JSON inside a .pt2, which mutations of the whole reach only past a checksum.
    {"export", [](std::string_view bytes) { use(readExportedProgram(bytes, {})); }},
    {"safetensors", [](std::string_view bytes) { use(readSafetensors(fileOf(bytes))); }},
    {"npy", [](std::string_view bytes) { use(readNpy(fileOf(bytes))); }},
    {"npz", [](std::string_view bytes) { use(readTensors(fileOf(bytes))); }},
    {"ingot", readArtifact},
});

}  // namespace

std::span<const FuzzTarget> fuzzTargets() { return kTargets; }

bool accepts(const FuzzTarget& target, std::string_view bytes) {
  try {
    target.read(bytes);
    return true;
  } catch (const Error&) {
    return false;
  } catch (const runtime::Error&) {
    return false;
  }
}

}  // namespace ingot::test
