#include "controller/store/backup.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "common/util/files.h"
#include "common/util/text.h"
#include "controller/store/cluster_store.h"

namespace bridle::controller {
namespace {

namespace fs = std::filesystem;

constexpr std::array kStoreSuffixes = {"", "-wal", "-shm"};

Status sync_file(const std::string& path) {
  return fsync(TRY(open_file(path, O_RDONLY)).get()) == 0 ? Status()
                                                          : fail_errno("cannot write {}", printable(path));
}

// Removes a store that was being made, whether or not it has been given its name since.
struct Draft {
  std::string path;

  explicit Draft(const std::string& destination)
      : path(fmt::format("{}.{}.unfinished", destination, getpid())) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    for (const char* suffix : kStoreSuffixes) {
      unlink((path + suffix).c_str());
    }
  }

  // One transaction's view of it, however busy it is.
  [[nodiscard]] Status copy_from(const std::string& source) const {
    TRY(open_file(source, O_RDONLY));
    TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
    Database database = TRY(Database::open_read_only(source));
    if (!database.integer("SELECT count(*) FROM sqlite_schema")) {
      return fail("{} is damaged, or is no store of Bridle's", printable(source));
    }
    return database.run("VACUUM INTO ?", {path});
  }

  [[nodiscard]] Status publish(const std::string& destination) const {
    TRY(sync_file(path));
    if (rename(path.c_str(), destination.c_str()) != 0) {
      return fail_errno("cannot write {}", printable(destination));
    }
    return sync_file(fs::absolute(destination).parent_path());
  }
};

Status check_is_the_controllers(const std::string& path) {
  Database database = TRY(Database::open_read_only(path));
  if (TRY(database.integer("PRAGMA user_version")) == 0) {
    return fail("it is not a store of Bridle's");
  }
  bool is_a_nodes = TRY(database.integer("SELECT 1 FROM sqlite_schema WHERE name = 'receipts'")).has_value();
  TRY(database.run("SELECT record FROM jobs ORDER BY id LIMIT 1", {}, [&](const Row& row) {
    return decode<JobRecord>(row.bytes(0)).map([&](const JobRecord& first) {
      is_a_nodes |= !first.id.text.starts_with(kClusterPrefix);
    });
  }));
  return is_a_nodes ? fail("it is a node's store, and not the controller's") : Status();
}

// Returns how many of its jobs are live.
Result<size_t> prepare_copy(const std::string& path, int64_t highest_id) {
  TRY(check_is_the_controllers(path));
  ClusterStore store = TRY(ClusterStore::open(path));
  TRY(store.give_no_number_up_to(highest_id));
  store.set_put_back_at(time_now());
  TRY(store.status());
  return TRY(store.live_jobs()).size();
}

// One that is damaged says nothing, and the nodes will.
int64_t highest_id_in(const std::string& path) {
  auto database = Database::open_read_only(path);
  return database ? database->integer("SELECT seq FROM sqlite_sequence WHERE name = 'jobs'")
                        .value_or(0)
                        .value_or(0)
                  : 0;
}

}  // namespace

Result<std::string> back_up(const std::string& state_directory, const std::string& file) {
  const std::string store = fs::path(state_directory) / kStoreName;
  if (std::error_code ignored; fs::equivalent(store, file, ignored)) {
    return fail("{} is the store itself; name another file", printable(file));
  }
  const Draft draft(file);
  TRY(draft.copy_from(store));
  TRY(draft.publish(file));
  return fmt::format("{} has a copy of {}. Keep it secret: it holds users' scripts and environments.",
                     printable(file), printable(store));
}

Result<std::string> restore_backup(const std::string& state_directory, const std::string& file) {
  const std::string store = fs::path(state_directory) / kStoreName;
  const Draft draft(store);
  const auto live =
      draft.copy_from(file).and_then([&] { return prepare_copy(draft.path, highest_id_in(store)); });
  if (!live) {
    return fail("{} cannot be restored, and nothing was changed: {}", printable(file), live.error().message);
  }
  // Root may be doing this for the service's own user.
  if (struct stat status{}; stat(state_directory.c_str(), &status) != 0 ||
                            chown(draft.path.c_str(), status.st_uid, status.st_gid) != 0) {
    return fail_errno("cannot give {} to the owner of {}", printable(store), printable(state_directory));
  }
  const std::string aside = fmt::format("{}.replaced-{}", store, time_now().time_since_epoch().count());
  for (const char* suffix : kStoreSuffixes) {
    if (rename((store + suffix).c_str(), (aside + suffix).c_str()) != 0 && errno != ENOENT) {
      return fail_errno("cannot move {} aside", printable(store));
    }
  }
  TRY(draft.publish(store));
  return fmt::format(
      "{} is restored, with {} live jobs.{}\nStart the controller, which takes newer jobs back from the "
      "nodes.",
      printable(store), *live,
      access(aside.c_str(), F_OK) == 0 ? fmt::format(" What it replaces is {}.", printable(aside)) : "");
}

}  // namespace bridle::controller
