// The virtual nodes of a job share files: ranks write one together, or one reads what another wrote. Each
// node rolls back its own, in turn. It must know the others' writes from a stranger's, and leave to them what
// only they can put back.
#pragma once

#include "checkpoint/files/journal.h"
#include "checkpoint/files/rollback_plan.h"

namespace bridle::checkpoint {

class PeerFiles {
 public:
  // For a job on one node there are none.
  static Result<PeerFiles> read(const Operation& operation, const Manifest& manifest);

  // Adds what they have done to the files that this node knows of.
  void add_writes(Journal& journal) const;
  void drop_their_obstacles(RollbackPlan& plan) const;

 private:
  std::map<std::string, const HeldFile*> own_;
  std::vector<Journal> journals_;
  std::set<std::string> copied_;
  std::set<std::string> written_;
};

}  // namespace bridle::checkpoint
