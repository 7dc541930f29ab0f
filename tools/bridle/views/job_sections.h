// The tables about a job that `show` and `report` both have.
#pragma once

#include "common/model/job_record.h"

namespace bridle::cli {

struct Section {
  std::string title;
  std::string alignment;  // as for a Table
  std::vector<std::vector<std::string>> rows;
};

// Of its tasks, nodes, attempts and steps, where it has several. The first row of each has the headings.
std::vector<Section> job_sections(const JobRecord& record);

}  // namespace bridle::cli
