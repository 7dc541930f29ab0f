// The order of a restore is what makes it safe:
//   1. The image is where only root can reach it, and has been authenticated if it came from elsewhere.
//   2. The owner rolls the job's files back. Virtual nodes wait until all have done so.
//   3. CRIU makes the processes and opens their files, following no link.
//   4. While they are still root's and have run nothing, the owner's access to all that they hold is checked.
//   5. CRIU gives them their credentials, and lets them go.
//   6. After a migration, the pager loads the memory that CRIU has left out.

#include <algorithm>

#include "checkpoint/criu/criu.h"
#include "checkpoint/criu/image_edits.h"
#include "checkpoint/criu/restore_mounts.h"
#include "checkpoint/criu/two_way_pipes.h"
#include "checkpoint/files/deleted_on_nfs.h"
#include "checkpoint/files/follower.h"
#include "checkpoint/files/rollback.h"
#include "checkpoint/formats/cpu_features.h"
#include "checkpoint/images/barrier.h"
#include "checkpoint/images/file_state.h"
#include "checkpoint/images/image_store.h"
#include "checkpoint/images/layers.h"
#include "checkpoint/isolation/isolation.h"
#include "checkpoint/network/network_lock.h"
#include "checkpoint/network/private_network.h"
#include "checkpoint/paging/pager.h"
#include "checkpoint/survey/access_check.h"
#include "checkpoint/tasks.h"
#include "common/util/cgroup_files.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::checkpoint {
namespace {

constexpr int kMostRestores = 3;

Result<std::optional<ImageStore::Image>> newest_image(const Operation& operation) {
  const Order& order = operation.order;
  const ImageStore image_store(operation);
  auto generations = TRY(image_store.generations());
  std::erase_if(generations, [&](int64_t one) { return order.virtual_node && one > order.generation; });
  if ((generations.empty() ? 0 : generations.back()) < order.generation) {
    return fail(
        "its image, generation {} of {} in {}, has gone; put it back, or give it up with `bridle checkpoints "
        "rm`",
        order.generation, order.series, order.directory.value_or(order.root));
  }
  if (generations.empty()) {
    return std::nullopt;
  }
  return TRY(image_store.fetch(generations.back()));
}

// The processes get back the groups that they had.
Status check_groups(const Credentials& then, const Credentials& now) {
  std::vector<gid_t> groups = then.groups;
  groups.push_back(then.gid);
  for (const gid_t group : groups) {
    if (now.uid != 0 && group != now.gid && std::ranges::count(now.groups, group) == 0) {
      return fail("the job was in the group {}, and its owner is not any more", group);
    }
  }
  return {};
}

Status check_is_same_job(const JobSoFar& saved, const JobSoFar& asked) {
  if (saved.command == asked.command && (!saved.directory || saved.directory == asked.directory)) {
    return {};
  }
  return fail("{}", another_jobs_key(saved, asked));
}

// A file that is still missing is one that --force does without.
std::map<std::string, std::string> other_names_in(const Manifest& manifest) {
  std::map<std::string, std::string> names;
  for (const Alias& alias : manifest.aliases) {
    names[alias.stale] = alias.name;
  }
  const AsOwner acting(manifest.owner);
  for (const HeldFile& file : manifest.held) {
    if (!file.is_closed && !file.is_deleted && file.use >= Use::kRead && file.use != Use::kShare &&
        !state_of(file.path)) {
      names[file.path] = "/dev/null";
    }
  }
  return names;
}

// For the pipes that led out of the job.
Result<Streams> open_replacements(const Order& order, const Manifest& manifest,
                                  std::vector<InheritedFd>& inherited) {
  std::vector<std::string> paths(manifest.streams.size());
  for (size_t index = 0; index < paths.size(); ++index) {
    const bool is_first_use =
        std::ranges::find(manifest.streams, manifest.streams[index]) - manifest.streams.begin() ==
        static_cast<ptrdiff_t>(index);
    if (!manifest.streams[index].empty() && is_first_use) {
      paths[index] =
          index < order.streams.size() && !order.streams[index].empty() ? order.streams[index] : "/dev/null";
    }
  }
  Streams streams = TRY(open_streams(order.owner, paths));
  if (manifest.rest_of_input) {
    streams.front() = TRY(remake_input(*manifest.rest_of_input, order.owner));
  }
  for (size_t index = 0; index < streams.size(); ++index) {
    if (streams.at(index)) {
      inherited.push_back({manifest.streams.at(index), streams.at(index).get()});
    }
  }
  return streams;
}

// By descriptors from before the restore, whose mounts hide the host's /proc.
Bytes memory_restored(const Fd& cgroup, const Fd& proc) {
  std::vector<Member> members;
  for (const pid_t pid : cgroup_processes(".", cgroup.get())) {
    members.push_back({.status = read_file(fmt::format("{}/status", pid), proc.get()).value_or("")});
  }
  return memory_of(members);
}

// Without any, CRIU's file has only its magic numbers.
bool has_terminals(const Manifest& manifest) {
  constexpr int64_t kEmptyImageFile = 8;
  const auto found = std::ranges::find(manifest.files, "tty-info.img", &ImageFile::name);
  return found != manifest.files.end() && found->size > kEmptyImageFile;
}

// `when_made` is called once the processes have their files, and all the memory that CRIU gives them.
Status revive(const Operation& operation, const ImageStore::Image& image, const Fd& lock, bool is_lazy,
              Outcome& outcome, const std::function<Status()>& when_made) {
  const Order& order = operation.order;
  // On a mount that stays unguarded, since a link leads to the image's pre-dump.
  const ImageView images = TRY(view_with_pages(image.directory, image.pages));
  const Fd cgroup = TRY(open_file(order.cgroup, O_RDONLY | O_DIRECTORY));
  const Fd proc = TRY(open_file("/proc", O_RDONLY | O_DIRECTORY));
  RestoreMounts mounts = TRY(RestoreMounts::enter());
  CriuCall call{.kind = CriuCall::Kind::kRestore,
                .images = fmt::format("/proc/self/fd/{}", images.directory.get()),
                .is_lazy = is_lazy,
                .turn = operation.restore_lock.get()};
  const Streams streams = TRY(open_replacements(order, image.manifest, call.inherited));
  TRY(has_terminals(image.manifest) ? RestoreMounts::give_own_terminals() : Status());
  const auto pipes = TRY(remake_two_way_pipes(image.manifest, order.owner, call.inherited));
  for (size_t index = 0; index < pipes.size(); ++index) {
    struct stat status {};
    fstat(pipes[index].get(), &status);
    outcome.pipes.push_back({image.manifest.two_way_pipes[index].name, status.st_dev, status.st_ino});
  }
  Criu criu = TRY(Criu::start(order, {order.cgroup, order.v1_cgroups, call.inherited}));
  pid_t init = 0;
  call.at_stage = [&](std::string_view stage, pid_t tree) -> Status {
    init = tree > 0 ? tree : init;
    if (stage == "post-setup-namespaces") {
      return mounts.guard(init);
    }
    if (stage == "post-restore") {
      TRY(mounts.unguard());
      const auto members = survey(init);
      TRY(check_access(members, order.owner, std::array{criu.log_path()}));
      TRY(when_made());
      outcome.processes = pids_of(members);
      TRY(RestoreMounts::set_last_pid(init, std::ranges::max(outcome.processes, {}, &PidPair::inner).inner));
      return start_follower(operation, proc, lock, &image.manifest);
    }
    if (stage == "pre-resume") {
      drop_noted_network_lock(image.directory);
      release_network_lock(order, 0);
      return outcome.processes.empty() ? fail("CRIU left out the stage at which the job is checked")
                                       : RestoreMounts::hand_over();
    }
    return {};
  };
  call.meanwhile = [&] {
    operation.show_progress(TransferStage::kRestoring, memory_restored(cgroup, proc), image.manifest.size());
  };
  return criu.call(call);
}

// As when another JVM clears away what it takes for a dead one's file.
bool has_lost_a_copied_file(const Manifest& manifest) {
  const AsOwner acting(manifest.owner);
  return std::ranges::any_of(manifest.held, [](const HeldFile& file) {
    return file.copy_at && !file.is_closed && !file.is_deleted && !state_of(file.path);
  });
}

// The agent opens the link once all are restored. Until then, another node would reset the connections.
Status await_peers_files(const Order& order) {
  TRY(set_link(TRY(open_file("/proc/self/ns/net", O_RDONLY)).get(), false));
  return await_other_nodes(order, JointStage::kHold);
}

Status go_on_from(const Operation& operation, const ImageStore::Image& image, const Fd& lock,
                  Outcome& outcome) {
  const Manifest& manifest = image.manifest;
  TRY(check_is_same_job(manifest.job, operation.order.job));
  TRY(check_cpu_has(manifest.cpu_features));
  TRY(check_groups(manifest.owner, operation.order.owner));
  std::optional<Pager> pager = operation.order.is_live ? Pager::start(operation, image) : std::nullopt;
  std::optional<PagesCheck> pages(std::in_place, image.pages,
                                  pager ? files_on_top(manifest.files) : manifest.files);
  const auto check_pages = [&] {
    return pages->await()
               ? Status()
               : ImageStore(operation).refuse(manifest.generation, "a file of its pages has been altered");
  };
  RemadeFiles deleted(manifest);
  Status revived;
  for (int tries = 0; tries < kMostRestores; ++tries) {
    std::ranges::move(TRY(roll_back(operation, image)), std::back_inserter(outcome.notices));
    if (tries == 0) {
      TRY(operation.order.virtual_node ? await_peers_files(operation.order) : Status());
      auto names = TRY(deleted.make(image.directory, operation.order.scratch));
      names.merge(other_names_in(manifest));
      TRY(edit_file_table(image.directory, names));
    }
    revived = revive(operation, image, lock, pager.has_value(), outcome, [&] {
      deleted.remove();
      return check_pages();
    });
    if (revived || !outcome.processes.empty() || operation.order.virtual_node || !pages->await() ||
        (!pager && !has_lost_a_copied_file(manifest))) {
      break;
    }
    // Not every kernel and CRIU can restore lazily.
    if (pager) {
      pager.reset();
      pages.emplace(image.pages, files_in_layers(manifest.files));
    }
  }
  if (!revived) {
    kill_job(operation.order);
  }
  TRY(check_pages());
  outcome.deferred = revived && pager ? pager->leave() : Bytes();
  return revived;
}

// A restore reads every node's manifest. Each node has made its store by the time that all are here.
Status check_directory_is_shared(const Operation& operation) {
  const Order& order = operation.order;
  TRY(await_other_nodes(order, JointStage::kHold));
  const size_t next = (order.virtual_node->index + 1) % order.virtual_node->addresses.size();
  return ImageStore(operation, next).exists()
             ? Status()
             : fail("its nodes do not share {}; give it a --checkpoint-dir that they do",
                    printable(*order.directory));
}

// The job will join its follower's mounts.
Status prepare_start(const Operation& operation, const Fd& lock) {
  const Fd proc = TRY(open_file("/proc", O_RDONLY | O_DIRECTORY));
  const RestoreMounts mounts = TRY(RestoreMounts::enter());
  return start_follower(operation, proc, lock, nullptr);
}

}  // namespace

Status restore(const Operation& operation, Outcome& outcome) {
  const Fd lock = TRY(ImageStore(operation).request());
  const auto image = TRY(newest_image(operation));
  if (!image) {
    TRY(operation.order.virtual_node ? check_directory_is_shared(operation) : Status());
    return prepare_start(operation, lock);
  }
  const Manifest& manifest = image->manifest;
  if (manifest.criu.has_value() != operation.order.transparent) {
    return fail("its checkpoint was made with --checkpoint {}; give that again",
                manifest.criu ? "criu" : "signal");
  }
  TRY(manifest.criu ? go_on_from(operation, *image, lock, outcome) : prepare_start(operation, lock));
  outcome.leader = manifest.leader;
  outcome.generation = manifest.generation;
  outcome.time = manifest.time;
  outcome.size = manifest.size();
  outcome.job = manifest.job;
  return {};
}

}  // namespace bridle::checkpoint
