#include "bpf/pin_directory.h"

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <filesystem>

namespace bridle {
namespace {

constexpr const char* kSystemMount = "/sys/fs/bpf";

bool is_bpffs(const std::string& path) {
  struct statfs status {};
  return statfs(path.c_str(), &status) == 0 && status.f_type == BPF_FS_MAGIC;
}

// bpffs allows no dot in a name.
bool is_valid(const PinPlace& place) { return place.instance.find_first_of("./") == std::string::npos; }

std::string directory_in(const std::string& mount, const PinPlace& place) {
  return fmt::format("{}/bridle-{}", mount, place.instance);
}

Status make_directory(const std::string& path) {
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return fail_errno("cannot make {} for BPF pins, which needs root and a writable folder", path);
  }
  return {};
}

// A private mount comes first, since an earlier agent's pins are there even if the system has a bpffs by now.
Result<std::string> find_mount(const PinPlace& place) {
  if (is_bpffs(place.private_mount)) {
    return place.private_mount;
  }
  if (is_bpffs(kSystemMount)) {
    return kSystemMount;
  }
  TRY(make_directory(place.private_mount));
  if (mount("bpf", place.private_mount.c_str(), "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") != 0) {
    return fail_errno("cannot mount a bpffs on {}, which needs root, or else one mounted on {}",
                      place.private_mount, kSystemMount);
  }
  return place.private_mount;
}

}  // namespace

Result<std::string> make_pin_directory(const PinPlace& place) {
  if (!is_valid(place)) {
    return fail("cannot name BPF pins after '{}': the name may have no dot or slash", place.instance);
  }
  const std::string directory = directory_in(TRY(find_mount(place)), place);
  TRY(make_directory(directory));
  return directory;
}

void remove_bpf_pins(const PinPlace& place) {
  if (!is_valid(place)) {
    return;
  }
  std::error_code ignored;
  if (is_bpffs(kSystemMount)) {
    std::filesystem::remove_all(directory_in(kSystemMount, place), ignored);
  }
  if (is_bpffs(place.private_mount)) {
    std::filesystem::remove_all(directory_in(place.private_mount, place), ignored);
    umount2(place.private_mount.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
  }
  rmdir(place.private_mount.c_str());
}

}  // namespace bridle
