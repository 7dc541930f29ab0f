#include "checkpoint/files/deleted_on_nfs.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <cstdlib>

#include "checkpoint/criu/image_edits.h"
#include "checkpoint/files/held_files.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::checkpoint {

bool is_deleted_on_nfs(const Holding& holding) {
  struct statfs system {};
  return holding.has_path() && name_in(holding.target).starts_with(".nfs") &&
         statfs(holding.link.c_str(), &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
}

Status remove_second_links(const std::string& images, const std::vector<Member>& members,
                           const Credentials& owner) {
  std::set<int64_t> numbers = TRY(drop_link_remaps(images));
  for (const Member& member : members) {
    for (const Holding& holding : member.holdings) {
      if (numbers.empty() || !is_deleted_on_nfs(holding)) {
        continue;
      }
      const AsOwner acting(owner);
      std::erase_if(numbers, [&](int64_t number) {
        const std::string link = path_in(parent_of(holding.target), fmt::format("link_remap.{}", number));
        return state_of(link).value_or(FileState()).inode == static_cast<int64_t>(holding.status.st_ino) &&
               unlink(link.c_str()) == 0;
      });
    }
  }
  return numbers.empty() ? Status() : Failure(Error{"one of its files lost its name meanwhile", EAGAIN});
}

Result<std::map<std::string, std::string>> RemadeFiles::make(const std::string& images,
                                                             const std::optional<std::string>& scratch) {
  const Fd copies = open_file(images + std::string(kCopiesFile), O_RDONLY).value_or(Fd());
  const AsOwner acting(manifest_.owner);
  for (const HeldFile& file : manifest_.held) {
    const bool is_replaced =
        file.is_bridles &&
        (state_of(file.path).value_or(FileState()).size != file.size || digest_of(file) != file.digest);
    if (!file.is_deleted && !is_replaced) {
      continue;
    }
    std::string name =
        path_in(is_replaced ? scratch.value_or("") : parent_of(file.path), ".bridle-deleted-XXXXXX");
    const Fd made(mkostemp(name.data(), O_CLOEXEC));
    if (!made) {
      return fail_errno("cannot make a file in {}, where the job held one that it had deleted",
                        printable(parent_of(name)));
    }
    names_[file.path] = name;
    TRY(copy_range(copies.get(), file.copy_at.value_or(0), made.get(), 0, file.size));
    fchmod(made.get(), file.mode & ACCESSPERMS);
  }
  return names_;
}

void RemadeFiles::remove() {
  const AsOwner acting(manifest_.owner);
  for (const auto& [old_name, name] : std::exchange(names_, {})) {
    unlink(name.c_str());
  }
}

}  // namespace bridle::checkpoint
