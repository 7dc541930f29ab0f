// The table of `ls`. It keeps a job's cells and not its record, and leaves out the columns that no job needs.
#pragma once

#include <set>

#include "common/model/job_record.h"
#include "tools/bridle/views/table.h"

namespace bridle::cli {

class JobsTable {
 public:
  explicit JobsTable(bool with_outcome);

  void add(const JobRecord& record);
  [[nodiscard]] std::string text(std::optional<size_t> line_width) &&;

 private:
  Table table_{"lllllllllrrrrl"};
  bool with_outcome_;
  std::set<std::string_view> unneeded_{"QUEUE", "NODES", "PARTY", "TASKS", "STARTS IN"};
};

}  // namespace bridle::cli
