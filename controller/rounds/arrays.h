// Arrays, and how their tasks become jobs.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

// Null unless the job is a task, and its array is live.
ClusterJobPtr live_array_of(const Cluster& cluster, const JobId& task);
std::vector<ClusterJobPtr> live_tasks(const Cluster& cluster, const JobId& array);

// What the task would be as a job. It is in no table.
ClusterJobPtr task_of(const ClusterJob& array, int64_t index);
// Makes a job of a waiting task.
ClusterJobPtr split_task(Cluster& cluster, const ClusterJobPtr& array, int64_t index);
// With which a task of that submission is stored.
std::string task_token(std::string_view token, int64_t index);

// These keep an array's sets true, and end it when nothing is left to run.
void count_as_live(Cluster& cluster, const ClusterJobPtr& array, int64_t index);
void count_end_of_task(Cluster& cluster, const ClusterJob& task);
// `blocker` is the job whose end is the cause. With no `indexes`, it is the whole array that is cancelled.
void cancel_waiting_tasks(Cluster& cluster, const ClusterJobPtr& array,
                          const std::optional<IndexSet>& indexes,
                          const std::optional<JobId>& blocker = std::nullopt);

// From the rows of its tasks that have ended, so each counts once. Nothing if they are too many to read.
std::optional<TaskUsage> recount_tasks(Cluster& cluster, const JobId& array, const ArrayStatus& status);

// So that the receipt of a live array cannot bring back the tasks that were cancelled. The first is for when
// it is stored, and the second for the end of a round.
void review_cancelled_tasks(Cluster& cluster, const ClusterJobPtr& array);
void tell_of_cancelled_tasks(Cluster& cluster);

// Counts the live tasks in a record that is to be shown, and gives it their nodes and their state.
void show_live_tasks(const Cluster& cluster, const JobId& array, JobRecord& record);

// The exit status of an array or a range that is over: that of its first task to have failed.
void take_outcome(Cluster& cluster, const JobId& array, JobRecord& record);

// Up to `most` of the waiting tasks that wait for no task of another array. It cancels those that now never
// will.
std::vector<int64_t> ready_tasks(Cluster& cluster, const ClusterJobPtr& array, int64_t most);

}  // namespace bridle::controller
