// The first step of a rollback: what the job has renamed gets its old name again. The rest of the rollback
// can be planned only after that, so this is undone if that is refused. It acts with the caller's present
// rights.
#pragma once

#include "checkpoint/files/directories.h"
#include "checkpoint/files/journal.h"

namespace bridle::checkpoint {

struct Rename {
  std::string old_name;
  std::string new_name;
};

std::vector<Rename> undo_renames(const Order& order, const Manifest& manifest, const Journal& journal);
void redo_renames(const std::vector<Rename>& renames);

// The job's directories as they are now.
Directories list_again(const Order& order, const Manifest& manifest, const Journal& journal);

}  // namespace bridle::checkpoint
