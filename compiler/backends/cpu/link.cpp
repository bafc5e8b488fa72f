#include "compiler/backends/cpu/link.h"

#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/raw_ostream.h>

#include "compiler/backends/cpu/llvm_options.h"
#include "ir/support/error.h"

LLD_HAS_DRIVER(elf)

namespace ingot::cpu {
namespace {

constexpr std::string_view kScript =
    "SECTIONS { . = 0; .text : { *(.text .text.*) *(.rodata .rodata.*) } /DISCARD/ : { *(.eh_frame .comment "
    ".note*) } }";

template <typename T>
T valueOf(llvm::Expected<T> expected) {
  if (!expected) bug("cannot read the linked code: {}", llvm::toString(expected.takeError()));
  return std::move(*expected);
}

void writeFile(const std::string& path, std::string_view content) {
  llvm::Error error = llvm::writeToOutput(path, [&](llvm::raw_ostream& stream) {
    stream << content;
    return llvm::Error::success();
  });
  if (error) fail("cannot write a temporary file: {}", llvm::toString(std::move(error)));
}

void runLinker(const std::vector<std::string>& arguments) {
  std::vector<const char*> pointers;
  pointers.reserve(arguments.size());
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  int status = 0;
  // That also keeps two links apart, as LLD's globals need.
  resettingLlvmOptions(
      [&] { status = lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode; });
  if (status != 0) bug("linking failed:\n{}", messages);
}

Image readImage(const std::string& path) {
  const auto file = valueOf(llvm::object::ObjectFile::createObjectFile(path));
  Image image;
  for (const auto& section : file.getBinary()->sections()) {
    if (valueOf(section.getName()) != ".text") continue;
    const llvm::StringRef contents = valueOf(section.getContents());
    const auto* start = reinterpret_cast<const std::byte*>(contents.data());
    image.bytes.assign(start, start + contents.size());
  }
  for (const auto& symbol : file.getBinary()->symbols())
    image.offsets[valueOf(symbol.getName()).str()] = valueOf(symbol.getAddress());
  return image;
}

}  // namespace

Image link(const std::vector<std::string>& objects) {
  if (objects.empty()) return {};
  llvm::SmallString<128> created;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("ingot-link", created)) {
    fail("cannot create a temporary folder for linking: {}; set TMPDIR to a writable folder",
         error.message());
  }
  const std::string folder(created);
  // NOLINTNEXTLINE(bugprone-unused-return-value): a folder left behind is no reason to fail.
  const llvm::scope_exit removeFolder([&] { llvm::sys::fs::remove_directories(folder); });

  writeFile(folder + "/script", kScript);
  std::vector<std::string> arguments = {"ld.lld",           "-static", "--threads=1",    "-e", "0", "-T",
                                        folder + "/script", "-o",      folder + "/image"};
  for (const std::string& object : objects) {
    arguments.push_back(fmt::format("{}/{}.o", folder, arguments.size()));
    writeFile(arguments.back(), object);
  }
  runLinker(arguments);
  return readImage(folder + "/image");
}

}  // namespace ingot::cpu
