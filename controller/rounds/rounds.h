// The controller works in rounds: it takes the messages that have come, decides, commits, and only then
// publishes. So nothing that a node or a user has been told is lost in a crash.
#pragma once

#include "controller/model/call.h"
#include "controller/rounds/cluster.h"

namespace bridle::controller {

Status recover(Cluster& cluster);
void run_round(Cluster& cluster, const std::function<void()>& work);
void take_new_settings(Cluster& cluster);
// So that the node's receipt cannot bring the job back.
void tell_of_end(Cluster& cluster, const std::string& node, PartId id, JobRecord record);
// Puts a job that is in the store among the live ones.
void track(Cluster& cluster, const ClusterJobPtr& job);
void save_member(Cluster& cluster, const std::string& name, Member& member);
void note(Cluster& cluster, const ClusterJobPtr& job, Event event);
void note_of_node(Cluster& cluster, Open<Rule> rule, std::string message);
void observe(const ClusterJobPtr& job, const Call& call,
             const std::function<bool(const ClusterJob&)>& answered);

Result<JobRecord> stored_record(Cluster& cluster, const JobId& id);
void send_after_commit(Cluster& cluster, const std::string& node, ClusterMessage message);
// For a round each second.
void do_upkeep(Cluster& cluster);

}  // namespace bridle::controller
