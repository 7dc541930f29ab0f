// A fanotify mark on a mount sees the writes through that mount alone, and the job has mounts of its own. A
// second group marks the files themselves and ignores those mounts, and so sees everyone else's writes to
// them.
#include "checkpoint/files/follower.h"

#include <linux/securebits.h>
#include <poll.h>
#include <sys/fanotify.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "checkpoint/files/directories.h"
#include "checkpoint/files/fanotify_group.h"
#include "checkpoint/files/job_mounts.h"
#include "checkpoint/files/journal.h"
#include "checkpoint/files/name_watch.h"
#include "checkpoint/files/nfs_barrier.h"
#include "checkpoint/images/side_process.h"
#include "checkpoint/survey/survey.h"
#include "common/util/cgroup_files.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

constexpr size_t kMostFollowedFiles = 200'000;
constexpr size_t kMostGuardedFiles = 4096;
constexpr size_t kMostWatchedDirectories = 8192;
// The kernel merges the events that wait, and the job is spared a wake-up for each.
constexpr int kGatheringMsec = 20;
constexpr Duration kSyncInterval = std::chrono::seconds(1);
constexpr Duration kCutPatience = std::chrono::seconds(30);

// A mark takes a capability, and also the right to read, which a file server may give only to the owner.
void as_capable_owner(const Credentials& owner, const std::function<void()>& work) {
  prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP);
  {
    const AsOwner acting(owner);
    work();
  }
  prctl(PR_SET_SECUREBITS, 0);
}

class Follower {
 public:
  Follower(const Operation& operation, const Fd& proc, const Fd& lock)
      : order_(operation.order), image_store_(operation), proc_(proc), lock_(lock), names_(order_.cgroup) {}

  // Before the job runs.
  Status prepare(const Manifest* image) {
    image_store_.remove_segments(INT64_MAX);
    if (!order_.transparent) {
      return {};
    }
    own_ = make_fanotify_group(0);
    others_ = make_fanotify_group(0);
    has_gap_ = !own_ || !others_;
    TRY(image != nullptr ? go_on_in_segment(std::max<int64_t>(image->first_segment, 1)) : Status());
    mark_mounts();
    watch_names(Directories(image != nullptr ? image->directories : std::span<const JobDirectory>()));
    const AsOwner acting(order_.owner);
    for (const HeldFile& file : image != nullptr ? image->held : std::span<const HeldFile>()) {
      if (file.is_written && guarded_++ < kMostGuardedFiles) {
        fanotify_mark(others_.get(), FAN_MARK_ADD | FAN_MARK_DONT_FOLLOW, FAN_MODIFY, AT_FDCWD,
                      file.path.c_str());
      }
    }
    return {};
  }

  [[nodiscard]] std::vector<int> descriptors() const {
    std::vector<int> all = names_.descriptors();
    all.insert(all.end(),
               {own_.get(), others_.get(), journal_.get(), proc_.get(), lock_.get(), barrier_.descriptor()});
    return all;
  }

  void run() {
    self_ = getpid();
    const sigset_t signals = follower_signals();
    const Fd heard(signalfd(-1, &signals, SFD_NONBLOCK));
    const Fd mounts = open_file("self/mountinfo", O_RDONLY, 0, proc_.get()).value_or(Fd());
    // The first three cut a gathering short.
    std::array<pollfd, 6> watched{{{heard.get(), POLLIN},
                                   {mounts.get(), POLLPRI},
                                   {-1, POLLIN},
                                   {own_.get(), POLLIN},
                                   {others_.get(), POLLIN},
                                   {names_.alarm(), POLLIN}}};
    const auto await = [&](size_t count, int milliseconds) {
      watched[2].fd = barrier_.descriptor();
      if (poll(watched.data(), count, milliseconds) > 0 && watched[1].revents != 0) {
        mark_mounts();
      }
    };
    while (true) {
      await(watched.size(), is_synced_ ? -1 : 1000);
      signalfd_siginfo signal{};
      std::ignore = read(heard.get(), &signal, sizeof(signal));
      take_events();
      if (signal.ssi_signo == kStopFollowing) {
        std::ignore = close_segment();
        return;
      }
      if (signal.ssi_signo != 0) {
        barrier_ = {};
        std::ignore = obey(signal.ssi_signo);
        mark_mounts();
      }
      std::ignore = write_pending(instant_now() - synced_at_ >= kSyncInterval);
      // See nfs_barrier.h.
      if (instant_now() - wrote_to_nfs_at_ > kSyncInterval) {
        await(3, kGatheringMsec);
      }
    }
  }

 private:
  void take_events() {
    const std::vector<Fd> waiters = barrier_.take_waiters();
    // In this order, since a process is known by its exec, which came before its changes.
    names_.read_events();
    drain();
    barrier_.let_through(waiters);
    note_names();
  }

