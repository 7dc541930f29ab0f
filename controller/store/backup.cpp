#include "controller/store/backup.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iomanip>

#include "common/util/files.h"
#include "common/util/text.h"
#include "controller/store/cluster_store.h"
#include "controller/store/copy.h"
#include "controller/store/leadership.h"
#include "controller/store/schema.h"

namespace bridle::controller {
namespace {

namespace fs = std::filesystem;

constexpr std::array kStoreSuffixes = {"", "-wal", "-shm"};

Status sync_file(const std::string& path) {
  return fsync(TRY(open_file(path, O_RDONLY)).get()) == 0 ? Status()
                                                          : fail_errno("cannot write {}", printable(path));
}

// SQLite itself reads the missing end of a last page as zeros.
bool is_whole(Database& database, const std::string& path) {
  std::error_code ignored;
  const auto page = database.integer("PRAGMA page_size").value_or(std::nullopt);
  return page > 0 && fs::file_size(path, ignored) % *page == 0 &&
         database.integer("SELECT quick_check = 'ok' FROM pragma_quick_check(1)") == 1;
}

Status check_may_replace(const std::string& path) {
  std::error_code ignored;
  std::string header;
  if (fs::is_regular_file(path, ignored)) {
    std::ifstream(path) >> std::setw(6) >> header;
  }
  return !fs::exists(path, ignored) || header == "SQLite" ||
                 (fs::is_regular_file(path, ignored) && fs::is_empty(path, ignored))
             ? Status()
             : fail("{} exists, and is not an earlier backup; name another file", printable(path));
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
    const auto database = TRY(Sqlite::open_read_only(source));
    if (!is_whole(*database, source)) {
      return fail("{} is damaged, or is no store of Bridle's", printable(source));
    }
    return database->run("VACUUM INTO ?", {path});
  }

  [[nodiscard]] Status copy_from(Postgres& source) const {
    return TRY(format_of(source)) == 0 ? fail("{} has no store of Bridle's", source.name())
                                       : copy_to_file(*TRY(source.reader()()), path);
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
  const auto database = TRY(Sqlite::open_read_only(path));
  if (TRY(database->integer("PRAGMA user_version")) == 0) {
    return fail("it is not a store of Bridle's");
  }
  bool is_a_nodes = TRY(database->integer("SELECT 1 FROM sqlite_schema WHERE name = 'receipts'")).has_value();
  TRY(database->run("SELECT record FROM jobs ORDER BY id LIMIT 1", {}, [&](const Row& row) {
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
  const auto database = Sqlite::open_read_only(path);
  return database ? (*database)->last_job_number().value_or(0) : 0;
}

// Root may be doing this for the service's own user.
Status give_to_owner_of(const std::string& directory, const std::string& path) {
  struct stat status {};
  return stat(directory.c_str(), &status) == 0 && chown(path.c_str(), status.st_uid, status.st_gid) == 0
             ? Status()
             : fail_errno("cannot give {} to the owner of {}", printable(path), printable(directory));
}

std::string name_for_replaced(const StorePlace& place) {
  return fmt::format("{}.replaced-{}", place.file(), time_now().time_since_epoch().count());
}

// Returns what to say of it.
Result<std::string> move_file_aside(const StorePlace& place) {
  const std::string aside = name_for_replaced(place);
  for (const char* suffix : kStoreSuffixes) {
    if (rename((place.file() + suffix).c_str(), (aside + suffix).c_str()) != 0 && errno != ENOENT) {
      return fail_errno("cannot move {} aside", printable(place.file()));
    }
  }
  return access(aside.c_str(), F_OK) == 0 ? fmt::format(" The old cluster.db is now {}.", printable(aside))
                                          : "";
}

// With the lock, so that no controller leads meanwhile.
Result<std::unique_ptr<Postgres>> claim_server(const std::string& settings) {
  auto server = TRY(Postgres::connect(settings, "bridle restore"));
  if (!TRY(try_to_lead(*server))) {
    return fail("a controller uses {}; stop it and its standbys", server->name());
  }
  TRY(migrate(*server));
  return server;
}

Result<std::string> replace_on_server(const StorePlace& place, const Draft& draft, Postgres& server) {
  std::string said;
  if (TRY(server.last_job_number()) > 0 || TRY(server.integer("SELECT count(*) FROM banks")) > 0) {
    const std::string aside = name_for_replaced(place);
    TRY(back_up(place, aside));
    said = fmt::format(" What the database had before is in {}.", printable(aside));
  }
  TRY(copy_to_server(*TRY(Sqlite::open_read_only(draft.path)), server));
  return said + TRY(move_file_aside(place));
}

Result<std::string> replace_file(const StorePlace& place, const Draft& draft) {
  TRY(give_to_owner_of(place.state_directory, draft.path));
  const std::string said = TRY(move_file_aside(place));
  return draft.publish(place.file()).map([&] { return said; });
}

}  // namespace

Result<std::string> back_up(const StorePlace& place, const std::string& file) {
  if (std::error_code ignored; fs::equivalent(place.file(), file, ignored)) {
    return fail("{} is the store itself; name another file", printable(file));
  }
  TRY(check_may_replace(file));
  const auto server = place.postgres ? TRY(Postgres::connect(*place.postgres, "bridle backup")) : nullptr;
  const Draft draft(file);
  TRY(server ? draft.copy_from(*server) : draft.copy_from(place.file()));
  TRY(draft.publish(file));
  return fmt::format("{} has a copy of {}. Keep it secret: it holds users' scripts and environments.",
                     printable(file), server ? server->name() : printable(place.file()));
}

Result<std::string> restore_backup(const StorePlace& place, const std::string& file) {
  const auto server = place.postgres ? TRY(claim_server(*place.postgres)) : nullptr;
  const int64_t highest_id =
      std::max(highest_id_in(place.file()), server ? TRY(server->last_job_number()) : 0);
  const Draft draft(place.file());
  const auto live = draft.copy_from(file).and_then([&] { return prepare_copy(draft.path, highest_id); });
  if (!live) {
    return fail("{} cannot be restored, and nothing was changed: {}", printable(file), live.error().message);
  }
  const std::string replaced =
      TRY(server ? replace_on_server(place, draft, *server) : replace_file(place, draft));
  return fmt::format(
      "{} is restored, with {} live jobs.{}\nStart the controller, which takes newer jobs back from the "
      "nodes.",
      server ? server->name() : printable(place.file()), *live, replaced);
}

}  // namespace bridle::controller
