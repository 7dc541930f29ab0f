#include "checkpoint/images/image_store.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "checkpoint/images/digest.h"
#include "checkpoint/images/file_state.h"
#include "checkpoint/images/image_files.h"
#include "checkpoint/images/layers.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestManifest = 256 << 20;
constexpr std::string_view kSegmentPrefix = "journal-";

Result<std::string> read_bounded(const std::string& path) {
  int64_t size = 0;
  const Fd file = TRY(open_regular(path, size));
  std::string bytes(std::min(size, kLargestManifest), '\0');
  bytes.resize(std::max<ssize_t>(read(file.get(), bytes.data(), bytes.size()), 0));
  return bytes;
}

Bytes size_of_tree(const std::string& directory) {
  Bytes size;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    size.count += describe_file(entry->path().parent_path(), entry->path().filename()).size;
  }
  return size;
}

Status sync_layers(const std::string& draft, int64_t count) {
  for (int64_t layer = 1; layer <= count; ++layer) {
    TRY(sync_path(path_in(draft, layer_name(layer))));
  }
  return {};
}

}  // namespace

ImageStore::ImageStore(const Operation& operation, std::optional<size_t> peer)
    : operation_(operation),
      order_(operation.order),
      series_(order_.virtual_node
                  ? fmt::format("{}.{}", order_.series, peer.value_or(order_.virtual_node->index))
                  : order_.series),
      users_directory_(fmt::format("{}/bridle-{}", order_.directory.value_or(order_.root), order_.owner.uid)),
      directory_(fmt::format("{}/{}", users_directory_, series_)) {}

Status ImageStore::make() const {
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

Result<Fd> ImageStore::request() const {
  if (!is_shared()) {
    return Fd();
  }
  TRY(operation_.key.map([](const auto& /*key*/) {}));
  TRY(make());
  const AsOwner acting = keeper();
  Fd lock = TRY(open_file(directory_ + "/lock", O_RDWR | O_CREAT | O_NONBLOCK | O_NOFOLLOW, 0600));
  // Any other error is a file system without locks.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return fail("{} is in use by a job that is running elsewhere; wait for that one to stop",
                printable(directory_));
  }
  operation_.hand_over(lock.get());
  return lock;
}

bool ImageStore::exists() const {
  const AsOwner acting = keeper();
  return state_of(directory_).has_value();
}

Result<std::vector<int64_t>> ImageStore::generations() const { return numbers_after(""); }

std::vector<int64_t> ImageStore::segments() const {
  return numbers_after(kSegmentPrefix).value_or(std::vector<int64_t>());
}

std::string ImageStore::segment_path(int64_t number) const {
  return fmt::format("{}/{}{}", directory_, kSegmentPrefix, number);
}

Result<std::string> ImageStore::read_segment(int64_t number) const {
  const AsOwner acting = keeper();
  return read_bounded(segment_path(number));
}

Result<Fd> ImageStore::append_to_segment(int64_t number) const {
  const AsOwner acting = keeper();
  Fd segment =
      TRY(open_file(segment_path(number), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK, 0600));
  TRY(sync_path(directory_));
  return segment;
}

void ImageStore::remove_segments(int64_t before) const {
  for (const int64_t number : segments()) {
    if (const AsOwner acting = keeper(); number < before) {
      unlink(segment_path(number).c_str());
    }
  }
}

