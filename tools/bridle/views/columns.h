// `ls --columns`: any fields of the record, by their names in its JSON.
#pragma once

#include <string>
#include <vector>

#include "common/model/job_record.h"
#include "common/util/result.h"

namespace bridle::cli {

// A field within another is named with a dot: "limits.memory_bytes".
Status check_columns(const std::vector<std::string>& columns);

std::vector<std::string> column_cells(const JobRecord& record, const std::vector<std::string>& columns);
// One object, with no final newline.
std::string columns_json(const JobRecord& record, const std::vector<std::string>& columns);

}  // namespace bridle::cli