  Status obey(uint32_t signal) {
    if (signal == kRetakeImages) {
      flock(lock_.get(), LOCK_EX | LOCK_NB);
      // The other node may have removed the segment.
      return go_on_in_segment(segment_);
    }
    if (signal == kYieldImages) {
      flock(lock_.get(), LOCK_UN);
    }
    return cut();
  }

  void watch_names(const Directories& directories) {
    as_capable_owner(order_.owner, [&] {
      size_t count = 0;
      for (const auto& [path, listing] : directories.all()) {
        if (!is_everyones(path) && (++count > kMostWatchedDirectories || !names_.watch(path))) {
          pending_ += entry_text(Entry::kUnwatched, path);
        }
      }
    });
  }

  void note_names() {
    for (std::string& name : names_.jobs_changes()) {
      has_gap_ |= named_.size() >= kMostFollowedFiles;
      if (named_.size() < kMostFollowedFiles && named_.insert(name).second) {
        pending_ += entry_text(Entry::kNamed, name);
      }
    }
  }

  // New ones come too, as from an automounter.
  void mark_mounts() {
    const auto mounts = mounts_in(own_ ? read_file("self/mountinfo", proc_.get()).value_or("") : "");
    if (std::ranges::any_of(mounts, is_nfs)) {
      barrier_.prepare();
    }
    as_capable_owner(order_.owner, [&] { mark_each(mounts, [&](const Mount& mount) { mark(mount); }); });
  }

  void mark(const Mount& mount) const {
    const auto add = [&](const Fd& group, unsigned flags, uint64_t events) {
      fanotify_mark(group.get(), FAN_MARK_ADD | FAN_MARK_MOUNT | flags, events, AT_FDCWD,
                    mount.point.c_str());
    };
    if (holds_users_files(mount)) {
      add(own_, 0, FAN_MODIFY | FAN_CLOSE_WRITE);
      add(others_, FAN_MARK_IGNORED_MASK | FAN_MARK_IGNORED_SURV_MODIFY, FAN_MODIFY);
    }
    if (holds_users_files(mount) && is_nfs(mount)) {
      barrier_.raise_on(mount.point);
    }
    if (holds_programs(mount)) {
      add(own_, 0, FAN_OPEN_EXEC);
    }
  }

  void drain() {
    // The kernel opens each event's file with our rights.
    const AsOwner acting(order_.owner);
    for (const Fd* group : {&own_, &others_}) {
      std::array<fanotify_event_metadata, 256> events{};
      for (ssize_t size = 0;
           *group && ((size = read(group->get(), events.data(), sizeof(events))) > 0 || errno != EAGAIN);) {
        for (const auto& event : std::span(events).first(std::max<ssize_t>(size, 0) / sizeof(events[0]))) {
          const Fd file(event.fd);
          if (group == &own_) {
            names_.take_for_the_jobs(event.pid);
          }
          if (event.pid != self_ && event.mask != FAN_OPEN_EXEC) {
            note(file, group == &own_);
            // Its close will tell how it was left.
            if (group == &own_ && event.mask == FAN_MODIFY) {
              fanotify_mark(group->get(), FAN_MARK_ADD | FAN_MARK_IGNORED_MASK | FAN_MARK_IGNORED_SURV_MODIFY,
                            FAN_MODIFY, file.get(), nullptr);
            }
          }
        }
      }
    }
  }

  void note(const Fd& file, bool by_the_job) {
    constexpr std::string_view kDeleted = " (deleted)";
    std::string path(PATH_MAX, '\0');
    path.resize(std::max<ssize_t>(
        readlinkat(proc_.get(), fmt::format("self/fd/{}", file.get()).c_str(), path.data(), path.size()), 0));
    const auto state = state_of("", file.get());
    if (!state || !path.starts_with('/')) {
      has_gap_ = true;
      return;
    }
    path.resize(path.size() - (path.ends_with(kDeleted) ? kDeleted.size() : 0));
    // NFS tells no time of birth.
    wrote_to_nfs_at_ = state->born_nsec == 0 ? instant_now() : wrote_to_nfs_at_;
    // CRIU's log.
    if (is_within(path, order_.root)) {
      return;
    }
    if (!by_the_job) {
      pending_ += shared_.insert(path).second ? entry_text(Entry::kWrittenByAnother, path) : "";
    } else if (state->links == 0) {
      // Only its directory matters, which a rollback may have to make again.
      note_written(path_in(parent_of(path), "."), {});
    } else if (note_written(path, *state) && guarded_++ < kMostGuardedFiles) {
      fanotify_mark(others_.get(), FAN_MARK_ADD, FAN_MODIFY, file.get(), nullptr);
    }
  }

