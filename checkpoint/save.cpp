// CRIU stops the job, writes its image on the work directory, and waits for us. A job that is to go on is let
// go at once, and its image published afterwards. One that is to vacate is killed only when its image has
// been published and reported, so that whoever dies at whatever moment, either the job or its image is there.
// One that is moving is left frozen, so that it can go on here if the other node cannot restore it.

#include <sys/mman.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>
#include <thread>

#include "checkpoint/criu/criu.h"
#include "checkpoint/criu/freeze_guard.h"
#include "checkpoint/criu/image_edits.h"
#include "checkpoint/criu/sleeping_calls.h"
#include "checkpoint/criu/two_way_pipes.h"
#include "checkpoint/files/deleted_on_nfs.h"
#include "checkpoint/files/follower.h"
#include "checkpoint/files/held_files.h"
#include "checkpoint/files/stale_names.h"
#include "checkpoint/formats/cpu_features.h"
#include "checkpoint/images/image_files.h"
#include "checkpoint/images/image_store.h"
#include "checkpoint/network/network_lock.h"
#include "checkpoint/survey/access_check.h"
#include "checkpoint/survey/name_service.h"
#include "checkpoint/survey/obstacles.h"
#include "checkpoint/tasks.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

// Much that stands in the way lasts only a moment, such as a call of the job library.
constexpr int kMostTries = 3;
constexpr auto kPauseBetweenTries = std::chrono::milliseconds(150);
// A smaller job is dumped in less time than a pre-dump would save.
constexpr Bytes kLeastForPreDump = mebibytes(32);

// Where the kernel tracks writes, it marks a page that has just been written.
bool has_soft_dirty() {
  constexpr uint64_t kSoftDirty = uint64_t{1} << 55;
  volatile char written = 1;
  const auto page = reinterpret_cast<uintptr_t>(&written) / static_cast<uintptr_t>(getpagesize());
  const auto map = open_file("/proc/self/pagemap", O_RDONLY);
  uint64_t entry = 0;
  return map && pread(map->get(), &entry, sizeof(entry), static_cast<off_t>(page * sizeof(entry))) > 0 &&
         (entry & kSoftDirty) != 0;
}

// The init keeps the standard streams that the job was given.
std::vector<std::string> pipes_leading_out(pid_t init) {
  std::vector<std::string> pipes;
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    std::error_code ignored;
    const std::string target =
        std::filesystem::read_symlink(fmt::format("/proc/{}/fd/{}", init, stream), ignored);
    pipes.push_back(target.starts_with("pipe:") ? target : "");
  }
  return pipes;
}

// So that CRIU saves none of them.
std::vector<std::string> external_mounts(pid_t init) {
  std::set<std::string> points;
  for (const auto& mount : mounts_of(init)) {
    points.insert(mount.point);
  }
  std::vector<std::string> external;
  for (const auto& point : points) {
    if (point != "/" && point != "/proc") {
      external.push_back(fmt::format("mnt[{}]:mount{}", point, external.size()));
    }
  }
  return external;
}

// With `hurry`, also has the disk start on it.
Bytes written_so_far(const std::string& images, bool hurry) {
  Bytes size;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(images, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    size.count += is_pages_file(name) ? describe_file(images, name).size : 0;
    if (const auto file = hurry && is_pages_file(name) ? open_file(entry->path(), O_RDONLY) : fail("small")) {
      sync_file_range(file->get(), 0, 0, SYNC_FILE_RANGE_WRITE);
    }
  }
  return size;
}

class Saver {
 public:
  Saver(const Operation& operation, Outcome& outcome)
      : operation_(operation), order_(operation.order), image_store_(operation), outcome_(outcome) {
    utsname names{};
    uname(&names);
    manifest_ = {.owner = order_.owner,
                 .job = order_.job,
                 .node = names.nodename,
                 .kernel = names.release,
                 .vacated = order_.vacate};
  }

  Status save() {
    images_ = TRY(operation_.fresh_images());
    Status saved = order_.transparent ? dump_with_patience() : Status();
    saved = saved && outcome_.generation == 0 ? publish() : saved;
    if (!saved) {
      pages_.reset();
      image_store_.discard_draft();
      return saved;
    }
    image_store_.prune();
    image_store_.remove_segments(manifest_.first_segment);
    return {};
  }

