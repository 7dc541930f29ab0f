#include "agent/checkpoints/errands.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "agent/checkpoints/followers.h"
#include "agent/cluster/scratch.h"
#include "agent/jobs/change_limits.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/suspension.h"
#include "agent/launch/guests.h"
#include "checkpoint/network_lock.h"
#include "common/base/files.h"
#include "common/base/pidfd.h"
#include "common/proto/framing.h"
#include "enforce/cgroup/members.h"
#include "enforce/cgroup/side_work.h"

namespace bridle {
namespace {

constexpr auto kCriuWindUp = std::chrono::seconds(30);
constexpr auto kDumpLookInterval = std::chrono::milliseconds(50);
constexpr std::string_view kErrandCgroupSuffix = "-criu";

std::string checkpoint_root(const Node& node) { return node.instance.state_directory + "/checkpoints"; }

// A build tree has a script that finds a CRIU which works.
std::string criu_program(const CheckpointSettings& settings) {
  const std::string beside = program_directory() + "/bridle-criu";
  return settings.criu.value_or(access(beside.c_str(), X_OK) == 0 ? beside : "/usr/sbin/criu");
}

struct Errand {
  HelperProcess process;
  std::string desk;
  std::optional<cgroup::Position> cgroup;
  Namespaces namespaces;  // which it opens through us
  bool timed_out = false;
  bool limited = false;  // by the job's limits on CPU and I/O
  Watch exited;
  Watch patience;
  Watch look;
};

struct Harvest {
  checkpoint::Outcome outcome;
  Fd lock;
};

// If bridle-checkpoint was killed, CRIU is still letting go of the job.
void remove_errand_cgroup(const Node& node, const cgroup::Position& position) {
  const std::string directory = node.layout.directory(position);
  const Instant deadline = instant_now() + kCriuWindUp;
  while (rmdir(directory.c_str()) != 0 && errno == EBUSY && instant_now() < deadline + kCriuWindUp) {
    if (instant_now() > deadline) {
      std::ignore = write_control(directory + "/cgroup.kill", "1");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  node.log.warn_if(cgroup::remove(node.layout, position));
}

Harvest harvest(const HelperProcess& process, const std::string& desk) {
  reap(process.pidfd.get());
  Harvest found{.outcome = {.error = "it was interrupted", .is_nodes_fault = true}};
  auto bytes = read_file(desk + std::string(checkpoint::kOutcomeFile));
  fcntl(process.socket.get(), F_SETFL, O_NONBLOCK);
  while (auto frame = receive_frame(process.socket.get(), kMaxRequestSize)) {
    if (frame->descriptor) {
      found.lock = std::move(frame->descriptor);
    } else {
      bytes = frame->bytes;
    }
  }
  found.outcome = bytes.and_then(checkpoint::decode_outcome).value_or(found.outcome);
  return found;
}

void remove_desk(const std::string& desk) {
  std::error_code ignored;
  std::filesystem::remove_all(desk, ignored);
}

void remove_desk_soon(Node& node, const std::string& desk) {
  node.workers.run(
      [desk] {
        remove_desk(desk);
        return Status();
      },
      [](const Status& /*removed*/) {});
}

int network_of(const Namespaces& namespaces) {
  if (!namespaces) {
    return -1;
  }
  const auto found = std::ranges::find(*namespaces, "net", [](const auto& space) { return space.ref.kind; });
  return found == namespaces->end() ? -1 : found->fd.get();
}

cgroup::Position errand_position(cgroup::Position job) {
  job.unified += kErrandCgroupSuffix;
  for (std::string& path : job.controlled) {
    path += kErrandCgroupSuffix;
  }
  return job;
}

// A save that lets the job run on is the job's own work, however often it asks for one. A vacate is not held
// back, since a deadline or another job waits for it. Nothing for a job that has no such limits.
std::optional<Limits> limits_on_save(const Node& node, const JobPtr& job) {
  if (!job || !job->group || !is_being_dumped(*job) || is_vacating(*job) || job->phase() != Phase::kRunning) {
    return std::nullopt;
  }
  const Limits around = limits_around(node, job);
  const Limits rates{.cpus = around.cpus,
                     .slots = slots_of(job->record.limits),
                     .cores = around.cores,
                     .io_rate = around.io_rate};
  return rates == Limits{.slots = Cpus::whole(1)} ? std::nullopt : std::optional(rates);
}

// It may fail only because the errand has ended meanwhile, or was never limited.
void unlimit_errand(Node& node, Errand& errand) {
  if (std::exchange(errand.limited, false)) {
    node.workers.run([&node, side = *errand.cgroup] { return cgroup::unlimit_side_work(node.layout, side); },
                     [](const Status& /*lifted*/) {});
  }
}

// From then on the errand only copies and syncs the image.
bool criu_has_let_go(const Job& job) {
  const auto progress = progress_of_errand(job);
  return progress && progress->stage != "saving" && job.life.attempt.saves.front().action != Action::kVacate;
}

// `apply_holds` leaves the freezer alone for as long as there is an errand, which may be minutes.
void apply_holds_after_criu(Job& job) {
  const bool frozen = job.phase() == Phase::kRunning && (is_set_aside(job) || has_hold(job, Hold::kGang));
  if (job.freezer_on != frozen && cgroup::set_frozen(*job.group, frozen)) {
    job.freezer_on = frozen;
    notify_observers(job);
  }
}

// For whatever has come up since the dump began, and should not have to wait for its end.
void look_at_dump(Node& node, const JobPtr& job, const std::shared_ptr<Errand>& errand) {
  if (!job->group || !is_being_dumped(*job)) {
    return;
  }
  const bool let_go = criu_has_let_go(*job);
  if (let_go) {
    apply_holds_after_criu(*job);
  }
  const bool is_held_up = is_set_aside(*job) && !has_hold(*job, Hold::kOwner) && !let_go;
  if (is_held_up || is_vacating(*job) || job->phase() != Phase::kRunning) {
    unlimit_errand(node, *errand);
  }
  errand->look =
      node.loop.after(kDumpLookInterval, [&node, job, errand] { look_at_dump(node, job, errand); });
}

// A save that the job's limits have made too slow has the same time again without them.
void await_timeout(Node& node, const std::shared_ptr<Errand>& errand) {
  errand->patience = node.loop.after(node.settings.checkpoint.timeout, [&node, errand] {
    if (errand->limited) {
      unlimit_errand(node, *errand);
      await_timeout(node, errand);
      return;
    }
    errand->timed_out = true;
    std::ignore = signal_process(errand->process.pidfd.get(), SIGKILL);
  });
}

// The desk goes only once its outcome has been acted on, and so is stored.
void collect_errand(Node& node, const JobPtr& job, const std::shared_ptr<Errand>& errand,
                    const ErrandDone& done) {
  errand->exited = {};
  errand->patience = {};
  errand->look = {};
  node.workers.run(
      [&node, errand] {
        if (errand->cgroup) {
          remove_errand_cgroup(node, *errand->cgroup);
        }
        checkpoint::drop_abandoned_network_lock(errand->desk, network_of(errand->namespaces));
        return harvest(errand->process, errand->desk);
      },
      [&node, job, errand, done](Harvest found) {
        if (errand->timed_out && found.outcome.error) {
          found.outcome.error = "it took longer than the site allows (timeout in [checkpoint])";
        }
        if (job) {
          job->life.attempt.errand.reset();
          job->image_lock = found.lock ? std::move(found.lock) : std::move(job->image_lock);
        }
        done(found.outcome);
        remove_desk_soon(node, errand->desk);
      });
}

// Its watches hold the errand, until it has exited.
void await_errand(Node& node, const JobPtr& job, const std::shared_ptr<Errand>& errand,
                  const ErrandDone& done) {
  if (!errand->process.pidfd) {
    collect_errand(node, job, errand, done);
    return;
  }
  await_timeout(node, errand);
  if (job) {
    look_at_dump(node, job, errand);
  }
  errand->exited = node.loop.on_ready(errand->process.pidfd.get(), EPOLLIN, [&node, job, errand, done] {
    collect_errand(node, job, errand, done);
  });
}

Result<Fd> make_side_cgroup(const std::string& directory) {
  mkdir(directory.c_str(), 0755);
  // Beneath Slurm's cgroups, the job's owner could have made it.
  if (struct stat status{}; stat(directory.c_str(), &status) == 0 && status.st_uid != geteuid()) {
    return fail("cannot make the cgroup {}: another user has made it already", directory);
  }
  return open_file(directory, O_RDONLY | O_DIRECTORY);
}

Result<ProcessRef> start_errand(const Node& node, Errand& errand) {
  if (!node.checkpointer) {
    return Failure(node.checkpointer.error());
  }
  mkdir(checkpoint_root(node).c_str(), 0700);
  const Fd cgroup = errand.cgroup ? TRY(make_side_cgroup(node.layout.directory(*errand.cgroup))) : Fd();
  errand.process = TRY(node.checkpointer->start(cgroup.get()));
  return TRY(facts_of(errand.process.pid)).ref;
}

}  // namespace

checkpoint::Order base_order(const Node& node, checkpoint::Task task, const Credentials& owner,
                             const Namespaces& namespaces) {
  const CheckpointSettings& settings = node.settings.checkpoint;
  return {
      .task = task,
      .criu = criu_program(settings),
      .root = checkpoint_root(node),
      .key_file = settings.key_file,
      .keep = settings.generations,
      .desk = fmt::format("{}/desk-{}", checkpoint_root(node), random_name()),
      .owner = owner,
      .namespace_files = namespaces ? act_as(owner, namespaces).namespace_files : std::vector<std::string>()};
}

std::string series_of_key(std::string_view key) { return fmt::format("key-{}", key); }

checkpoint::Order order_for(const Node& node, checkpoint::Task task, const Job& job) {
  const JobRecord& record = job.record;
  const Saving& saving = record.sharing.saving;
  checkpoint::Order order = base_order(node, task, job.life.origin.owner, job.namespaces);
  order.directory = saving.directory;
  order.series =
      saving.key ? series_of_key(*saving.key) : fmt::format("job-{}-{}", node.instance.id, record.id.text);
  order.generation = record.image ? record.image->generation : job.life.terms.value_or(Terms()).generation;
  order.job = {record.public_id(), record.command,        record.limits,    record.usage,
               record.restarts,    job.life.origin.paths, record.directory, record.submitted_at};
  order.transparent = saving.by == SavedBy::kCriu;
  order.cgroup = fmt::format("{}/{}", node.layout.directory(job.life.position), cgroup::kLeaf);
  order.v1_cgroups = v1_cgroups_of(node, job);
  order.init = job.life.attempt.init.value_or(ProcessRef()).pid;
  order.leader = job.life.attempt.leader.value_or(ProcessRef()).pid;
  order.follower_cgroup = follower_cgroup(node, job.life.position);
  order.scratch =
      record.part_of ? std::optional(scratch_of(node.settings.cluster, *record.part_of)) : std::nullopt;
  order.files_limit = node.settings.checkpoint.files;
  order.force = job.life.restores_by_force;
  return order;
}

void run_errand(Node& node, const JobPtr& job, checkpoint::Order order, ErrandDone done) {
  const auto errand = std::make_shared<Errand>();
  errand->desk = order.desk;
  if (job) {
    errand->cgroup = errand_position(job->life.position);
    errand->namespaces = job->namespaces;
  }
  const auto limits = limits_on_save(node, job);
  errand->limited = limits.has_value();
  const std::string follower = order.task == checkpoint::Task::kRestore ? order.follower_cgroup : "";
  node.workers.run(
      [&node, errand, limits, follower]() -> Result<ProcessRef> {
        TRY(follower.empty() ? Fd() : make_side_cgroup(follower));
        const ProcessRef started = TRY(start_errand(node, *errand));
        TRY(limits ? cgroup::limit_side_work(node.layout, *errand->cgroup, *limits) : Status());
        return started;
      },
      [&node, job, errand, order = std::move(order),
       done = std::move(done)](const Result<ProcessRef>& process) {
        const Status ordered = process.and_then([&](const ProcessRef& started) -> Status {
          if (job) {
            job->life.attempt.errand = {errand->desk, started};
            TRY(save(node, *job));
          }
          return errand->process.send_bytes(encode(order));
        });
        if (ordered) {
          await_errand(node, job, errand, done);
          return;
        }
        errand->process.socket = {};
        await_errand(node, job, errand, [done, ordered](const checkpoint::Outcome& /*none*/) {
          done({.error = ordered.error().message, .is_nodes_fault = true});
        });
      });
}

bool rejoin_errand(Node& node, const JobPtr& job, const ErrandDone& done) {
  auto& known = job->life.attempt.errand;
  const auto errand = std::make_shared<Errand>();
  if (known) {
    errand->process.pidfd = reopen(known->process);
  }
  const bool is_running = errand->process.pidfd && !has_exited(errand->process.pidfd.get());
  if (!known || (!is_running && access(known->desk.c_str(), F_OK) != 0)) {
    known.reset();
    return false;
  }
  errand->desk = known->desk;
  errand->cgroup = errand_position(job->life.position);
  errand->namespaces = job->namespaces;
  errand->limited =
      job->group && is_being_dumped(*job) && job->life.attempt.saves.front().action != Action::kVacate;
  await_errand(node, job, errand, done);
  return true;
}

checkpoint::Outcome run_errand_and_wait(const Node& node, const checkpoint::Order& order) {
  constexpr int kErrandPatienceMsec = 50'000;
  Errand errand;
  const Status ordered = start_errand(node, errand).and_then([&](const ProcessRef& /*started*/) {
    return errand.process.send_bytes(encode(order));
  });
  pollfd gone{.fd = errand.process.pidfd.get(), .events = POLLIN};
  poll(&gone, 1, ordered ? kErrandPatienceMsec : 0);
  kill_and_reap(gone.fd);
  const checkpoint::Outcome outcome = harvest(errand.process, order.desk).outcome;
  remove_desk(order.desk);
  return ordered ? outcome : checkpoint::Outcome{.error = ordered.error().message};
}

std::string errand_cgroup(const Node& node, const cgroup::Position& job) {
  return node.layout.directory(errand_position(job));
}

std::optional<Transfer> progress_of_errand(const Job& job) {
  const auto& errand = job.life.attempt.errand;
  const std::string line =
      errand ? read_file(errand->desk + std::string(checkpoint::kProgressFile)).value_or("") : "";
  const auto words = split(line);
  if (words.size() != 3) {
    return std::nullopt;
  }
  return Transfer{std::string(words[2]),
                  {to_number<int64_t>(words[0]).value_or(0)},
                  {to_number<int64_t>(words[1]).value_or(0)}};
}

void clear_abandoned_desks(Node& node) {
  std::set<std::string> desks;
  for (const auto& name : list_directories(checkpoint_root(node)).value_or(std::vector<std::string>())) {
    if (name.starts_with("desk-")) {
      desks.insert(fmt::format("{}/{}", checkpoint_root(node), name));
    }
  }
  for (const auto& job : node.jobs.all()) {
    desks.erase(job->life.attempt.errand.value_or(ErrandRef()).desk);
  }
  for (const std::string& desk : desks) {
    remove_desk_soon(node, desk);
  }
}

}  // namespace bridle
