// Nearly all of an image is its pages files, which hold nothing but the job's memory. The owner could change
// that anyway, so unlike CRIU's other files they need not be kept out of the owner's reach. CRIU therefore
// writes and reads them in the shared directory itself, and their digests are taken meanwhile, to find
// damage.
#pragma once

#include <atomic>
#include <future>
#include <map>

#include "checkpoint/formats/formats.h"
#include "checkpoint/images/digest.h"
#include "common/util/handles.h"

namespace bridle::checkpoint {

// Open in the shared directory, by their names in the image.
using SharedPages = std::map<std::string, Fd>;
// Each takes a descriptor. Any more are copied, like the other files.
constexpr size_t kMostSharedPages = 256;

bool is_pages_file(const std::string& name);

// The pages of a dump, on their way to the shared directory. A thread digests them as they come, while they
// are still in memory, so CRIU must write each file from start to end. Start no process while this lives.
class DivertedPages {
 public:
  DivertedPages() = default;
  DivertedPages(const DivertedPages&) = delete;
  DivertedPages& operator=(const DivertedPages&) = delete;
  ~DivertedPages() { is_written_ = true; }

  // The owner makes files in `draft` for so many processes, and CRIU finds links to them in `images`.
  Status divert(const std::string& images, const std::string& draft, size_t processes,
                const Credentials& owner);
  // Puts them on disk, and their digests in `files`.
  Status finish(std::vector<ImageFile>& files);

 private:
  struct Sum {
    Digest digest;
    int64_t size = 0;
  };

  [[nodiscard]] std::map<std::string, Sum> follow() const;

  SharedPages pages_;
  std::atomic<bool> is_written_ = false;
  std::future<std::map<std::string, Sum>> sums_;
};

// A view of `images`, with the pages mounted over their empty stand-ins there. It lasts as long as `mounts`.
struct ImageView {
  Fd directory;
  Fd mounts;
};
Result<ImageView> view_with_pages(const std::string& images, const SharedPages& pages);

// Whether those of `files` that are among the pages have their digests.
bool are_intact(const SharedPages& pages, std::span<const ImageFile> files);

// Compares their digests in a process of its own. A thread would keep the restore from changing its mounts.
class PagesCheck {
 public:
  PagesCheck(const SharedPages& pages, std::span<const ImageFile> files);
  PagesCheck(const PagesCheck&) = delete;
  PagesCheck& operator=(const PagesCheck&) = delete;
  ~PagesCheck() { std::ignore = await(); }

  [[nodiscard]] bool await();

 private:
  pid_t checker_ = 0;
  int status_ = 0;
};

}  // namespace bridle::checkpoint
