#pragma once

#include "checkpoint/errand.h"
#include "checkpoint/owner.h"

namespace bridle::checkpoint {

// The images of one job, a numbered directory for each generation.
//
// Whoever can alter an image that root restores becomes root. So a shelf is either in the agent's own
// directory, where only root can reach it, or else it is written and read as the owner, and trusted only as
// far as the site's key vouches for what has been copied from it.
class Shelf {
 public:
  struct Image {
    Manifest manifest;
    std::string directory;  // where only root can reach it
  };

  explicit Shelf(const Errand& errand);

  // Makes it if need be, and keeps other nodes from using it until the job stops.
  [[nodiscard]] Status claim() const;
  // Oldest first.
  [[nodiscard]] Result<std::vector<int64_t>> generations() const;
  // Whether an image of that size could be made on the desk, and then be put here.
  [[nodiscard]] Status check_room(Bytes size) const;

  // Makes the files in `images` the next generation, which is on disk when this returns.
  Status publish(const std::string& images, Manifest& manifest) const;
  [[nodiscard]] Result<Image> fetch(int64_t generation) const;

  // Removes all but the newest that the site keeps.
  void prune() const;
  // Removes the shelf, unless it has a generation after `newest`. With 0, whatever it has.
  [[nodiscard]] Status remove(int64_t newest) const;

 private:
  [[nodiscard]] bool is_shared() const { return order_.directory.has_value(); }
  [[nodiscard]] AsOwner keeper() const { return AsOwner(is_shared() ? order_.owner : Credentials()); }
  [[nodiscard]] Status make() const;
  Status copy_out(const std::string& images, const std::string& draft, Manifest& manifest) const;
  [[nodiscard]] Result<Manifest> read_manifest(const std::string& directory, int64_t generation) const;
  [[nodiscard]] Result<std::string> copy_in(const std::string& directory, const Manifest& manifest) const;

  const Errand& errand_;
  const Order& order_;
  std::string users_directory_;
  std::string directory_;
};

// Where a dump finds its pre-dump, within its own directory.
constexpr std::string_view kPreDumpDirectory = "pre";

}  // namespace bridle::checkpoint
