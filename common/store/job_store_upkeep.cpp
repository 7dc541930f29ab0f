// What keeps a store from growing without end: expiry, purges and each user's share.
#include "common/store/job_store.h"
#include "common/text/unit_text.h"
#include "common/util/text.h"

namespace bridle {
namespace {

// Small, so that a daemon's deadlines are served in between.
constexpr int64_t kRowsInAStep = 250;

}  // namespace

Result<int64_t> JobStore::expire(Time time, int64_t most) {
  const int64_t before = time.time_since_epoch().count();
  const auto expired = TRY(
      numbers("SELECT id FROM jobs WHERE ended_at_usec < ? AND NOT EXISTS (SELECT 1 FROM live WHERE job = id)"
              " AND NOT EXISTS (SELECT 1 FROM images WHERE job = id) LIMIT ?",
              {before, most}));
  TRY(database_->transaction([&]() -> Status {
    for (const int64_t number : expired) {
      TRY(delete_job(number));
    }
    TRY(database_->run("DELETE FROM outside_use WHERE time_usec < ?", {before}));
    return database_->run("DELETE FROM events WHERE job IS NULL AND time_usec < ?", {before});
  }));
  return std::ssize(expired);
}

Result<int64_t> JobStore::expire_reruns(int64_t most) {
  const int64_t before = (time_now() - kKeptForReruns).time_since_epoch().count();
  const auto reruns = TRY(numbers("SELECT job FROM reruns WHERE ended_at_usec < ? LIMIT ?", {before, most}));
  TRY(database_->transaction([&]() -> Status {
    for (const int64_t number : reruns) {
      TRY(delete_rerun(number));
    }
    return {};
  }));
  return std::ssize(reruns) + TRY(delete_receipts(std::nullopt, time_now() - kKeptForReruns, most));
}

std::string purge_text(const PurgeRequest& request) {
  return fmt::format("purged the records of all jobs{} that had ended{}",
                     request.user ? " of " + quote(*request.user) : "",
                     request.before ? " before " + format_local_time(*request.before) : "");
}

Result<Purged> JobStore::purge(const PurgeRequest& request) {
  const int64_t after = request.after == 0 ? kBeforeAllRows : request.after;
  const auto page =
      TRY(numbers("SELECT id FROM jobs WHERE id > ? ORDER BY id LIMIT ?", {after, kRowsInAStep}));
  const auto chosen = TRY(numbers(
      "SELECT id FROM jobs WHERE id > ?1 AND id <= ?2 AND ended_at_usec < ?3"
      " AND (\"user\" = ?4 OR CAST(uid AS TEXT) = ?4 OR ?4 IS NULL)"
      " AND NOT EXISTS (SELECT 1 FROM live WHERE job = id) AND NOT EXISTS (SELECT 1 FROM images WHERE job = "
      "id)",
      {after, page.empty() ? 0 : page.back(), request.before.value_or(Time::max()).time_since_epoch().count(),
       request.user ? SqlValue(*request.user) : SqlValue()}));
  TRY(database_->transaction([&]() -> Status {
    for (const int64_t number : chosen) {
      TRY(delete_job(number));
    }
    return {};
  }));
  return Purged{std::ssize(chosen),
                std::ssize(page) == kRowsInAStep ? std::optional(page.back()) : std::nullopt};
}

Status JobStore::check_share(uid_t uid, std::string_view user, Bytes more, Bytes quota) {
  constexpr int64_t kShedAtOnce = 16;
  // A user with less is not why the disk is full, and loses nothing for it.
  constexpr Bytes kModestShare = mebibytes(64);
  const int64_t owner = uid;
  for (int64_t shed = 0;; shed += kShedAtOnce) {
    const Bytes taken{
        TRY(database_->integer("SELECT bytes FROM footprints WHERE uid = ?", {owner})).value_or(0)};
    const Bytes room = TRY(database_->room());
    if (taken + more <= std::min(quota, room)) {
      return {};
    }
    const int64_t to_shed = taken + more > std::min(quota, kModestShare) ? kShedAtOnce : 0;
    const auto reruns =
        TRY(numbers("SELECT job FROM reruns WHERE uid = ? ORDER BY job LIMIT ?", {owner, to_shed}));
    for (const int64_t number : reruns) {
      TRY(delete_rerun(number));
    }
    const int64_t receipts = TRY(delete_receipts(uid, Time::max(), to_shed));
    if ((reruns.empty() && receipts == 0) || shed > kRowsInAStep) {
      return fail(
          "the jobs of {0} take {2} of the store, and this one would pass {3}; an operator can make room "
          "with `bridle purge{1} --user {0}`",
          printable(user), id_prefix_.empty() ? "" : " --cluster", format_size(taken),
          quota <= room
              ? fmt::format("the {} that one user may have (store in [quota])", format_size(quota))
              : fmt::format("the {} that are left on its disk for everyone else", format_size(room)));
    }
  }
}

}  // namespace bridle
