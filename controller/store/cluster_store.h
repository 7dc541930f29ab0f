#pragma once

#include "common/store/job_store.h"
#include "controller/model/cluster_job.h"
#include "controller/store/postgres.h"

namespace bridle::controller {

// The controller's database. Jobs and events have the tables that a node has; the rest are its own.
//
// A round makes many writes and one commit, so a write that fails is only remembered, and ends the
// controller's term.
class ClusterStore : public JobStore {
 public:
  static Result<ClusterStore> open(const std::string& path);
  // The caller leads.
  static Result<ClusterStore> open(std::unique_ptr<Postgres> database);

  void require(const Status& written) { status_ = status_ ? written : status_; }
  [[nodiscard]] const Status& status() const { return status_; }

  void put(const Bank& bank);
  void put(const Account& account);
  void put(const Reservation& reservation);
  void put(const KnownNode& node);
  void put(const std::string& queue, const QueueState& state);
  // With its accounts.
  void erase_bank(const std::string& name);
  void erase_reservation(const std::string& name);
  // As it begins, and again with how it ended.
  void put_attempt(const ClusterJob& job, const JobRecord* outcome = nullptr);
  // Since when the store is known to have been behind the nodes, until all of them have been heard.
  void set_put_back_at(std::optional<Time> time);
  // It is kept for longer than any node repeats a request.
  void put_reply(const std::string& request, const Reply& reply);

  Result<std::optional<Reply>> reply_to(const std::string& request);
  Result<Accounts> accounts();
  Result<std::vector<KnownNode>> nodes();
  Result<std::map<std::string, QueueState>> queue_states();
  Result<std::optional<Time>> put_back_at();

 private:
  explicit ClusterStore(std::unique_ptr<Database> database) : JobStore(std::move(database), kClusterPrefix) {}
  template <typename T>
  Status take_over(std::string_view kind);
  Status leave_node_table();

  Status status_;
};

}  // namespace bridle::controller
