#pragma once

#include "common/store/job_store.h"
#include "common/store/sqlite.h"

namespace bridle {

// An agent's jobs.db.
class NodeStore : public JobStore {
 public:
  static Result<NodeStore> open(const std::string& path);

  Sqlite& file() { return *file_; }
  [[nodiscard]] const std::string& path() const { return file_->name(); }

  Status put_node_value(std::string_view kind, std::string_view name, std::string_view value);
  Status erase_node_value(std::string_view kind, std::string_view name);
  Result<std::vector<std::string>> node_values(std::string_view kind);

 private:
  NodeStore(Sqlite* file, std::unique_ptr<Sqlite>&& owner) : JobStore(std::move(owner), ""), file_(file) {}
  Result<int64_t> delete_receipts(std::optional<uid_t> owner, Time before, int64_t most) override;

  Sqlite* file_;
};

}  // namespace bridle