Result<std::vector<int64_t>> ImageStore::numbers_after(std::string_view prefix) const {
  const AsOwner acting = keeper();
  std::vector<int64_t> numbers;
  std::error_code error;
  for (fs::directory_iterator entry(directory_, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    const auto number =
        name.starts_with(prefix) ? to_number<int32_t>(name.substr(prefix.size())) : std::nullopt;
    if (number >= (prefix.empty() ? 1 : 0)) {
      numbers.push_back(*number);
    }
  }
  if (error && error.value() != ENOENT) {
    return fail_with_code(error.value(), "cannot read " + printable(directory_));
  }
  std::ranges::sort(numbers);
  return numbers;
}

Status ImageStore::check_room(Bytes size) const {
  TRY(make());
  TRY(check_free(order_.root, size));
  const AsOwner acting = keeper();
  TRY(check_free(directory_, size));
  return check_share(size);
}

// A user may always have the image of one job. More must leave as much free as they take, and room for
// others' jobs.
Status ImageStore::check_share(Bytes size) const {
  const Bytes replaced = size_of_tree(directory_);
  const Bytes others = size_of_tree(users_directory_) - replaced;
  const Bytes left = free_space(directory_).value_or(Bytes{INT64_MAX / 2}) + replaced - size;
  if (others + size > order_.images_limit) {
    return Failure(Error{
        fmt::format("its owner's images would take {}, and may take {} (total_images in [[limits]]); remove "
                    "some with `bridle checkpoints rm`",
                    format_size(others + size), format_size(order_.images_limit)),
        EDQUOT});
  }
  if (others < kSpareRoom || left >= std::max(others + size, order_.room_for_others)) {
    return {};
  }
  return Failure(Error{
      fmt::format("its owner's images would take {} in {}, and leave only {} for everyone else; remove some "
                  "with `bridle checkpoints rm`",
                  format_size(others + size), printable(parent_of(users_directory_)), format_size(left)),
      EDQUOT});
}

Failure ImageStore::refuse(int64_t generation, std::string_view why) const {
  return fail(
      "the image {}/{} is refused: {}; put it back as it was, or remove it with `bridle checkpoints rm`",
      printable(directory_), generation, why);
}

void ImageStore::discard_draft() const {
  const AsOwner acting = keeper();
  std::error_code ignored;
  fs::remove_all(shared_draft(), ignored);
}

Status ImageStore::take_pages(const std::string& images, size_t processes, DivertedPages& pages) const {
  TRY([&] {
    const AsOwner acting = keeper();
    return make_directory(shared_draft());
  }());
  return pages.divert(images, shared_draft(), processes, order_.owner);
}

Status ImageStore::copy_out(const std::string& images, std::vector<ImageFile>& files,
                            TransferStage stage) const {
  const Bytes total = Manifest{.files = files}.size();
  Bytes done;
  for (ImageFile& file : files) {
    if (file.digest) {
      done.count += file.size;
      continue;
    }
    const Fd from = TRY(open_file(fmt::format("{}/{}", images, file.name), O_RDONLY));
    const AsOwner acting = keeper();
    const fs::path path = fs::path(shared_draft()) / file.name;
    TRY(make_directory(shared_draft()).and_then([&] { return make_directory(path.parent_path()); }));
    const Fd to = TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
    file.digest = TRY(copy_bytes(from.get(), to.get(), file.size, [&](int64_t count) {
      sync_file_range(to.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
      operation_.show_progress(stage, done = done + Bytes{count}, total);
    }));
  }
  return {};
}

Result<std::vector<ImageFile>> ImageStore::stage_layer(const std::string& images, int64_t layer) const {
  std::vector<ImageFile> files = list_files(images);
  std::erase_if(files,
                [&](const ImageFile& file) { return !file.name.starts_with(layer_name(layer) + "/"); });
  // For a job that goes on, the rest can wait until it has been let go.
  if (!order_.vacate) {
    return files;
  }
  TRY(is_shared() ? copy_out(images, files, TransferStage::kSaving) : Status());
  const AsOwner acting = keeper();
  for (const ImageFile& file : files) {
    TRY(sync_path(path_in(is_shared() ? shared_draft() : images, file.name)));
  }
  return files;
}

// A dump reads its parents' page maps, and only opens their pages. A job is stopped only for pages that are
// known to be whole.
Status ImageStore::inherit_file(const std::string& from, const ImageFile& file,
                                const std::string& images) const {
  int64_t size = 0;
  const Fd old = TRY([&]() -> Result<Fd> {
    const AsOwner acting = keeper();
    const std::string to = path_in(is_shared() ? shared_draft() : images, file.name);
    TRY(make_directory(parent_of(parent_of(to))).and_then([&] { return make_directory(parent_of(to)); }));
    return link(from.c_str(), to.c_str()) == 0 ? open_regular(to, size)
                                               : fail_errno("cannot link to {}", from);
  }());
  if (size != file.size || !is_shared()) {
    return size == file.size ? Status() : fail("{} has been altered", from);
  }
  const Fd copy = TRY(open_file(path_in(images, file.name), O_WRONLY | O_CREAT | O_EXCL, 0600));
  const bool is_pages = is_pages_file(file.name);
  const bool is_intact =
      (is_pages && !order_.vacate) ||
      TRY(copy_bytes(old.get(), is_pages ? -1 : copy.get(), size, [](int64_t /*count*/) {})) == file.digest;
  return is_intact ? Status() : fail("{} has been altered", from);
}

Result<std::vector<ImageFile>> ImageStore::inherit_layers(const Manifest& previous,
                                                          const std::string& images) const {
  const int64_t layers = layers_in(previous.files);
  std::vector<ImageFile> files;
  Status linked = make_layers(images, layers + 1);
  for (const ImageFile& old : previous.files) {
    if (const auto name = linked ? inherited_name(old.name, layers) : std::nullopt) {
      files.emplace_back(old).name = *name;
      linked = inherit_file(fmt::format("{}/{}/{}", directory_, previous.generation, old.name), files.back(),
                            images);
    }
  }
  if (!linked) {
    discard_draft();
    TRY(operation_.fresh_images());
  }
  return linked.map([&] { return files; });
}

// Those of a virtual node that were never committed are in the way.
Result<int64_t> ImageStore::next_generation() const {
  const auto present = TRY(generations());
  if (!order_.virtual_node) {
    return std::max(order_.generation, present.empty() ? 0 : present.back()) + 1;
  }
  for (const int64_t generation : present) {
    if (generation > order_.generation) {
      remove_generation(generation);
    }
  }
  return order_.generation + 1;
}

Status ImageStore::publish(const std::string& images, std::optional<DivertedPages>& pages,
                           Manifest& manifest) const {
  TRY(make());
  manifest.series = series_;
  manifest.generation = TRY(next_generation());
  for (ImageFile& file : list_files(images)) {
    // CRIU has made them under the owner's name.
    std::ignore = lchown(path_in(images, file.name).c_str(), 0, 0);
    if (file.name.find('/') == std::string::npos) {
      manifest.files.push_back(std::move(file));
    }
  }
  const std::string draft = is_shared() ? shared_draft() : images;
  const auto complete = [&]() -> Status {
    const std::string bytes = is_shared() ? sealed(TRY(operation_.key), encode(manifest)) : encode(manifest);
    const AsOwner acting = keeper();
    TRY(make_directory(draft));
    TRY(write_all(TRY(open_file(draft + "/manifest", O_WRONLY | O_CREAT | O_EXCL, 0600)).get(), bytes));
    operation_.show_progress(TransferStage::kSyncing, manifest.size(), manifest.size());
    for (const ImageFile& file : manifest.files) {
      TRY(sync_path(fmt::format("{}/{}", draft, file.name)));
    }
    TRY(sync_layers(draft, layers_in(manifest.files)));
    TRY(sync_path(draft + "/manifest").and_then([&] { return sync_path(draft); }));
    if (rename(draft.c_str(), fmt::format("{}/{}", directory_, manifest.generation).c_str()) != 0) {
      return fail_errno("cannot name it");
    }
    return sync_path(directory_);
  };
  const Status published =
      (pages ? pages->finish(manifest.files) : Status())
          .and_then([&] {
            return is_shared() ? copy_out(images, manifest.files, TransferStage::kCopying) : Status();
          })
          .and_then(complete);
  if (!published) {
    return Failure(Error{fmt::format("its image cannot be written in {}: {}", printable(directory_),
                                     published.error().message),
                         published.error().code});
  }
  return {};
}

Result<Manifest> ImageStore::read_manifest(int64_t generation) const {
  const AsOwner acting = keeper();
  const std::string bytes = TRY(read_bounded(fmt::format("{}/{}/manifest", directory_, generation)));
  const auto text = is_shared() ? unsealed(TRY(operation_.key), bytes) : bytes;
  if (!text) {
    return fail(
        "its manifest has been altered, or was made with another key than this node's (key_file in "
        "[checkpoint])");
  }
  Manifest manifest = TRY(decode<Manifest>(*text));
  if (manifest.version > kManifestVersion) {
    return fail("its manifest has version {}, and this Bridle reads only up to {}", manifest.version,
                kManifestVersion);
  }
  if (manifest.owner.uid != order_.owner.uid || manifest.series != series_ ||
      manifest.generation != generation) {
    return fail("it was made for another job, user or generation");
  }
  return manifest;
}

Result<std::string> ImageStore::make_room_in_work_directory(const Manifest& manifest) const {
  std::string images = TRY(operation_.fresh_images());
  TRY(make_layers(images, layers_in(manifest.files)));
  link_top_layer(images, layers_in(manifest.files));
  return images;
}

Status ImageStore::link_in(const std::string& directory, const Image& image) const {
  for (const ImageFile& file : image.manifest.files) {
    const ImageFile found = describe_file(directory, file.name);
    if (found.size != file.size || found.modified_nsec != file.modified_nsec) {
      return refuse(image.manifest.generation, file.name + " has been altered or cut short");
    }
    if (link(path_in(directory, file.name).c_str(), path_in(image.directory, file.name).c_str()) != 0) {
      return fail_errno("cannot link to {}/{}", directory, file.name);
    }
  }
  return {};
}

Status ImageStore::copy_in(const std::string& directory, Image& image) const {
  const Manifest& manifest = image.manifest;
  Bytes done;
  for (const ImageFile& file : manifest.files) {
    int64_t size = 0;
    auto from = [&] {
      const AsOwner acting = keeper();
      return open_regular(path_in(directory, file.name), size);
    }();
    if (!from || size != file.size) {
      return refuse(manifest.generation,
                    from ? file.name + " has been cut short or added to" : from.error().message);
    }
    const Fd to = TRY(open_file(path_in(image.directory, file.name), O_WRONLY | O_CREAT | O_EXCL, 0600));
    if (is_pages_file(file.name) && image.pages.size() < kMostSharedPages) {
      image.pages[file.name] = std::move(*from);
      continue;
    }
    TRY(check_free(order_.root, {size}));
    const auto digest = copy_bytes(from->get(), to.get(), size, [&](int64_t count) {
      operation_.show_progress(TransferStage::kVerifying, done = done + Bytes{count}, manifest.size());
    });
    if (!digest) {
      return fail("cannot copy {}/{}: {}", printable(directory), file.name, digest.error().message);
    }
    if (*digest != file.digest) {
      return refuse(manifest.generation, file.name + " has been altered");
    }
  }
  return {};
}

Result<ImageStore::Image> ImageStore::fetch(int64_t generation) const {
  const std::string directory = fmt::format("{}/{}", directory_, generation);
  auto manifest = read_manifest(generation);
  if (!manifest) {
    return refuse(generation, manifest.error().message);
  }
  Image image{.directory = TRY(make_room_in_work_directory(*manifest))};
  image.manifest = std::move(*manifest);
  TRY(is_shared() ? copy_in(directory, image) : link_in(directory, image));
  return image;
}

void ImageStore::remove_generation(int64_t generation) const {
  const AsOwner acting = keeper();
  std::error_code ignored;
  fs::remove_all(fmt::format("{}/{}", directory_, generation), ignored);
}

void ImageStore::prune(const Manifest& newest) const {
  auto present = generations().value_or(std::vector<int64_t>());
  std::erase_if(present, [&](int64_t generation) { return generation > newest.generation; });
  for (int64_t index = 0; index < std::ssize(present) - order_.keep; ++index) {
    remove_generation(present[index]);
  }
  remove_segments(newest.first_segment);
}

Fd ImageStore::await_turn() const {
  const AsOwner acting = keeper();
  Fd turn = open_file(directory_ + "/turn", O_RDWR | O_CREAT | O_NONBLOCK | O_NOFOLLOW, 0600).value_or(Fd());
  flock(turn.get(), LOCK_EX);
  return turn;
}

Status ImageStore::remove(int64_t newest) const {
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
  const std::string doomed = fmt::format("{}/removed-{}", users_directory_, series_);
  std::error_code error;
  fs::remove_all(doomed, error);
  if (rename(directory_.c_str(), doomed.c_str()) != 0 && errno != ENOENT) {
    return fail_errno("cannot remove {}", printable(directory_));
  }
  fs::remove_all(doomed, error);
  return {};
}

}  // namespace bridle::checkpoint
