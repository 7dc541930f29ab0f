#pragma once

#include "checkpoint/images/operation.h"
#include "checkpoint/images/shared_pages.h"
#include "checkpoint/isolation/owner.h"

namespace bridle::checkpoint {

// The images of one job, a numbered directory for each generation.
//
// Whoever can alter an image that root restores becomes root. So a image store is either in the agent's own
// directory, where only root can reach it, or else it is written and read as the owner, and trusted only as
// far as the site's key vouches for what has been copied from it.
class ImageStore {
 public:
  struct Image {
    Manifest manifest;
    std::string directory;  // where only root can reach it
    SharedPages pages;      // left in a shared directory, and not yet compared with their digests
  };

  // Each virtual node has one of its own. With `peer`, it is that node's.
  explicit ImageStore(const Operation& operation, std::optional<size_t> peer = std::nullopt);

  // Makes it if need be, and keeps other nodes from using it for as long as the result is open anywhere.
  [[nodiscard]] Result<Fd> request() const;
  // Waits until no other node has it, for as long as the result is open. Not all file systems have locks.
  [[nodiscard]] Fd await_turn() const;
  [[nodiscard]] bool exists() const;
  // Oldest first.
  [[nodiscard]] Result<std::vector<int64_t>> generations() const;
  // Whether an image of that size could be made on the work directory, and then be put here within its
  // owner's share.
  [[nodiscard]] Status check_room(Bytes size) const;

  // These two return the files that they have added to the draft of the next generation; see layers.h.
  [[nodiscard]] Result<std::vector<ImageFile>> inherit_layers(const Manifest& previous,
                                                              const std::string& images) const;
  [[nodiscard]] Result<std::vector<ImageFile>> stage_layer(const std::string& images, int64_t layer) const;
  // For a shared directory: has CRIU's pages go straight there.
  Status take_pages(const std::string& images, size_t processes, DivertedPages& pages) const;
  // Makes those, the files in `images` and the layers that the manifest lists the next generation, which is
  // on disk when this returns.
  Status publish(const std::string& images, std::optional<DivertedPages>& pages, Manifest& manifest) const;
  void discard_draft() const;
  [[nodiscard]] Failure refuse(int64_t generation, std::string_view why) const;
  // A copy on the work directory.
  [[nodiscard]] Result<Image> fetch(int64_t generation) const;
  [[nodiscard]] Result<Manifest> read_manifest(int64_t generation) const;

  // Of the journal, in order. In a shared directory the owner can alter them, and they guide only what is
  // done as the owner.
  [[nodiscard]] std::vector<int64_t> segments() const;
  [[nodiscard]] Result<std::string> read_segment(int64_t number) const;
  [[nodiscard]] Result<Fd> append_to_segment(int64_t number) const;
  void remove_segments(int64_t before) const;

  // Removes what came before that image, but for as many generations as the site keeps.
  void prune(const Manifest& newest) const;
  // Removes the image store, unless it has a generation after `newest`. With 0, whatever it has.
  [[nodiscard]] Status remove(int64_t newest) const;

 private:
  [[nodiscard]] bool is_shared() const { return order_.directory.has_value(); }
  [[nodiscard]] AsOwner keeper() const { return AsOwner(is_shared() ? order_.owner : Credentials()); }
  [[nodiscard]] Status make() const;
  [[nodiscard]] std::string shared_draft() const { return directory_ + "/unfinished"; }
  Status copy_out(const std::string& images, std::vector<ImageFile>& files, TransferStage stage) const;
  Status inherit_file(const std::string& from, const ImageFile& file, const std::string& images) const;
  [[nodiscard]] Result<int64_t> next_generation() const;
  void remove_generation(int64_t generation) const;
  [[nodiscard]] Status check_share(Bytes size) const;
  [[nodiscard]] Result<std::vector<int64_t>> numbers_after(std::string_view prefix) const;
  [[nodiscard]] std::string segment_path(int64_t number) const;
  [[nodiscard]] Result<std::string> make_room_in_work_directory(const Manifest& manifest) const;
  Status link_in(const std::string& directory, const Image& image) const;
  Status copy_in(const std::string& directory, Image& image) const;

  const Operation& operation_;
  const Order& order_;
  std::string series_;
  std::string users_directory_;
  std::string directory_;
};

}  // namespace bridle::checkpoint