 private:
  Status dump_with_patience() {
    for (int tries = 1;; ++tries) {
      Status dumped = dump(tries == 1);
      // Once published it stands, even if CRIU did not get as far as killing the job.
      if (outcome_.generation > 0) {
        if (!outcome_.stays_frozen) {
          kill_job(order_);
        }
        return {};
      }
      if (outcome_.stays_frozen) {
        signal_follower(order_, kRetakeImages);
      }
      if (dumped || outcome_.harmed) {
        return dumped;
      }
      const int code = dumped.error().code;
      const auto cause = code == EPROTO ? explain_failure(survey(order_.init)) : std::nullopt;
      if (tries == kMostTries || (code != EPROTO && code != EAGAIN)) {
        return cause ? Failure(*cause) : dumped;
      }
      std::this_thread::sleep_for(kPauseBetweenTries);
      images_ = TRY(operation_.fresh_images());
    }
  }

  Status dump(bool may_pre_dump) {
    pages_.reset();
    const auto members = survey(order_.init);
    TRY(check_restorable(members, order_));
    estimate_ = memory_of(members);
    outcome_.stays_frozen = order_.may_stay_frozen && !holds_what_only_one_may(members) && !must_go_;
    TRY(image_store_.check_room(estimate_));
    NetworkLock lock(order_);
    Criu criu = TRY(Criu::start(order_));
    manifest_.criu = criu.version();
    outcome_.pre_dumped = may_pre_dump && !order_.vacate && estimate_ >= kLeastForPreDump &&
                          has_soft_dirty() && image_store_.check_room(estimate_ + estimate_);
    Status dumped =
        (outcome_.pre_dumped ? pre_dump(criu) : Status()).and_then([&] { return final_dump(criu, lock); });
    outcome_.harmed = !dumped && outcome_.generation == 0 && criu.was_cut_short();
    lock.follow(criu.pid());
    if (keeps_lock_ && outcome_.generation > 0) {
      lock.keep(outcome_.generation);
    }
    return dumped;
  }

  [[nodiscard]] CriuCall call_for(CriuCall::Kind kind, const std::string& images, bool hurry) const {
    return {.kind = kind,
            .images = images,
            .tree = order_.init,
            .freeze_cgroup = order_.cgroup,
            .external = external_mounts(order_.init),
            .meanwhile = [this, images, hurry] {
              // A published image has left `images`.
              if (outcome_.generation == 0) {
                operation_.show_progress(TransferStage::kSaving, written_so_far(images, hurry), estimate_);
              }
            }};
  }

  // Copies the job's memory while it runs, so that the final dump needs only what has changed since.
  Status pre_dump(Criu& criu) const {
    const std::string images = fmt::format("{}/{}", images_, kPreDumpDirectory);
    mkdir(images.c_str(), 0700);
    return criu.call(call_for(CriuCall::Kind::kPreDump, images, false));
  }

  Status final_dump(Criu& criu, NetworkLock& lock) {
    CriuCall call = call_for(CriuCall::Kind::kDump, images_,
                             order_.vacate || (!order_.directory && !outcome_.pre_dumped));
    call.leave_running = !order_.vacate || outcome_.stays_frozen;
    call.parent_images = outcome_.pre_dumped ? std::optional<std::string>(kPreDumpDirectory) : std::nullopt;
    call.wake = lock.alarm();
    call.meanwhile = [&, show_progress = call.meanwhile] {
      lock.follow(criu.pid());
      show_progress();
    };
    Instant stopped = instant_now();
    std::optional<FreezeGuard> freeze_guard;
    StaleNames stale_names(order_.owner);
    call.at_stage = [&](std::string_view stage, pid_t /*tree*/) -> Status {
      if (stage == "pre-dump") {
        stopped = instant_now();
        freeze_guard.emplace(order_.cgroup);
        return while_frozen(stale_names, freeze_guard->is_reached());
      }
      if (stage == "post-dump") {
        manifest_.aliases = stale_names.remove();
        return while_stopped(lock);
      }
      return {};
    };
    const Status dumped = criu.call(call);
    if (outcome_.stays_frozen && outcome_.generation > 0) {
      freeze_guard->keep();
    }
    outcome_.pause = instant_now() - stopped;
    return dumped;
  }

