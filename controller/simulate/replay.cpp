#include "controller/simulate/replay.h"

#include <algorithm>
#include <set>

#include "controller/schedule/fair_share.h"

namespace bridle::simulator {
namespace {

Time start_of(const TraceJob& job) { return Time(job.submitted + job.wait.value_or(Duration(0))); }

class Replay {
 public:
  Replay(const Machine& machine, const PlacementSettings& settings) : machine_(machine), settings_(settings) {
    const Resources size{Cpus::whole(machine.node_cpus)};
    for (int64_t node = 0; node < machine.cpus / machine.node_cpus; ++node) {
      hosts_.push_back({.name = std::to_string(node), .offer = size, .size = size, .up = true});
    }
  }

  void run(std::span<TraceJob> jobs) {
    for (const TraceJob& job : jobs) {
      enrol(job);
    }
    while (!jobs.empty() || !ends_.empty()) {
      now_ = std::min(jobs.empty() ? Time::max() : Time(jobs.front().submitted),
                      ends_.empty() ? Time::max() : *ends_.begin());
      ends_.erase(now_);
      bring_up_to_date();
      for (; !jobs.empty() && Time(jobs.front().submitted) == now_; jobs = jobs.subspan(1)) {
        submit(jobs.front());
      }
      for (Decision& decision : schedule({settings_, hosts_, requests_, accounts_, now_, false})) {
        carry_out(std::move(decision));
      }
    }
  }

 private:
  void enrol(const TraceJob& job) {
    const auto given = machine_.shares.find(job.group);
    Bank& bank = accounts_.banks
                     .try_emplace(job.group, Bank{job.group, std::string(kRootBank),
                                                  given == machine_.shares.end() ? 1 : given->second})
                     .first->second;
    if (member_of(bank, job.user) == nullptr) {
      bank.members.push_back({job.user});
    }
  }

  // A job that is wider than a node is spread evenly over as few as will do.
  void submit(TraceJob& job) {
    const int64_t nodes = (job.cpus + machine_.node_cpus - 1) / machine_.node_cpus;
    jobs_.push_back(&job);
    requests_.push_back({.id = {std::to_string(job.line)},
                         .owner = {.user = job.user},
                         .nodes = nodes,
                         .demand = {Cpus::whole((job.cpus + nodes - 1) / nodes)},
                         .duration = job.requested,
                         .bank = job.group});
  }

  void bring_up_to_date() {
    size_t kept = 0;
    for (size_t index = 0; index < jobs_.size(); ++index) {
      const TraceJob& job = *jobs_[index];
      JobRequest& request = requests_[index];
      if (job.wait) {
        request.ran_for = now_ - start_of(job);
        request.duration = job.requested - request.ran_for;
        request.cost = static_cast<double>(job.cpus) *
                       cost_of(settings_.fair_share,
                               {.cpu = std::chrono::round<Duration>(request.ran_for * job.busy),
                                .wall = request.ran_for},
                               Cpus::whole(1), request.rank, request.choice);
      }
      if (job.wait && request.ran_for == job.run) {
        charge(
            settings_.fair_share,
            accounts_.balances.try_emplace({job.group, job.user}, Account{job.group, job.user}).first->second,
            request.cost, job.run, now_);
      } else if (kept++ != index) {
        jobs_[kept - 1] = jobs_[index];
        requests_[kept - 1] = std::move(request);
      }
    }
    jobs_.resize(kept);
    requests_.resize(kept);
  }

  void carry_out(Decision&& decision) {
    JobRequest& request = requests_[decision.request];
    TraceJob& job = *jobs_[decision.request];
    if (decision.kind == Decision::Kind::kStart) {
      request.standing = Standing::kRunning;
      request.placed = std::move(decision.nodes);
      job.wait = now_ - Time(job.submitted);
      ends_.insert(now_ + job.run);
    } else if (decision.ages && !request.aging_since) {
      request.aging_since = now_;
    }
  }

  const Machine& machine_;
  const PlacementSettings& settings_;
  std::vector<Host> hosts_;
  Accounts accounts_;
  Time now_;
  std::vector<TraceJob*> jobs_;  // the live ones, like the requests
  std::vector<JobRequest> requests_;
  std::set<Time> ends_;
};

}  // namespace

void replay(std::vector<TraceJob>& jobs, const Machine& machine, const PlacementSettings& settings) {
  PlacementSettings policy;
  policy.fair_share = settings.fair_share;
  policy.priority = settings.priority;
  Replay(machine, policy).run(jobs);
}

}  // namespace bridle::simulator
