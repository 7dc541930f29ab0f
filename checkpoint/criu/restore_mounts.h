#pragma once

#include "checkpoint/formats/formats.h"
#include "common/util/handles.h"

// A restored job's mounts are not those of its image, but a fresh copy of this node's, which CRIU works in
// too. So an image does not depend on what was mounted when it was made. And CRIU, which opens, makes and
// chowns the job's files by name as root, can be kept from following any link that the owner slips in
// meanwhile.
namespace bridle::checkpoint {

// Its steps are in the order of CRIU's stages.
class RestoreMounts {
 public:
  // Moves the calling process into the new namespace, until this is destroyed.
  static Result<RestoreMounts> enter();
  RestoreMounts(RestoreMounts&&) = default;
  RestoreMounts& operator=(RestoreMounts&&) = delete;
  ~RestoreMounts();

  // For a job that has pseudo-terminals, as mpirun makes them. They must get their old numbers, which others
  // may have on the host.
  static Status give_own_terminals();
  // The job's init exists, and no file of the job has been touched.
  Status guard(pid_t init);
  // All are open. Links work again, and /proc shows the host's processes, which CRIU still needs.
  [[nodiscard]] Status unguard() const;
  // The job is about to run.
  static Status hand_over();
  // So that the job's new processes go on from that number, and not from 2 as in every other job.
  static Status set_last_pid(pid_t init, pid_t last);

 private:
  RestoreMounts() = default;

  Fd callers_;
  Fd hosts_proc_;
  std::vector<std::string> always_guarded_;
};

}  // namespace bridle::checkpoint
