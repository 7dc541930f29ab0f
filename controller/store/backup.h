// `bridle-controller backup` and `restore`. A backup is a SQLite file, whichever the store is.
#pragma once

#include <optional>
#include <string>

#include "common/util/result.h"

namespace bridle::controller {

struct StorePlace {
  std::string state_directory;
  std::optional<std::string> postgres;

  // With PostgreSQL, there should be no such file.
  [[nodiscard]] std::string file() const { return state_directory + "/cluster.db"; }
};

// The controller may be running. Each returns what to tell the administrator.
Result<std::string> back_up(const StorePlace& place, const std::string& file);
// The caller has the directory's lock.
Result<std::string> restore_backup(const StorePlace& place, const std::string& file);

}  // namespace bridle::controller
