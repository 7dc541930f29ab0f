#include "tests/support/history.h"

#include "common/store/job_store.h"
#include "common/store/sqlite.h"
#include "tests/support/checked.h"

namespace bridle::test {

void multiply_first_record(const std::string& path, const std::string& id_prefix, int copies,
                           const std::function<void(JobRecord&)>& vary) {
  // As many as it has had, so that none is made.
  const auto format = checked(checked(Sqlite::open_read_only(path))->integer("PRAGMA user_version"));
  JobStore store(checked(Sqlite::open(path, std::vector<const char*>(format.value(), ""))), id_prefix);
  JobRecord record = checked(store.record_with_events({id_prefix + "1"})).value();
  checked(store.batch([&]() -> Status {
    for (int copy = 0; copy < copies; ++copy) {
      if (vary) {
        vary(record);
      }
      TRY(store.add(record, "", std::nullopt, [] { return std::string(); }));
      TRY(store.retire(record.id));
    }
    return {};
  }));
}

}  // namespace bridle::test
