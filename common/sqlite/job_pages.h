#pragma once

#include <functional>

#include "common/proto/messages.h"

namespace bridle {

// A page is filled and sent on a daemon's loop, where deadlines wait for it.
constexpr int64_t kRecordsInAPage = 250;

// The jobs that a page of a list is to have, oldest first.
struct PageOfIds {
  std::vector<JobId> ids;
  bool has_more = false;
};

// Of all the jobs in a store, live or not. Slow, since it may pass over many; it has a connection of its own,
// so a worker may call it.
Result<PageOfIds> find_page_of_ids(const std::string& store_path, std::string_view id_prefix,
                                   const ListRequest& request);

// Takes as many as one message should hold, and passes over a job for which `record_of` gives nothing.
Result<JobList> fill_page(const PageOfIds& wanted,
                          const std::function<Result<std::optional<JobRecord>>(const JobId&)>& record_of);

}  // namespace bridle
