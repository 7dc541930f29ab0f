// Decides what a restore does with each of the job's files. It changes nothing, and reads with the caller's
// present rights.
#pragma once

#include "checkpoint/files/directories.h"
#include "checkpoint/files/journal.h"

namespace bridle::checkpoint {

struct RollbackPlan {
  struct Obstacle {
    std::string path;
    std::string why;
  };

  std::vector<const HeldFile*> grown;                // to be cut back
  std::vector<const HeldFile*> changed;              // or deleted: to be put back from their copies
  std::set<std::string> made;                        // since the image: to be set aside
  std::set<std::string> made_directories;            // to be removed, if that leaves them empty
  std::set<std::string> lost_directories;            // to be made again
  std::map<std::string, DirectoryEntry> lost_links;  // and FIFOs: likewise
  std::vector<std::string> unexplained;  // they have come or gone, and whether by the job could not be seen
  std::vector<std::string> left_alone;   // others have changed them, and the job has not
  std::vector<Obstacle> obstacles;
};

// `journal` is from the image on, and `copies` the image's file of them.
RollbackPlan plan_rollback(const Order& order, const Manifest& manifest, const Journal& journal, int copies);

}  // namespace bridle::checkpoint
