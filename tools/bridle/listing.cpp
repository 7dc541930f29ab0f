#include "tools/bridle/listing.h"

#include "tools/client/output.h"

namespace bridle::cli {
namespace {

// A place in one daemon's list.
struct ListCursor {
  Client& client;
  ListRequest request;
  JobList page;
  size_t taken = 0;

  Status fetch_page() {
    page = TRY(query<JobList>(client, request));
    request.after = page.next_after;
    taken = 0;
    return {};
  }

  // Null at the end.
  Result<JobRecord*> next() {
    while (taken == page.records.size() && page.next_after) {
      TRY(fetch_page());
    }
    return taken < page.records.size() ? &page.records[taken] : nullptr;
  }
};

}  // namespace

Status visit_tasks(Client& client, const JobRecord& array, bool all,
                   const std::function<Status(JobRecord&&)>& visit) {
  ListCursor cursor{client, {.all = all, .cluster = true, .array = array_of(array.id)}};
  TRY(cursor.fetch_page());
  while (JobRecord* task = TRY(cursor.next())) {
    ++cursor.taken;
    if (array.array->tasks.contains(index_of(task->id).value_or(-1))) {
      TRY(visit(std::move(*task)));
    }
  }
  return {};
}

Status visit_jobs(Client& client, const ListRequest& request,
                  const std::function<Status(JobRecord&&)>& visit) {
  ListCursor own{client, request};
  ListCursor clusters{client, request};
  clusters.request.cluster = true;
  TRY(own.fetch_page());
  if (const Status fetched = clusters.fetch_page(); !fetched) {
    say("only this node's jobs are listed: " + fetched.error().message);
  }
  own.request.without_parts = !clusters.page.records.empty();
  while (true) {
    JobRecord* of_node = TRY(own.next());
    JobRecord* of_cluster = TRY(clusters.next());
    if (of_node == nullptr && of_cluster == nullptr) {
      return {};
    }
    const bool is_own =
        of_cluster == nullptr || (of_node != nullptr && of_node->submitted_at <= of_cluster->submitted_at);
    ++(is_own ? own : clusters).taken;
    if (!is_own || !of_node->part_of || !own.request.without_parts) {
      TRY(visit(std::move(is_own ? *of_node : *of_cluster)));
    }
  }
}

}  // namespace bridle::cli
