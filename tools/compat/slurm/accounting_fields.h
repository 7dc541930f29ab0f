#pragma once

#include <span>

#include "common/model/job_brief.h"
#include "tools/compat/slurm/report_table.h"

namespace bridle::compat::slurm {

// A line of sacct's: a job, its script, or one of its steps.
struct AccountingRow {
  JobBrief job;                     // for a step, with the step's name, nodes, times and end
  std::optional<std::string> step;  // "batch" or a number
  Usage usage;
  std::optional<uid_t> cancelled_by;
  int64_t restarts = 0;
  std::optional<Bytes> size_unit;  // absent: the one that suits each
  bool has_arrays_number = false;  // as its raw id
};

std::span<const ReportField<AccountingRow>> accounting_fields();

}  // namespace bridle::compat::slurm
