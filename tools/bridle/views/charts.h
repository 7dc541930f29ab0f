#pragma once

#include "common/model/job_record.h"

// Pictures in plain ASCII, which any terminal, pager or mail shows.
namespace bridle::cli {

// A value that holds from the end of the one before.
struct Stretch {
  Time end;
  double value = 0;
};

// Either is empty if it is unknown.
struct HistorySeries {
  Time start;
  std::vector<Stretch> cpus;
  std::vector<Stretch> memory;
};
HistorySeries history_series(const JobRecord& record);

// "[###   ]". Past the whole, its last mark is "+".
std::string bar(double share, size_t width);

// The job's CPU rate and its memory, from its start to its latest point. Empty without a history.
std::string history_charts(const JobRecord& record);

}  // namespace bridle::cli
