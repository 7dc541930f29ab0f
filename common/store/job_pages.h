// Long lists of jobs, a page at a time. A worker reads the records of those that have ended, and the daemon's
// loop adds the live ones.
#pragma once

#include <functional>

#include "common/proto/messages.h"
#include "common/store/database.h"

namespace bridle {

// Each is looked up and encoded on a daemon's loop, where deadlines wait for it.
constexpr int64_t kLiveJobsInAPage = 250;

// Oldest first.
struct JobPage {
  struct Entry {
    JobId id;
    std::string encoded;  // its record, as the caller may see it. Empty for a live job
  };

  std::vector<Entry> entries;
  bool has_more = false;

  [[nodiscard]] std::vector<JobId> live_ids() const;
};

// Of all the jobs in a store, live or not. With `viewer`, other users' records are redacted.
Result<JobPage> read_page(const Reader& reader, std::string_view id_prefix, const ListRequest& request,
                          std::optional<uid_t> viewer);

// Takes as many as one message should hold. `live` are the records of its live jobs, in order, but for any
// that have gone.
JobList fill_page(JobPage page, std::vector<JobRecord> live);

}  // namespace bridle
