#include "compiler/files/replaced_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOwnDescriptors = "/proc/self/fd/";
constexpr const char* kAccessList = "system.posix_acl_access";
constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;

void require(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

// Renaming over a symbolic link would replace the link instead of the file that it names.
fs::path followLinks(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code absent;
  for (int links = 0; fs::is_symlink(path, absent); ++links) {
    if (links == kMostLinks) throw std::system_error(ELOOP, std::generic_category());
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

/// What cannot be copied leaves the new file narrower than the old, never wider.
void copyAccess(const std::string& path, const struct stat& old, int descriptor) {
  const bool keepsGroup = ::fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                          ::fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  // Under an access list, the group's bits only limit what the list grants.
  std::vector<char> list(XATTR_SIZE_MAX);
  const ssize_t size = ::getxattr(path.c_str(), kAccessList, list.data(), list.size());
  ::fremovexattr(descriptor, kAccessList);
  const bool keepsAll = keepsGroup && (size <= 0 || ::fsetxattr(descriptor, kAccessList, list.data(),
                                                                static_cast<size_t>(size), 0) == 0);
  ::fchmod(descriptor, old.st_mode & (keepsAll ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

/// Some file systems cannot.
bool sync(int descriptor) { return ::fsync(descriptor) == 0 || errno == EINVAL || errno == ENOTSUP; }

}  // namespace

ReplacedFile::ReplacedFile(const std::string& path, Purpose purpose)
    : destination_(followLinks(path)), purpose_(purpose) {
  struct stat old = {};
  const bool inherits = purpose == Purpose::Document && ::stat(destination_.c_str(), &old) == 0;
  const mode_t mode = inherits || purpose == Purpose::Cache ? kPrivate : DEFFILEMODE;
  // A file without a name vanishes with the process, so a kill leaves nothing behind. Not every file system
  // has those. mkstemp's files would ignore the umask.
  if (::access(kOwnDescriptors, F_OK) == 0)
    descriptor_ = ::open((folder() + ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  if (descriptor_ < 0) {
    nameTemporary([&](const char* name) {
      descriptor_ = ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
      return descriptor_ >= 0;
    });
  }
  if (inherits) copyAccess(destination_, old, descriptor_);
}

ReplacedFile::~ReplacedFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

std::string ReplacedFile::folder() const { return destination_.substr(0, destination_.rfind('/') + 1); }

void ReplacedFile::nameTemporary(const std::function<bool(const char* name)>& create) {
  for (int attempt = 0; temporary_.empty(); ++attempt) {
    std::string candidate =
        folder() + ".ingot-" + std::to_string(::getpid()) + "-" + std::to_string(attempt) + ".tmp";
    if (create(candidate.c_str())) {
      temporary_ = std::move(candidate);
    } else {
      require(errno == EEXIST);
    }
  }
}

void ReplacedFile::commit() {
  const bool isDurable = purpose_ == Purpose::Document;
  require(!isDurable || sync(descriptor_));
  const std::string unnamed = kOwnDescriptors + std::to_string(descriptor_);
  nameTemporary([&](const char* name) {
    return ::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
  });
  require(::close(std::exchange(descriptor_, -1)) == 0);
  require(::rename(temporary_.c_str(), destination_.c_str()) == 0);
  temporary_.clear();
  if (!isDurable) return;
  // The name lasts only once the folder is on the disk too. A folder may be writable and not readable.
  descriptor_ = ::open((folder() + ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  require(descriptor_ < 0 || sync(descriptor_));
}

void writeAll(int descriptor, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    require(count >= 0 || errno == EINTR);
    if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

}  // namespace ingot