  // Whether it is news in this segment.
  bool note_written(const std::string& path, const FileState& state) {
    const auto known = written_.find(path);
    const bool is_news = known == written_.end() || !known->second.is_same_file(state);
    if (known == written_.end() && written_.size() >= kMostFollowedFiles) {
      has_gap_ = true;
      return false;
    }
    if (is_news && known != written_.end() && journal_) {
      pending_ += entry_text(Entry::kWritten, path, known->second);
    }
    written_[path] = state;
    pending_ += is_news && journal_ ? entry_text(Entry::kWritten, path, state) : "";
    return is_news;
  }

  // Until the first save there is nothing to roll back to, and so nothing on disk.
  Status write_pending(bool sync) {
    if (!journal_) {
      pending_.clear();
      return {};
    }
    is_synced_ &= pending_.empty();
    Status written = write_all(journal_.get(), std::exchange(pending_, {}));
    has_gap_ |= !written;
    if (sync && !std::exchange(is_synced_, true)) {
      fdatasync(journal_.get());
      synced_at_ = instant_now();
    }
    return written;
  }

  Status close_segment() {
    for (const auto& [path, state] : written_) {
      pending_ += entry_text(Entry::kWritten, path, state);
    }
    pending_ += (has_gap_ ? entry_text(Entry::kGap) : "") +
                entry_text(Entry::kClosed, "", {.modified_nsec = nanoseconds_of(time_now())});
    return write_pending(true);
  }

  Status begin_segment(int64_t number) {
    constexpr off_t kReservedBytes = 16 << 10;
    journal_ = TRY(image_store_.append_to_segment(number));
    // So that a restore can still be noted once the disk has filled. Not all file systems can do it.
    fallocate(journal_.get(), FALLOC_FL_KEEP_SIZE, 0, kReservedBytes);
    synced_at_ = instant_now();
    segment_ = number;
    return {};
  }

  Status go_on_in_segment(int64_t number) {
    TRY(begin_segment(number));
    pending_ += entry_text(Entry::kRestored);
    return write_pending(true);
  }

  // The new segment's file tells the save that the old one is whole.
  Status cut() {
    TRY(journal_ ? Status() : begin_segment(0));
    TRY(close_segment());
    for (const auto& entry : std::exchange(written_, {})) {
      directories_.insert(parent_of(entry.first));
    }
    watch_names([&] {
      const AsOwner acting(order_.owner);
      return Directories::list(order_, directories_);
    }());
    TRY(begin_segment(segment_ + 1));
    named_.clear();
    // So that files which stay open are seen again.
    fanotify_mark(own_.get(), FAN_MARK_FLUSH, 0, AT_FDCWD, nullptr);
    shared_.clear();
    guarded_ = std::min(guarded_, kMostGuardedFiles / 2);
    has_gap_ = !own_;
    return write_pending(false);
  }

  const Order& order_;
  const ImageStore image_store_;
  const Fd& proc_;
  const Fd& lock_;
  NameWatch names_;
  NfsBarrier barrier_;
  Instant wrote_to_nfs_at_;
  pid_t self_ = 0;
  Fd own_;
  Fd others_;
  Fd journal_;
  int64_t segment_ = 0;
  std::string pending_;
  std::map<std::string, FileState> written_;
  std::set<std::string> shared_;
  std::set<std::string> named_;
  std::set<std::string> directories_;  // in which it has ever written
  size_t guarded_ = 0;
  bool has_gap_ = false;
  bool is_synced_ = true;
  Instant synced_at_;
};

// Whoever waits for the other end of a socket or a pipe of the operation's must not wait for the follower.
}  // namespace

Status start_follower(const Operation& operation, const Fd& proc, const Fd& lock, const Manifest* image) {
  if (operation.order.follower_cgroup.empty() || (!operation.order.transparent && !lock)) {
    return {};
  }
  Follower follower(operation, proc, lock);
  TRY(follower.prepare(image));
  TRY(start_side_process(operation.order, "bridle-follow", follower.descriptors(), [&] { follower.run(); }));
  return {};
}

bool signal_follower(const Order& order, FollowerSignal signal) {
  const auto followers =
      order.follower_cgroup.empty() ? std::vector<pid_t>() : cgroup_processes(order.follower_cgroup);
  return !followers.empty() && kill(followers.front(), signal) == 0;
}

Result<int64_t> cut_journal(const Order& order, const ImageStore& image_store, FollowerSignal how) {
  const auto last_segment = [&] {
    const auto segments = image_store.segments();
    return segments.empty() ? 0 : segments.back();
  };
  const int64_t before = last_segment();
  if (!signal_follower(order, how)) {
    return 0;
  }
  for (const Instant deadline = instant_now() + kCutPatience; instant_now() < deadline;) {
    if (const int64_t now = last_segment(); now > before) {
      return now;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return fail_with_code(EIO, "the list of the files that it has written cannot be stored");
}

}  // namespace bridle::checkpoint
