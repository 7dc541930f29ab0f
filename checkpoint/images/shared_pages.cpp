#include "checkpoint/images/shared_pages.h"

#include <sched.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include "checkpoint/images/file_state.h"
#include "checkpoint/images/image_files.h"
#include "checkpoint/images/mount_calls.h"
#include "checkpoint/isolation/isolation.h"
#include "checkpoint/isolation/owner.h"
#include "common/util/files.h"

namespace bridle::checkpoint {

bool is_pages_file(const std::string& name) { return name_in("/" + name).starts_with("pages-"); }

Status DivertedPages::divert(const std::string& images, const std::string& draft, size_t processes,
                             const Credentials& owner) {
  // Each piece of shared memory has a file too, numbered among those of the processes.
  constexpr size_t kForSharedMemory = 6;
  for (size_t number = 1; number <= std::min(processes + kForSharedMemory, kMostSharedPages); ++number) {
    const std::string name = fmt::format("pages-{}.img", number);
    pages_[name] = TRY([&] {
      const AsOwner acting(owner);
      return open_file(path_in(draft, name), O_RDWR | O_CREAT | O_EXCL, 0600);
    }());
    const std::string target = fmt::format("/proc/{}/fd/{}", getpid(), pages_[name].get());
    if (symlink(target.c_str(), path_in(images, name).c_str()) != 0) {
      return fail_errno("cannot make {}/{}", images, name);
    }
  }
  sums_ = std::async(std::launch::async, [this] { return follow(); });
  return {};
}

std::map<std::string, DivertedPages::Sum> DivertedPages::follow() const {
  std::map<std::string, Sum> sums;
  std::string piece(1 << 20, '\0');
  for (bool is_last = false; !is_last; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    is_last = is_written_;
    for (const auto& [name, file] : pages_) {
      Sum& sum = sums[name];
      for (ssize_t count = 0; (count = read(file.get(), piece.data(), piece.size())) > 0; sum.size += count) {
        sum.digest.add(std::string_view(piece).substr(0, count));
      }
    }
  }
  return sums;
}

Status DivertedPages::finish(std::vector<ImageFile>& files) {
  is_written_ = true;
  for (const auto& [name, file] : pages_) {
    TRY(fsync(file.get()) == 0 ? Status() : fail_errno("cannot put {} on disk", name));
  }
  auto sums = sums_.get();
  for (ImageFile& file : files) {
    if (const auto found = sums.find(file.name); found != sums.end()) {
      TRY(found->second.size == file.size ? Status() : fail("{} cannot be read back", file.name));
      file.digest = found->second.digest.finish();
    }
  }
  return {};
}

Result<ImageView> view_with_pages(const std::string& images, const SharedPages& pages) {
  const Fd callers = TRY(open_file("/proc/self/ns/mnt", O_RDONLY));
  SharedPages detached;
  for (const auto& [name, file] : pages) {
    detached[name] = TRY(clone_mount(file.get(), ""));
  }
  const auto view = [&]() -> Result<ImageView> {
    TRY(copy_mounts());
    for (const auto& [name, mount] : detached) {
      TRY(attach_mount(mount, path_in(images, name)));
    }
    Fd directory = TRY(open_file(images, O_RDONLY | O_DIRECTORY));
    Fd mounts = TRY(open_file("/proc/self/ns/mnt", O_RDONLY));
    return ImageView{std::move(directory), std::move(mounts)};
  };
  auto made = view();
  return setns(callers.get(), CLONE_NEWNS) == 0 ? std::move(made)
                                                : fail_errno("cannot leave the image's mounts");
}

bool are_intact(const SharedPages& pages, std::span<const ImageFile> files) {
  return std::ranges::all_of(files, [&](const ImageFile& file) {
    const auto found = pages.find(file.name);
    return found == pages.end() || copy_bytes(found->second.get(), -1, file.size, [](int64_t /*count*/) {
                                   }).value_or("") == file.digest;
  });
}

PagesCheck::PagesCheck(const SharedPages& pages, std::span<const ImageFile> files) {
  if (pages.empty()) {
    return;
  }
  checker_ = fork();
  status_ = -1;
  if (checker_ == 0) {
    _exit(are_intact(pages, files) ? 0 : 1);
  }
}

bool PagesCheck::await() {
  if (checker_ > 0) {
    waitpid(std::exchange(checker_, 0), &status_, 0);
  }
  return status_ == 0;
}

}  // namespace bridle::checkpoint
