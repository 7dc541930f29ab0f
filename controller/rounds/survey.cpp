#include "controller/rounds/survey.h"

#include "controller/rounds/gathering.h"
#include "controller/rounds/hosts.h"

namespace bridle::controller {
namespace {

// The loop does its share in slices, so that no round waits for long.
constexpr size_t kJobsInASlice = 1000;

// Jobs may start, change or end while it is under way.
class Survey : public std::enable_shared_from_this<Survey> {
 public:
  explicit Survey(Cluster& cluster) : cluster_(cluster) {}

  void begin() {
    in_slice(
        [this] {
          candidates_ = find_candidates(cluster_, Depth::kWhole);
          requests_.reserve(candidates_.size());
        },
        &Survey::collect);
  }

 private:
  void in_slice(const std::function<void()>& work, void (Survey::*next)()) {
    const Instant began = instant_now();
    work();
    cost_ += instant_now() - began;
    cluster_.survey.next_slice =
        cluster_.loop.after(Duration(0), [self = shared_from_this(), next] { (*self.*next)(); });
  }

  void collect() {
    const size_t end = std::min(requests_.size() + kJobsInASlice, candidates_.size());
    in_slice(
        [&] {
          while (requests_.size() < end) {
            requests_.push_back(request_for(cluster_, candidates_[requests_.size()], now_));
          }
        },
        end < candidates_.size() ? &Survey::collect : &Survey::decide);
  }

  void decide() {
    const std::span<const Host> hosts = hosts_of(cluster_);
    cluster_.survey.worker.run(
        [settings = cluster_.settings.placement, hosts = std::vector(hosts.begin(), hosts.end()),
         requests = std::move(requests_), accounts = cluster_.accounting.accounts, now = now_]() mutable {
          const Instant began = instant_now();
          std::vector<Decision> decisions = schedule({settings, hosts, requests, accounts, now});
          requests = std::vector<JobRequest>();
          return std::pair(std::move(decisions), instant_now() - began);
        },
        [self = shared_from_this()](std::pair<std::vector<Decision>, Duration> outcome) {
          self->decisions_ = std::move(outcome.first);
          self->cost_ += outcome.second;
          self->spread();
        });
  }

  void take(Decision&& decision) {
    const auto& [arrival, job, task, hidden] = candidates_[decision.request];
    // An array stands in the queue where its first task does.
    if (!job->is_waiting() || std::exchange(last_, job.get()) == job.get()) {
      return;
    }
    if (decision.kind == Decision::Kind::kStart || decision.time == now_) {
      cluster_.queue.singled_out[arrival] = job;
    }
    if (decision.kind == Decision::Kind::kWait) {
      job->position = ++position_;
      job->estimated_start = decision.time;
      take_outlook(*job, decision, position_ == 1);
      job->waiting_for = reasons_in(std::move(decision));
      job->is_explained = true;
    }
  }

  void spread() {
    const size_t end = std::min(taken_ + kJobsInASlice, decisions_.size());
    in_slice(
        [&] {
          for (; taken_ < end; ++taken_) {
            take(std::move(decisions_[taken_]));
          }
        },
        end < decisions_.size() ? &Survey::spread : &Survey::finish);
  }

  void finish() {
    SurveyState& state = cluster_.survey;
    state.is_under_way = false;
    state.ended = instant_now();
    state.cost = cost_;
    state.next_slice = {};
  }

  Cluster& cluster_;
  const Time now_ = time_now();
  std::vector<Candidate> candidates_;
  std::vector<JobRequest> requests_;
  std::vector<Decision> decisions_;
  size_t taken_ = 0;
  const ClusterJob* last_ = nullptr;
  int64_t position_ = 0;
  Duration cost_{};
};

}  // namespace

void survey_if_due(Cluster& cluster) {
  // So it takes a two-hundredth of a core, or a twentieth while people watch the queue.
  constexpr int kUsualPause = 200;
  constexpr int kPauseWhileWanted = 20;
  SurveyState& state = cluster.survey;
  if (state.is_needed && !state.is_under_way &&
      instant_now() >= state.ended + state.cost * (state.is_wanted ? kPauseWhileWanted : kUsualPause)) {
    state.is_under_way = true;
    state.is_needed = state.is_wanted = false;
    std::make_shared<Survey>(cluster)->begin();
  }
}

void take_outlook(ClusterJob& job, const Decision& decision, bool is_first) {
  job.planned_reason = decision.is_over_a_limit ? WaitReason::kLimit
                       : is_first               ? WaitReason::kResources
                                                : WaitReason::kPriority;
  job.priority = decision.priority;
}

std::vector<std::string> reasons_in(Decision&& decision) {
  decision.further_reasons.insert(decision.further_reasons.begin(), std::move(decision.reason));
  return std::move(decision.further_reasons);
}

}  // namespace bridle::controller
