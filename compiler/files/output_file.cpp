#include "compiler/files/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "compiler/files/input_file.h"
#include "compiler/files/protected_inputs.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

template <typename Action>
void writing(const std::string& name, const Action& action) {
  try {
    action();
  } catch (const std::system_error& error) {
    fail("cannot write {}: {}", name, error.code().message());
  }
}

void require(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

}  // namespace

OutputFile::OutputFile(const std::string& path, ReplacedFile::Purpose purpose)
    : name_(path == "-" ? "<stdout>" : path) {
  if (path.empty()) fail("the output path is empty");
  const bool isStandard = path == "-" || path == "/dev/stdout";
  struct stat status = {};
  const bool exists = (isStandard ? ::fstat(STDOUT_FILENO, &status) : ::stat(path.c_str(), &status)) == 0;
  if (exists) ProtectedInputs::refuse(status, name_);
  writing(name_, [&] {
    if (!isStandard && (!exists || S_ISREG(status.st_mode))) {
      replaced_.emplace(path, purpose);
      return;
    }
    direct_ =
        isStandard ? ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
    require(direct_ >= 0);
  });
}

OutputFile::~OutputFile() {
  if (direct_ >= 0) ::close(direct_);
}

void OutputFile::write(std::span<const std::byte> bytes) {
  size_ += bytes.size();
  writing(name_, [&] { writeAll(replaced_ ? replaced_->descriptor() : direct_, bytes); });
}

void OutputFile::commit() {
  InputFile::requireAllIntact();
  writing(name_,
          [&] { replaced_ ? replaced_->commit() : require(::close(std::exchange(direct_, -1)) == 0); });
}

void writeFile(const std::string& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace ingot
