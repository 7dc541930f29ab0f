#include "tests/support/history.h"

#include "common/sqlite/job_store.h"
#include "tests/support/checked.h"

namespace bridle::test {

void multiply_first_record(const std::string& path, const std::string& id_prefix, int copies) {
  JobStore store = checked(JobStore::open(path, id_prefix, ""));
  JobRecord record = checked(store.record_with_events({id_prefix + "1"})).value();
  checked(store.batch([&]() -> Status {
    for (int copy = 0; copy < copies; ++copy) {
      TRY(store.add(record, "", std::nullopt, [] { return std::string(); }));
      TRY(store.retire(record.id));
    }
    return {};
  }));
}

}  // namespace bridle::test
