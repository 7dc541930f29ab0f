#include "tools/bridle/listing.h"

#include "tools/client/output.h"

namespace bridle::cli {
namespace {

// A place in one daemon's list. It has a connection of its own, on which the daemon works at the next page
// while this one is read.
struct ListCursor {
  ListRequest request;
  Client client = Client();
  JobList page;
  size_t taken = 0;
  std::optional<JobRecord> current;

  [[nodiscard]] size_t size() const { return page.records.size() + page.encoded.size(); }

  Status fetch_page() {
    page = TRY(query<JobList>(client, request));
    request.after = page.next_after;
    taken = 0;
    return page.next_after ? client.post(request) : Status();
  }

  // Null at the end. It gives the same one until `current` is reset.
  Result<JobRecord*> next() {
    while (!current && taken == size() && page.next_after) {
      TRY(fetch_page());
    }
    if (!current && taken < size()) {
      const size_t index = taken++;
      current = index < page.records.size()
                    ? std::move(page.records[index])
                    : TRY(decode<JobRecord>(page.encoded[index - page.records.size()]));
    }
    return current ? &*current : nullptr;
  }
};

}  // namespace

Status visit_tasks(const JobRecord& array, bool all, const std::function<Status(JobRecord&&)>& visit) {
  ListCursor cursor{{.all = all, .cluster = true, .array = array_of(array.id)}};
  TRY(cursor.fetch_page());
  while (JobRecord* task = TRY(cursor.next())) {
    if (array.array->tasks.contains(index_of(task->id).value_or(-1))) {
      TRY(visit(std::move(*task)));
    }
    cursor.current.reset();
  }
  return {};
}

Status visit_jobs(const ListRequest& request, const std::function<Status(JobRecord&&)>& visit) {
  ListCursor own{request};
  ListCursor clusters{request};
  clusters.request.cluster = true;
  TRY(own.fetch_page());
  const Status fetched = clusters.fetch_page();
  if (!fetched) {
    say("only this node's jobs are listed: " + fetched.error().message);
  }
  // A node that has left its cluster has nothing else to show for the past.
  own.request.without_parts = clusters.size() > 0 || (fetched && !request.all);
  while (true) {
    JobRecord* of_node = TRY(own.next());
    JobRecord* of_cluster = TRY(clusters.next());
    if (of_node == nullptr && of_cluster == nullptr) {
      return {};
    }
    const bool is_own =
        of_cluster == nullptr || (of_node != nullptr && of_node->submitted_at <= of_cluster->submitted_at);
    if (!is_own || !of_node->part_of || !own.request.without_parts) {
      TRY(visit(std::move(is_own ? *of_node : *of_cluster)));
    }
    (is_own ? own : clusters).current.reset();
  }
}

}  // namespace bridle::cli
