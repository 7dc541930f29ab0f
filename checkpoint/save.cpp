// CRIU stops the job, writes its image on the work directory, and waits for us. A job that is to go on is let
// go at once, and its image published afterwards. One that is to vacate is killed only when its image has
// been published and reported, so that whoever dies at whatever moment, either the job or its image is there.
// One that is moving is left frozen, so that it can go on here if the other node cannot restore it.
// So is a virtual node, until the controller knows that every node has its image.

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
#include "checkpoint/images/barrier.h"
#include "checkpoint/images/image_files.h"
#include "checkpoint/images/image_store.h"
#include "checkpoint/images/layers.h"
#include "checkpoint/network/network_lock.h"
#include "checkpoint/network/private_network.h"
#include "checkpoint/paging/pager.h"
#include "checkpoint/precopy.h"
#include "checkpoint/survey/access_check.h"
#include "checkpoint/survey/name_service.h"
#include "checkpoint/survey/obstacles.h"
#include "checkpoint/survey/sockets.h"
#include "checkpoint/tasks.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

// Much that stands in the way lasts only a moment, such as a call of the job library.
constexpr int kMostTries = 3;
constexpr auto kPauseBetweenTries = std::chrono::milliseconds(150);
// For the last acknowledgements between frozen nodes. A connection that still waits for one when the link
// closes goes on late.
constexpr auto kNetworkSettlingTime = std::chrono::milliseconds(50);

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
  for (std::filesystem::recursive_directory_iterator entry(images, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().lexically_relative(images);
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
    TRY(await_pager(order_));
    images_ = TRY(operation_.fresh_images());
    image_store_.discard_draft();
    Status saved = is_joint() ? dump_jointly() : order_.transparent ? dump_with_patience() : Status();
    saved = saved && outcome_.generation == 0 ? publish() : saved;
    if (!saved) {
      pages_.reset();
      image_store_.discard_draft();
      return saved;
    }
    // Until every node has its image, the previous ones are needed.
    if (!is_joint()) {
      image_store_.prune(manifest_);
    }
    return {};
  }

 private:
  [[nodiscard]] bool is_joint() const { return order_.virtual_node.has_value(); }
  [[nodiscard]] bool is_moving() const { return outcome_.stays_frozen && !is_joint(); }

  // Any further try is the controller's to order, since the other nodes must run meanwhile too.
  Status dump_jointly() {
    std::this_thread::sleep_for(order_.virtual_node->tries * kPauseBetweenTries);
    const Status dumped = dump(true);
    if (dumped || outcome_.generation > 0) {
      return {};
    }
    const auto cause = dumped.error().code == EPROTO ? explain_failure(survey(order_.init)) : std::nullopt;
    return cause ? Failure(*cause) : dumped;
  }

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

  Status dump(bool is_first_try) {
    pages_.reset();
    image_store_.discard_draft();
    const auto members = survey(order_.init);
    TRY(check_restorable(members, order_));
    estimate_ = memory_of(members);
    outcome_.stays_frozen =
        is_joint() ? order_.vacate : order_.may_stay_frozen && !holds_what_only_one_may(members) && !must_go_;
    TRY(image_store_.check_room(estimate_));
    NetworkLock lock(order_);
    Criu criu = TRY(Criu::start(order_));
    manifest_.criu = criu.version();
    // A failed try may have cleared the kernel's marks.
    Status dumped =
        (is_first_try ? copy_ahead(order_, image_store_, criu, dump_call(false), estimate_) : Precopy())
            .and_then([&](const Precopy& precopy) { return final_dump(criu, lock, precopy); });
    outcome_.harmed = !dumped && outcome_.generation == 0 && criu.was_cut_short();
    lock.follow(criu.pid());
    if (keeps_lock_ && outcome_.generation > 0) {
      lock.keep(outcome_.generation);
    }
    return dumped;
  }

  [[nodiscard]] CriuCall dump_call(bool hurry) const {
    return {.images = images_,
            .tree = order_.init,
            .freeze_cgroup = order_.cgroup,
            .external = external_mounts(order_.init),
            .meanwhile = [this, hurry] {
              // A published image has left `images_`.
              if (outcome_.generation == 0) {
                operation_.show_progress(TransferStage::kSaving, written_so_far(images_, hurry), estimate_);
              }
            }};
  }

  Status final_dump(Criu& criu, NetworkLock& lock, const Precopy& precopy) {
    TRY(is_joint() ? await_other_nodes(order_, JointStage::kReady) : Status());
    manifest_.files = precopy.files;
    inherited_ = precopy.inherited;
    outcome_.pre_dumps = precopy.rounds;
    outcome_.is_tracked = precopy.is_tracked && !order_.vacate;
    CriuCall call = dump_call(order_.vacate || !order_.directory);
    call.leave_running = !order_.vacate || outcome_.stays_frozen;
    call.parent_images = precopy.layers > 0 ? std::optional(layer_name(precopy.layers)) : std::nullopt;
    call.tracks_memory = precopy.is_tracked;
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
        manifest_.job.usage = precopy.rounds > 0 ? meter_.added_to(order_.job.usage) : order_.job.usage;
        TRY(is_joint() ? hold_with_other_nodes() : Status());
        return while_frozen(stale_names, freeze_guard->is_reached());
      }
      if (stage == "post-dump") {
        manifest_.aliases = stale_names.remove();
        return while_stopped(lock);
      }
      return {};
    };
    Status dumped = criu.call(call);
    const bool goes_back = is_joint() && freeze_guard && criu.was_cut_short() && order_.generation > 0;
    if ((outcome_.stays_frozen && outcome_.generation > 0) || goes_back) {
      freeze_guard->keep();
    } else if (is_joint() && freeze_guard) {
      dumped = go_on_with_other_nodes(std::move(dumped), criu.was_cut_short());
    }
    outcome_.pause = instant_now() - stopped;
    return dumped;
  }

  // No node is dumped while another runs, since they may share files. From its dump until all are dumped a
  // node sends nothing, so no image has data or an acknowledgement that another image has yet to send.
  Status hold_with_other_nodes() {
    // Looking at a file on NFS sends its writes to the server, where the other nodes find them.
    TRY(check_restorable(survey(order_.init), order_));
    TRY(await_other_nodes(order_, JointStage::kHold));
    std::this_thread::sleep_for(kNetworkSettlingTime);
    TRY(set_link(operation_.init.get(), false));
    return check_connections_are_settled(order_.init);
  }

  Status go_on_with_other_nodes(Status dumped, bool was_cut_short) const {
    if (was_cut_short) {
      end_tcp_repair(survey(order_.init));
    }
    dumped = dumped ? await_other_nodes(order_, JointStage::kDump) : dumped;
    const Status opened = set_link(operation_.init.get(), true);
    return dumped ? opened : dumped;
  }

  // Before CRIU takes hold of it.
  Status while_frozen(StaleNames& stale_names, bool is_still) {
    auto members = survey(order_.init);
    if (is_moving() && holds_what_only_one_may(members)) {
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
        TRY(cut_journal(order_, image_store_, is_moving() ? kYieldImages : kCutJournal));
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
    outcome_.written = outcome_.size - inherited_;
    // If this fails it is told again at the end.
    std::ignore = report(order_, outcome_);
    return {};
  }

  const Operation& operation_;
  const Order& order_;
  const ImageStore image_store_;
  Outcome& outcome_;
  const UsageMeter meter_{order_.cgroup};
  Manifest manifest_;
  std::string images_;
  Bytes estimate_;
  Bytes inherited_;
  std::optional<DivertedPages> pages_;
  bool keeps_lock_ = false;
  bool must_go_ = false;  // it was found to hold what its restored copy will need
};

}  // namespace

Status save(const Operation& operation, Outcome& outcome) { return Saver(operation, outcome).save(); }

}  // namespace bridle::checkpoint
