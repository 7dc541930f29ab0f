// On NFS a file that is deleted while it is open gets a hidden name, and goes when it is closed. CRIU would
// keep it by a second link, which serves one restore and does not hold its contents still. So the image has a
// copy, as of any file that the job writes, and a restore makes the file anew and deletes it again.
#pragma once

#include <map>

#include "checkpoint/survey/survey.h"

namespace bridle::checkpoint {

bool is_deleted_on_nfs(const Holding& holding);

// After a dump. Takes CRIU's links out of the image, and out of the owner's directories.
Status remove_second_links(const std::string& images, const std::vector<Member>& members,
                           const Credentials& owner);

// While this lives, the image's deleted files are there under new names. So are those of Bridle's programs
// that an upgrade has replaced, in the scratch directory. The owner makes them.
class RemadeFiles {
 public:
  explicit RemadeFiles(const Manifest& manifest) : manifest_(manifest) {}
  RemadeFiles(const RemadeFiles&) = delete;
  RemadeFiles& operator=(const RemadeFiles&) = delete;
  ~RemadeFiles() { remove(); }

  // Returns the new names, by the old.
  Result<std::map<std::string, std::string>> make(const std::string& images,
                                                  const std::optional<std::string>& scratch);
  void remove();

 private:
  const Manifest& manifest_;
  std::map<std::string, std::string> names_;
};

}  // namespace bridle::checkpoint
