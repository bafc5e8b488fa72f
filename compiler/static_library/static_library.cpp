#include "compiler/static_library/static_library.h"

#include <llvm/AsmParser/Parser.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Target/TargetMachine.h>

#include <ingot/runtime.h>
#include <filesystem>
#include <fstream>

#include "compiler/artifact/describe.h"
#include "compiler/backends/cpu/machine.h"
#include "compiler/files/output_file.h"
#include "compiler/static_library/bundled_runtime.h"
#include "ir/support/error.h"
#include "runtime/kernel_abi.h"
#include "runtime/processor.h"

namespace ingot {
namespace {

constexpr std::string_view kFirstLine = "/* Written by `ingot compile --emit static`. Do not edit. */\n";
/// AArch64 code finds its constants by pages.
constexpr uint64_t kCodeAlignment = 4096;

template <typename T>
T valueOf(llvm::Expected<T> expected) {
  if (!expected) bug("cannot make the static library: {}", llvm::toString(expected.takeError()));
  return std::move(*expected);
}

std::string asIdentifier(std::string name) {
  for (char& letter : name) {
    if (!llvm::isAlnum(letter)) letter = '_';
  }
  return name;
}

/// An object file whose one function loads the artifact where it lies.
llvm::SmallString<0> loaderObject(std::span<const std::byte> artifact, const std::string& function,
                                  const cpu::Machine& machine) {
  const std::string source = fmt::format(
      "@bytes = external constant i8\n"
      "@code = external constant i8\n"
      "declare i32 @ingot_program_load_linked(ptr, i64, ptr, ptr, ptr, i64)\n"
      "define i32 @{}(ptr %program, ptr %message, i64 %capacity) nounwind {{\n"
      "  %status = tail call i32 @ingot_program_load_linked(ptr @bytes, i64 {}, ptr @code, ptr %program,"
      " ptr %message, i64 %capacity)\n"
      "  ret i32 %status\n"
      "}}\n",
      function, artifact.size());
  llvm::LLVMContext context;
  llvm::SMDiagnostic problem;
  const std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(source, problem, context);
  if (!module) bug("cannot make the static library: {}", problem.getMessage().str());
  const std::unique_ptr<llvm::TargetMachine> target = machine.createTargetMachine();
  module->setTargetTriple(target->getTargetTriple());
  module->setDataLayout(target->createDataLayout());

  const auto define = [&](llvm::Constant* value, uint64_t alignment) {
    auto* global = new llvm::GlobalVariable(*module, value->getType(), /*isConstant=*/true,
                                            llvm::GlobalValue::InternalLinkage, value, "artifact");
    global->setAlignment(llvm::Align(alignment));
    return global;
  };
  const auto asConstant = [&](std::span<const std::byte> bytes) {
    return llvm::ConstantDataArray::getString(context,
                                              {reinterpret_cast<const char*>(bytes.data()), bytes.size()},
                                              /*AddNull=*/false);
  };
  llvm::GlobalVariable* data = define(asConstant(artifact), abi::kAlignment);
  // Gigabytes of weights must not come between the program's code and its other data.
  if (machine.architecture == "x86_64") data->setCodeModel(llvm::CodeModel::Large);
  // Among the program's own code, the kernels need no executable memory at run time.
  std::vector<llvm::Constant*> images;
  for (const std::span<const std::byte> image : artifact::codeOf(artifact)) {
    llvm::GlobalVariable* code = define(asConstant(image), kCodeAlignment);
    code->setSection(".text");
    images.push_back(code);
  }
  llvm::ArrayType* table = llvm::ArrayType::get(llvm::PointerType::getUnqual(context), images.size());
  for (const auto& [name, global] :
       {std::pair("bytes", data),
        std::pair("code", define(llvm::ConstantArray::get(table, images), sizeof(void*)))}) {
    module->getNamedGlobal(name)->replaceAllUsesWith(global);
    module->getNamedGlobal(name)->eraseFromParent();
  }

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  if (target->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
    bug("LLVM cannot write an object file for {}", machine.name);
  passes.run(*module);
  return object;
}

}  // namespace

StaticLibrary::StaticLibrary(std::string path, const std::vector<std::string>& cpus)
    : path_(std::move(path)), cpu_(cpus.empty() ? "native" : cpus.front()) {
  for (const std::string& other : cpus) {
    if (cpu::Machine::named(other).architecture != cpu::Machine::named(cpu_).architecture)
      fail("a static library is for one architecture, but {} and {} differ; compile once for each", cpu_,
           other);
  }
  std::string name = std::filesystem::path(path_).stem();
  if (name.starts_with("lib") && name != "lib") name.erase(0, 3);
  headerPath_ = std::filesystem::path(path_).replace_filename(name + ".h");
  function_ = "ingot_load_" + asIdentifier(name);

  std::error_code ignored;
  if (std::filesystem::path(path_).extension() == ".h" || std::filesystem::is_other(path_, ignored))
    fail("{}: a static library needs a file of its own, such as libmodel.a; the header goes beside it",
         path_);
  std::string start(kFirstLine.size(), '\0');
  std::ifstream(headerPath_).read(start.data(), std::ssize(start));
  if (std::filesystem::exists(headerPath_, ignored) && start != kFirstLine) {
    fail("the header would replace {}, which Ingot did not write; give another -o OUT", headerPath_);
  }
}

bool StaticLibrary::holdsRuntime() const {
  return cpu::Machine::named(cpu_).architecture == rt::kArchitecture;
}

// The runtime's header has a guard of its own, so a program may include several of these, and the original.
std::string StaticLibrary::header() const {
  return fmt::format(
      "{}{}\n"
      "/* Loads the model that is linked into this program. The arguments are ingot_program_load's. */\n"
      "#ifdef __cplusplus\n"
      "extern \"C\"\n"
      "#endif\n"
      "ingot_status {}(ingot_program** program, char* message, size_t capacity);\n",
      kFirstLine, bundledRuntimeHeader(), function_);
}

void StaticLibrary::write(std::span<const std::byte> artifact) const {
  const llvm::SmallString<0> object = loaderObject(artifact, function_, cpu::Machine::named(cpu_));
  std::vector<llvm::NewArchiveMember> members;
  members.emplace_back(llvm::MemoryBufferRef(object, "model.o"));
  // A linker takes these from the first library that has them, so several models share one runtime and pool.
  const auto runtime = valueOf(llvm::object::Archive::create({bundledRuntimeArchive(), "runtime"}));
  if (holdsRuntime()) {
    llvm::Error error = llvm::Error::success();
    for (const llvm::object::Archive::Child& child : runtime->children(error))
      members.push_back(valueOf(llvm::NewArchiveMember::getOldMember(child, /*Deterministic=*/true)));
    if (error) bug("cannot read the bundled runtime: {}", llvm::toString(std::move(error)));
  }
  const auto archive = valueOf(llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NormalSymtab,
                                                          llvm::object::Archive::K_GNU,
                                                          /*Deterministic=*/true, /*Thin=*/false));

  OutputFile libraryFile(path_);
  OutputFile headerFile(headerPath_);
  libraryFile.write(std::string_view(archive->getBuffer()));
  headerFile.write(header());
  libraryFile.commit();
  headerFile.commit();
}

}  // namespace ingot
