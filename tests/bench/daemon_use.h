#pragma once

#include <sys/types.h>

#include <vector>

// What a running process uses, by the kernel's account. They throw if it has gone.
namespace bridle::test {

double pss_kibibytes(pid_t pid);
// Unlike its PSS, this does not depend on which other programs run.
double anonymous_kibibytes(pid_t pid);
// Of all its threads, those that have ended too.
double cpu_seconds(pid_t pid);
double descriptor_count(pid_t pid);

double sum_over(const std::vector<pid_t>& pids, double (*use)(pid_t));

}  // namespace bridle::test
