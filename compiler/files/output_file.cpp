#include "compiler/files/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>
#include <utility>

#include "ir/error.h"

namespace ingot {
namespace {

// Renaming over a symbolic link would replace the link instead of the file that it names.
std::string followLinks(const std::string& path) {
  const std::unique_ptr<char, decltype(&std::free)> real(::realpath(path.c_str(), nullptr), &std::free);
  return real ? real.get() : path;
}

std::string folderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

constexpr const char* kOwnDescriptors = "/proc/self/fd/";

}  // namespace

OutputFile::OutputFile(const std::string& path) : name_(path == "-" ? "<stdout>" : path) {
  if (path.empty()) fail("the output path is empty");
  struct stat status = {};
  const bool exists = ::stat(path.c_str(), &status) == 0;
  if (path == "-" || path == "/dev/stdout") {
    descriptor_ = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  } else if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    destination_ = followLinks(path);
    openTemporary();
    if (exists && descriptor_ >= 0) ::fchmod(descriptor_, status.st_mode & ACCESSPERMS);
  }
  if (descriptor_ < 0) failToWrite();
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

// A file without a name vanishes with the process, so a kill leaves nothing behind. Not every file system has
// those. mkstemp's files would ignore the umask.
void OutputFile::openTemporary() {
  if (::access(kOwnDescriptors, F_OK) == 0)
    descriptor_ =
        ::open((folderOf(destination_) + ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, DEFFILEMODE);
  if (descriptor_ >= 0) return;
  nameTemporary([&](const char* name) {
    descriptor_ = ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    return descriptor_ >= 0;
  });
}

void OutputFile::nameTemporary(const std::function<bool(const char* name)>& create) {
  for (int attempt = 0; temporary_.empty(); ++attempt) {
    std::string candidate = fmt::format("{}.ingot-{}-{}.tmp", folderOf(destination_), ::getpid(), attempt);
    if (create(candidate.c_str())) {
      temporary_ = std::move(candidate);
    } else if (errno != EEXIST) {
      failToWrite();
    }
  }
}

void OutputFile::write(std::span<const std::byte> bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) failToWrite();
    if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

void OutputFile::padTo(uint64_t alignment) {
  write(std::string((alignment - size_ % alignment) % alignment, '\0'));
}

void OutputFile::commit() {
  if (isRegular()) {
    const std::string unnamed = kOwnDescriptors + std::to_string(descriptor_);
    nameTemporary([&](const char* name) {
      return ::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  if (::close(std::exchange(descriptor_, -1)) != 0) failToWrite();
  if (isRegular() && std::rename(temporary_.c_str(), destination_.c_str()) != 0) failToWrite();
  temporary_.clear();
}

void OutputFile::failToWrite() const {
  const int code = errno;
  fail("cannot write {}: {}", name_, std::generic_category().message(code));
}

void writeFile(const std::string& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace ingot
