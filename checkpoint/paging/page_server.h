// Takes the place of `criu lazy-pages`, which knows neither digests nor layers of ours.
#pragma once

#include "checkpoint/paging/address_space.h"
#include "checkpoint/paging/deferral.h"

namespace bridle::checkpoint {

// As with an AddressSpace, after an error the job must be killed before this is destroyed.
class PageServer {
 public:
  // Where a lazy restore with that work directory will look for it.
  static Result<Fd> listen_in(const std::string& work_directory);

  explicit PageServer(Deferral deferral) : deferral_(std::move(deferral)) {}

  // Takes each process from CRIU, and serves its faults, until CRIU has finished or `called_off` is readable.
  Status attend_restore(int listener, int called_off);
  // Serves faults, and between them loads the rest. No process depends on this afterwards.
  Status load_all();
  // The pages have come in one by one. The kernel would take hours to join them.
  void restore_huge_pages() const;

 private:
  // Returns whether CRIU has finished.
  Result<bool> receive_process(int criu);
  // Returns whether `other` is readable.
  Result<bool> serve_faults(int timeout_msec, int other = -1, int called_off = -1);
  Result<bool> load_ahead();

  Deferral deferral_;
  std::map<pid_t, Fd> pidfds_;
  std::vector<AddressSpace> spaces_;
  std::vector<AddressSpace> forks_;  // which will probably exec, and then need nothing
};

}  // namespace bridle::checkpoint
