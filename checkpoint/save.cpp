// CRIU stops the job, writes its image on the desk, and waits for us. A job that is to go on is let go at
// once, and its image published afterwards. One that is to vacate is killed only when its image has been
// published and reported, so that whoever dies at whatever moment, either the job or its image is there.

#include <sys/mman.h>
#include <sys/utsname.h>

#include <filesystem>
#include <set>
#include <thread>

#include "checkpoint/cpu_features.h"
#include "checkpoint/criu.h"
#include "checkpoint/held_files.h"
#include "checkpoint/network_lock.h"
#include "checkpoint/obstacles.h"
#include "checkpoint/restore_mounts.h"
#include "checkpoint/shelf.h"
#include "checkpoint/standstill.h"
#include "checkpoint/two_way_pipes.h"
#include "common/base/files.h"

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
    points.insert(mount.first);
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
    const bool has_pages = entry->path().filename().native().starts_with("pages-");
    if (const auto file = has_pages ? open_file(entry->path(), O_RDONLY) : fail("small")) {
      size.count += lseek(file->get(), 0, SEEK_END);
      if (hurry) {
        sync_file_range(file->get(), 0, 0, SYNC_FILE_RANGE_WRITE);
      }
    }
  }
  return size;
}

class Saver {
 public:
  Saver(const Errand& errand, Outcome& outcome)
      : errand_(errand), order_(errand.order), shelf_(errand), outcome_(outcome) {
    utsname names{};
    uname(&names);
    manifest_ = {.owner = order_.owner, .job = order_.job, .node = names.nodename, .kernel = names.release};
  }

  Status save() {
    images_ = TRY(errand_.fresh_images());
    TRY(order_.transparent ? dump_with_patience() : Status());
    if (outcome_.generation == 0) {
      TRY(publish());
    }
    shelf_.prune();
    return {};
  }

 private:
  Status dump_with_patience() {
    for (int tries = 1;; ++tries) {
      Status dumped = dump(tries == 1);
      // Once published it stands, even if CRIU did not get as far as killing the job.
      if (outcome_.generation > 0) {
        kill_job(order_);
        return {};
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
      images_ = TRY(errand_.fresh_images());
    }
  }

  Status dump(bool may_pre_dump) {
    const auto members = survey(order_.init);
    TRY(check_restorable(members, order_.owner));
    estimate_ = memory_of(members);
    TRY(shelf_.check_room(estimate_));
    NetworkLock lock(order_);
    Criu criu = TRY(Criu::start(order_));
    manifest_.criu = criu.version();
    outcome_.pre_dumped = may_pre_dump && !order_.vacate && estimate_ >= kLeastForPreDump &&
                          has_soft_dirty() && shelf_.check_room(estimate_ + estimate_);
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
                errand_.show_progress("saving", written_so_far(images, hurry), estimate_);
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
    CriuCall call = call_for(CriuCall::Kind::kDump, images_, !order_.directory && !outcome_.pre_dumped);
    call.leave_running = !order_.vacate;
    call.parent_images = outcome_.pre_dumped ? std::optional<std::string>(kPreDumpDirectory) : std::nullopt;
    call.wake = lock.alarm();
    call.meanwhile = [&, show_progress = call.meanwhile] {
      lock.follow(criu.pid());
      show_progress();
    };
    Instant stopped = instant_now();
    std::optional<Standstill> standstill;
    call.at_stage = [&](std::string_view stage, pid_t /*tree*/) {
      if (stage == "pre-dump") {
        stopped = instant_now();
        standstill.emplace(order_.cgroup);
      }
      return stage == "post-dump" ? while_stopped(lock) : Status();
    };
    TRY(criu.call(call));
    outcome_.pause = instant_now() - stopped;
    return {};
  }

  Status while_stopped(NetworkLock& lock) {
    lock.read_name(images_);
    const auto members = survey(order_.init);
    TRY(check_restorable(members, order_.owner));
    TRY(leave_mounts_out(images_));
    keeps_lock_ = order_.vacate && TRY(note_network_lock(images_, lock.name()));
    manifest_.cpu_features = cpu_features();
    manifest_.streams = pipes_leading_out(order_.init);
    manifest_.two_way_pipes = record_two_way_pipes(members, manifest_.streams);
    manifest_.held = record_files(members, order_.owner);
    outcome_.processes = pids_of(members);
    return order_.vacate ? publish() : Status();
  }

  Status publish() {
    // For a job that goes on, this also tells the agent that CRIU has let go of it.
    const Bytes size = written_so_far(images_, false);
    order_.directory ? errand_.show_progress("copying", {}, size)
                     : errand_.show_progress("syncing", size, size);
    TRY(flush_files(manifest_.held, order_.owner));
    manifest_.time = outcome_.time = time_now();
    TRY(shelf_.publish(images_, manifest_));
    outcome_.generation = manifest_.generation;
    outcome_.size = manifest_.size();
    // If this fails it is told again at the end.
    std::ignore = report(order_, outcome_);
    return {};
  }

  const Errand& errand_;
  const Order& order_;
  const Shelf shelf_;
  Outcome& outcome_;
  Manifest manifest_;
  std::string images_;
  Bytes estimate_;
  bool keeps_lock_ = false;
};

}  // namespace

Status save(const Errand& errand, Outcome& outcome) { return Saver(errand, outcome).save(); }

}  // namespace bridle::checkpoint
