#include "checkpoint/shelf.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "checkpoint/digest.h"
#include "checkpoint/image_files.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace bridle::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestManifest = 64 << 20;
bool has_pre_dump(const Manifest& manifest) {
  return std::ranges::any_of(manifest.files,
                             [](const ImageFile& file) { return fs::path(file.name).has_parent_path(); });
}

Failure unusable(const std::string& directory, std::string_view why) {
  return fail("the image {} is refused: {}; put it back as it was, or remove it with `bridle checkpoints rm`",
              printable(directory), why);
}

}  // namespace

Shelf::Shelf(const Errand& errand)
    : errand_(errand),
      order_(errand.order),
      users_directory_(fmt::format("{}/bridle-{}", order_.directory.value_or(order_.root), order_.owner.uid)),
      directory_(fmt::format("{}/{}", users_directory_, order_.series)) {}

Status Shelf::make() const {
  const AsOwner acting = keeper();
  if (is_shared()) {
    TRY(make_directory(*order_.directory));
  }
  TRY(make_directory(users_directory_));
  // Root may be anybody to a file server.
  if (struct stat status{};
      geteuid() != 0 && (lstat(users_directory_.c_str(), &status) != 0 || status.st_uid != geteuid())) {
    return fail("{} belongs to another user; choose another --checkpoint-dir", printable(users_directory_));
  }
  return make_directory(directory_);
}

Status Shelf::claim() const {
  if (!is_shared()) {
    return {};
  }
  TRY(errand_.key.map([](const auto& /*key*/) {}));
  TRY(make());
  const AsOwner acting = keeper();
  const Fd lock = TRY(open_file(directory_ + "/lock", O_RDWR | O_CREAT | O_NONBLOCK | O_NOFOLLOW, 0600));
  // Any other error is a file system without locks.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return fail("{} is in use by a job that is running elsewhere; wait for that one to stop",
                printable(directory_));
  }
  errand_.hand_over(lock.get());
  return {};
}

Result<std::vector<int64_t>> Shelf::generations() const {
  const AsOwner acting = keeper();
  std::vector<int64_t> numbers;
  std::error_code error;
  for (fs::directory_iterator entry(directory_, error), end; !error && entry != end; entry.increment(error)) {
    if (const auto number = to_number<int32_t>(entry->path().filename().native()); number > 0) {
      numbers.push_back(*number);
    }
  }
  if (error && error.value() != ENOENT) {
    return fail_with_code(error.value(), "cannot read " + printable(directory_));
  }
  std::ranges::sort(numbers);
  return numbers;
}

Status Shelf::check_room(Bytes size) const {
  TRY(make());
  TRY(check_free(order_.root, size));
  const AsOwner acting = keeper();
  return check_free(directory_, size);
}