  // Before CRIU takes hold of it.
  Status while_frozen(StaleNames& stale_names, bool is_still) {
    auto members = survey(order_.init);
    if (outcome_.stays_frozen && holds_what_only_one_may(members)) {
      must_go_ = true;
      return Failure(Error{"it has taken a lock meanwhile", EAGAIN});
    }
    make_sleeps_restartable(order_.cgroup);
    hang_up_on_name_service(members);
    manifest_.rest_of_input = TRY(rest_of_input(order_.init, order_.comes_back));
    TRY(stale_names.make(members));
    // A job that runs on is let go sooner if its pages go to the node's own disk first. How a later CRIU
    // writes them is not known.
    if (order_.vacate && order_.directory && is_still && strverscmp(manifest_.criu->c_str(), "4.3") < 0) {
      // Its owner can read them at once.
      TRY(check_members(members));
      TRY(image_store_.take_pages(images_, members.size(), pages_.emplace()));
    }
    return {};
  }

  Status check_members(std::vector<Member>& members) const {
    TRY(resolve_stale_names(members, order_.owner));
    TRY(check_restorable(members, order_));
    return check_access(members, order_.owner, {});
  }

  Status while_stopped(NetworkLock& lock) {
    lock.read_name(images_);
    auto members = survey(order_.init);
    TRY(remove_second_links(images_, members, order_.owner));
    TRY(check_members(members));
    TRY(leave_mounts_out(images_));
    keeps_lock_ = order_.vacate && !outcome_.stays_frozen && TRY(note_network_lock(images_, lock.name()));
    manifest_.cpu_features = cpu_features();
    manifest_.streams = pipes_leading_out(order_.init);
    manifest_.two_way_pipes = record_two_way_pipes(members, manifest_.streams);
    TRY(keep_files(members));
    outcome_.processes = pids_of(members);
    manifest_.leader = std::ranges::find(outcome_.processes, order_.leader, &PidPair::outer)->inner;
    return order_.vacate ? publish() : Status();
  }

  Status keep_files(const std::vector<Member>& members) {
    const Manifest previous = image_store_.read_manifest(order_.generation).value_or(Manifest());
    manifest_.first_segment =
        TRY(cut_journal(order_, image_store_, outcome_.stays_frozen ? kYieldImages : kCutJournal));
    const Journal journal = read_journal(image_store_, previous.first_segment, manifest_.first_segment);
    const auto warning = TRY(record_files(order_, members, journal, previous, images_, manifest_));
    outcome_.notices.assign(warning ? 1 : 0, warning.value_or(""));
    return {};
  }

  Status publish() {
    // For a job that goes on, this also tells the agent that CRIU has let go of it.
    const Bytes size = written_so_far(images_, false);
    order_.directory ? operation_.show_progress(TransferStage::kCopying, {}, size)
                     : operation_.show_progress(TransferStage::kSyncing, size, size);
    TRY(flush_files(manifest_.held, order_.owner));
    manifest_.time = outcome_.time = time_now();
    TRY(image_store_.publish(images_, pages_, manifest_));
    outcome_.generation = manifest_.generation;
    outcome_.size = manifest_.size();
    // If this fails it is told again at the end.
    std::ignore = report(order_, outcome_);
    return {};
  }

  const Operation& operation_;
  const Order& order_;
  const ImageStore image_store_;
  Outcome& outcome_;
  Manifest manifest_;
  std::string images_;
  Bytes estimate_;
  std::optional<DivertedPages> pages_;
  bool keeps_lock_ = false;
  bool must_go_ = false;  // it was found to hold what its restored copy will need
};

}  // namespace

Status save(const Operation& operation, Outcome& outcome) { return Saver(operation, outcome).save(); }

}  // namespace bridle::checkpoint
