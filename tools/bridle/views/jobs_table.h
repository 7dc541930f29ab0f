#pragma once

#include "common/model/job_record.h"
#include "tools/bridle/views/table.h"

namespace bridle::cli {

// The table of `ls`. It keeps a job's cells and not its record, and leaves out the columns that no job needs.
class JobsTable {
 public:
  explicit JobsTable(bool with_outcome);

  void add(const JobRecord& record);
  [[nodiscard]] std::string text(std::optional<size_t> line_width) &&;

 private:
  Table table_{"llllllrrrrl"};
  bool with_outcome_;
  bool with_party_ = false;
  bool with_start_ = false;
};

}  // namespace bridle::cli
