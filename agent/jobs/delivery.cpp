#include "agent/jobs/delivery.h"

#include <sys/epoll.h>

#include <csignal>

#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/launch/guests.h"
#include "common/base/pidfd.h"
#include "common/base/record_text.h"
#include "common/base/text.h"

namespace bridle {
namespace {

constexpr auto kDeliveryPatience = std::chrono::seconds(10);

std::vector<FileText> texts_for(Node& node, const Job& job) {
  const JobPaths& paths = job.life.origin.paths;
  const auto error_file = paths.error ? paths.error : paths.output;
  const Attempt& attempt = job.life.attempt;
  if (!paths.report && !(error_file && (attempt.end_reason || attempt.noted_refused_fork))) {
    return {};
  }
  JobRecord record = whole_record(node, job);
  record.id = record.public_id();
  std::vector<FileText> files;
  const bool follows_another_part = job.life.terms && job.life.terms->reason.starts_with("its part on");
  std::string lines;
  for (const auto& line : end_explanation(record)) {
    lines += fmt::format("bridle: {}\n", line);
  }
  // A job that will go on must find its file as it left it.
  const bool goes_on = job.life.vacated || (job.life.terms && job.life.terms->stays_frozen &&
                                            attempt.end_reason == EndReason::kLaunchFailed);
  if (error_file && !lines.empty() && !goes_on && !follows_another_part) {
    files.push_back({.path = *error_file, .text = lines, .append = true});
  }
  if (paths.report) {
    files.push_back({.path = *paths.report, .text = record_json(record) + "\n"});
  }
  return files;
}

struct Courier {
  HelperProcess process;
  Namespaces namespaces;
  Watch exited;
  Watch patience;
};

// Nothing if the foreground command will do it.
Result<std::shared_ptr<Courier>> send_courier(const Node& node, const Origin& origin, Namespaces namespaces,
                                              std::vector<FileText> files, bool same_boot) {
  if (origin.foreground && same_boot) {
    if (const Fd foreground = reopen(*origin.foreground); foreground && !has_exited(foreground.get())) {
      return nullptr;
    }
  }
  if (origin.confined) {
    return fail("its caller was confined, and has gone");
  }
  if (!namespaces) {
    // After a reboot, the host's own namespaces are the only ones that could have the files.
    namespaces = TRY(same_boot ? find_namespaces(origin.namespaces, std::nullopt)
                               : host_namespaces(node.under_systemd));
  }
  const auto courier = std::make_shared<Courier>();
  courier->namespaces = namespaces;
  courier->process = TRY(node.helper.start());
  if (const auto sent =
          courier->process.send(DeliveryPlan{act_as(origin.owner, namespaces), std::move(files)});
      !sent) {
    kill_and_reap(courier->process.pidfd.get());
    return Failure(sent.error());
  }
  return courier;
}

void note_failure(Node& node, const Job& job, std::string_view cause) {
  carry_out(node, {.job = job.record.id,
                   .rule = "report",
                   .message = fmt::format("its report or last lines were not written: {}", cause)});
}

// The courier's watches hold the courier, until it has exited.
void await_courier(Node& node, const JobPtr& job, const std::shared_ptr<Courier>& courier,
                   const std::function<void()>& done) {
  courier->patience = node.loop.after(kDeliveryPatience, [&node, job, courier, done] {
    courier->patience = {};
    std::ignore = signal_process(courier->process.pidfd.get(), SIGKILL);
    note_failure(node, *job, "the file system does not answer");
    done();
  });
  courier->exited = node.loop.on_ready(courier->process.pidfd.get(), EPOLLIN, [&node, job, courier, done] {
    courier->exited = {};
    reap(courier->process.pidfd.get());
    if (!std::exchange(courier->patience, {})) {
      return;
    }
    if (const auto refusal = courier->process.outcome()) {
      note_failure(node, *job, refusal->message);
    }
    done();
  });
}

void deliver(Node& node, const JobPtr& job, std::vector<FileText> files, std::function<void()> done) {
  node.workers.run(
      [&node, origin = job->life.origin, namespaces = job->namespaces, files = std::move(files)] {
        return send_courier(node, origin, namespaces, files, origin.boot_id == node.instance.boot_id);
      },
      [&node, job, done = std::move(done)](const Result<std::shared_ptr<Courier>>& courier) {
        if (courier && *courier) {
          await_courier(node, job, *courier, done);
          return;
        }
        if (!courier) {
          note_failure(node, *job, courier.error().message);
        }
        done();
      });
}

}  // namespace

JobRecord whole_record(Node& node, const Job& job) {
  JobRecord record = job.record;
  const auto stored = node.store.events(record.id).value_or(std::vector<Event>());
  record.events.insert(record.events.begin(), stored.begin(), stored.end());
  return record;
}

void deliver_ending(Node& node, const JobPtr& job, std::function<void()> done) {
  auto files = job->settled ? std::vector<FileText>() : texts_for(node, *job);
  if (files.empty()) {
    done();
    return;
  }
  deliver(node, job, std::move(files), std::move(done));
}

void tell_owner(Node& node, const JobPtr& job, std::string rule, const std::string& message) {
  note_verdict(node, *job,
               {.job = job->record.id, .rule = std::move(rule), .message = message, .notify = true});
  const Origin& origin = job->life.origin;
  const auto relayed = relayed_streams(origin);
  const std::string file =
      origin.paths.error.value_or(origin.paths.output.value_or(relayed.empty() ? "" : relayed.back()));
  if (!file.empty()) {
    const std::string line =
        fmt::format("bridle: job {}: {}\n", job->record.public_id().text, printable(message));
    deliver(node, job, {{.path = file, .text = line, .append = true}}, [] {});
  }
}

}  // namespace bridle
