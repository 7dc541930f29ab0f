#include "controller/rounds/mail.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "common/text/array_text.h"
#include "common/text/efficiency_text.h"
#include "common/text/record_text.h"

namespace bridle::controller {
namespace {

constexpr size_t kMostUnsentMail = 100'000;

// Only one node is asked while it is up, since that node knows what it has sent already.
void send_mail(Cluster& cluster, UnsentMail& mail) {
  const auto is_up = [](const auto& member) { return member.second.is_up; };
  auto sender = cluster.members.find(mail.node);
  sender = sender != cluster.members.end() && is_up(*sender) ? sender
                                                             : std::ranges::find_if(cluster.members, is_up);
  if (sender != cluster.members.end()) {
    mail.node = sender->first;
    cluster.round.orders[mail.node].mail.push_back(mail.about);
  }
}

void post(Cluster& cluster, const ClusterJob& job, EventKind kind, std::string message,
          const std::vector<std::string>& advice = {}) {
  if (cluster.mail.size() >= kMostUnsentMail) {
    cluster.log.warn(
        fmt::format("the mail of job {} was dropped: too much waits for a node", job.record.id.text));
    return;
  }
  const Time time =
      std::max(time_now(), cluster.mail.empty() ? Time() : cluster.mail.rbegin()->first + Duration(1));
  Event event{.time = time, .action = kind, .rule = Rule::kMail, .message = std::move(message)};
  if (!advice.empty()) {
    event.advice = fmt::format("{}", fmt::join(advice, "; "));
  }
  send_mail(cluster, cluster.mail[time] = {{job.record.id, job.record.uid, job.record.user, event},
                                           job.runtime.submitted_on.value_or("")});
}

}  // namespace

void post_mail(Cluster& cluster, ClusterJob& job) {
  const auto wants = [&](MailOn kind) { return std::ranges::count(job.runtime.mail, kind) > 0; };
  const JobRecord& record = job.record;
  if (wants(MailOn::kStart) && record.started_at && (record.array || record.state != JobState::kQueued) &&
      !std::exchange(job.runtime.has_mailed_start, true)) {
    post(cluster, job, EventKind::kStart,
         record.array ? fmt::format("the first task of {} started", job_title(record))
                      : fmt::format("{} started on {}", job_title(record), fmt::join(record.nodes, ", ")));
  }
  if (record.state == JobState::kEnded && cluster.jobs.contains(record.id) &&
      (wants(MailOn::kEnd) || (wants(MailOn::kFail) && !record.has_succeeded()))) {
    const JobRecord whole = cluster.store.with_events(record);
    post(cluster, job, record.has_succeeded() ? EventKind::kFinish : EventKind::kEnd,
         fmt::format("{}", fmt::join(summary(whole), "; ")), efficiency_summary(whole));
  }
}

void repeat_mail(Cluster& cluster) {
  size_t count = 0;
  for (auto& [time, mail] : cluster.mail) {
    if (time < time_now() - kHeartbeat && ++count <= kMostPartsInAMessage) {
      send_mail(cluster, mail);
    }
  }
}

}  // namespace bridle::controller