Status Shelf::copy_out(const std::string& images, const std::string& draft, Manifest& manifest) const {
  const Bytes total = manifest.size();
  Bytes done;
  for (ImageFile& file : manifest.files) {
    const Fd from = TRY(open_file(fmt::format("{}/{}", images, file.name), O_RDONLY));
    const AsOwner acting = keeper();
    const fs::path path = fs::path(draft) / file.name;
    TRY(make_directory(path.parent_path()));
    const Fd to = TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
    file.digest = TRY(copy_bytes(from.get(), to.get(), file.size, [&](int64_t count) {
      sync_file_range(to.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
      errand_.show_progress("copying", done = done + Bytes{count}, total);
    }));
  }
  return {};
}

Status Shelf::publish(const std::string& images, Manifest& manifest) const {
  TRY(make());
  const auto present = TRY(generations());
  manifest.series = order_.series;
  manifest.generation = std::max(order_.generation, present.empty() ? 0 : present.back()) + 1;
  manifest.files = list_files(images);
  const std::string draft = is_shared() ? directory_ + "/unfinished" : images;
  const auto discard_draft = [&] {
    const AsOwner acting = keeper();
    std::error_code ignored;
    fs::remove_all(draft, ignored);
  };
  const auto complete = [&]() -> Status {
    const std::string bytes = is_shared() ? sealed(TRY(errand_.key), encode(manifest)) : encode(manifest);
    const AsOwner acting = keeper();
    TRY(make_directory(draft));
    TRY(write_all(TRY(open_file(draft + "/manifest", O_WRONLY | O_CREAT | O_EXCL, 0600)).get(), bytes));
    errand_.show_progress("syncing", manifest.size(), manifest.size());
    for (const ImageFile& file : manifest.files) {
      TRY(sync_path(fmt::format("{}/{}", draft, file.name)));
    }
    TRY(has_pre_dump(manifest) ? sync_path(fmt::format("{}/{}", draft, kPreDumpDirectory)) : Status());
    TRY(sync_path(draft + "/manifest").and_then([&] { return sync_path(draft); }));
    if (rename(draft.c_str(), fmt::format("{}/{}", directory_, manifest.generation).c_str()) != 0) {
      return fail_errno("cannot name it");
    }
    return sync_path(directory_);
  };
  if (is_shared()) {
    discard_draft();
  }
  const Status published = (is_shared() ? copy_out(images, draft, manifest) : Status()).and_then(complete);
  if (!published) {
    discard_draft();
    return fail("its image cannot be written in {}: {}", printable(directory_), published.error().message);
  }
  return {};
}

Result<Manifest> Shelf::read_manifest(const std::string& directory, int64_t generation) const {
  const AsOwner acting = keeper();
  int64_t size = 0;
  const Fd file = TRY(open_regular(directory + "/manifest", size));
  std::string bytes(std::min(size, kLargestManifest), '\0');
  bytes.resize(std::max<ssize_t>(read(file.get(), bytes.data(), bytes.size()), 0));
  const auto text = is_shared() ? unsealed(TRY(errand_.key), bytes) : bytes;
  if (!text) {
    return fail(
        "its manifest has been altered, or was made with another key than this node's (key_file in "
        "[checkpoint])");
  }
  Manifest manifest = TRY(decode_manifest(*text));
  if (manifest.version != kManifestVersion) {
    return fail("its manifest has version {}, and this Bridle reads only {}", manifest.version,
                kManifestVersion);
  }
  if (manifest.owner.uid != order_.owner.uid || manifest.series != order_.series ||
      manifest.generation != generation) {
    return fail("it was made for another job, user or generation");
  }
  return manifest;
}

Result<std::string> Shelf::copy_in(const std::string& directory, const Manifest& manifest) const {
  const Bytes total = manifest.size();
  TRY(check_free(order_.root, total));
  std::string images = TRY(errand_.fresh_images());
  if (has_pre_dump(manifest)) {
    TRY(make_directory(fmt::format("{}/{}", images, kPreDumpDirectory)));
    std::ignore = symlink(std::string(kPreDumpDirectory).c_str(), (images + "/parent").c_str());
  }
  Bytes done;
  for (const ImageFile& file : manifest.files) {
    int64_t size = 0;
    const auto from = [&] {
      const AsOwner acting = keeper();
      return open_regular(fmt::format("{}/{}", directory, file.name), size);
    }();
    if (!from || size != file.size) {
      return unusable(directory, from ? file.name + " has been cut short or added to" : from.error().message);
    }
    const Fd to = TRY(open_file(fmt::format("{}/{}", images, file.name), O_WRONLY | O_CREAT | O_EXCL, 0600));
    const auto digest = copy_bytes(from->get(), to.get(), size, [&](int64_t count) {
      errand_.show_progress("verifying", done = done + Bytes{count}, total);
    });
    if (!digest) {
      return fail("cannot copy {}/{}: {}", printable(directory), file.name, digest.error().message);
    }
    if (*digest != file.digest) {
      return unusable(directory, file.name + " has been altered");
    }
  }
  return images;
}

Result<Shelf::Image> Shelf::fetch(int64_t generation) const {
  const std::string directory = fmt::format("{}/{}", directory_, generation);
  auto manifest = read_manifest(directory, generation);
  if (!manifest) {
    return unusable(directory, manifest.error().message);
  }
  if (is_shared()) {
    std::string copy = TRY(copy_in(directory, *manifest));
    return Image{std::move(*manifest), std::move(copy)};
  }
  for (const ImageFile& file : manifest->files) {
    const ImageFile found = describe_file(directory, file.name);
    if (found.size != file.size || found.modified_nsec != file.modified_nsec) {
      return unusable(directory, file.name + " has been altered or cut short");
    }
  }
  return Image{std::move(*manifest), directory};
}

void Shelf::prune() const {
  const auto present = generations().value_or(std::vector<int64_t>());
  const AsOwner acting = keeper();
  for (int64_t index = 0; index < std::ssize(present) - order_.keep; ++index) {
    std::error_code ignored;
    fs::remove_all(fmt::format("{}/{}", directory_, present[index]), ignored);
  }
}

Status Shelf::remove(int64_t newest) const {
  const auto present = TRY(generations());
  if (present.empty() && order_.must_exist) {
    return fail("there is no checkpoint in {}; `bridle checkpoints ls` lists those that this node knows",
                printable(directory_));
  }
  if (newest > 0 && !present.empty() && present.back() > newest) {
    return {};
  }
  const AsOwner acting = keeper();
  // By rename first, so that an interruption leaves no half of an image under its name.
  const std::string doomed = fmt::format("{}/removed-{}", users_directory_, order_.series);
  std::error_code error;
  fs::remove_all(doomed, error);
  if (rename(directory_.c_str(), doomed.c_str()) != 0 && errno != ENOENT) {
    return fail_errno("cannot remove {}", printable(directory_));
  }
  fs::remove_all(doomed, error);
  return {};
}

}  // namespace bridle::checkpoint
