#include "agent/lifecycle/delivery.h"

#include <sys/epoll.h>

#include <csignal>

#include "agent/core/processes.h"
#include "agent/core/records.h"
#include "agent/launch/guests.h"
#include "common/text/record_text.h"
#include "common/util/pidfd.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

constexpr auto kDeliveryPatience = std::chrono::seconds(10);

std::vector<FileText> texts_for(Core& core, const Job& job) {
  const JobPaths& paths = job.runtime.origin.paths;
  const auto error_file = paths.error ? paths.error : paths.output;
  const Attempt& attempt = job.runtime.attempt;
  if (!paths.report && !(error_file && (attempt.end_reason || attempt.noted_refused_fork))) {
    return {};
  }
  JobRecord record = core.store.with_events(job.record);
  record.id = record.public_id();
  std::vector<FileText> files;
  const auto& desired = job.runtime.desired;
  const bool follows_another_part = desired && desired->follows_another_part;
  const bool is_wide = desired && desired->nodes.size() > 1;
  std::string lines;
  for (const auto& line : end_explanation(record)) {
    const bool is_a_share = is_wide && line == usage_sentence(record.usage);
    lines += fmt::format("bridle: {}{}\n",
                         is_a_share ? fmt::format("on {} ", core.settings.cluster.name) : "", line);
  }
  // A job that will go on must find its file as it left it.
  const bool is_tried_again =
      desired && (desired->stays_frozen || (desired->network && desired->image_generation > 0));
  const bool goes_on =
      job.runtime.vacated || (is_tried_again && attempt.end_reason == EndReason::kLaunchFailed);
  if (error_file && !lines.empty() && !goes_on && !follows_another_part) {
    files.push_back({.path = *error_file, .text = lines, .append = true, .is_shared = is_wide});
  }
  if (paths.report) {
    files.push_back({.path = *paths.report, .text = record_json(record) + "\n"});
  }
  return files;
}

struct Writer {
  HelperProcess process;
  Namespaces namespaces;
  Watch exited;
  Watch patience;
};

// Nothing if the foreground command will do it.
Result<std::shared_ptr<Writer>> start_writer(const Launcher& launcher, const Origin& origin,
                                             Namespaces namespaces, std::vector<FileText> files,
                                             bool same_boot) {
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
                               : host_namespaces(launcher.core.under_systemd));
  }
  const auto writer = std::make_shared<Writer>();
  writer->namespaces = namespaces;
  writer->process = TRY(launcher.helper.start());
  if (const auto sent =
          writer->process.send(DeliveryPlan{act_as(origin.owner, namespaces), std::move(files)});
      !sent) {
    kill_and_reap(writer->process.pidfd.get());
    return Failure(sent.error());
  }
  return writer;
}

void note_failure(Lifecycle& lifecycle, const Job& job, std::string_view cause) {
  carry_out(lifecycle, {.job = job.record.id,
                        .rule = Rule::kReport,
                        .message = fmt::format("its report or last lines were not written: {}", cause)});
}

// The writer's watches hold the writer, until it has exited.
void await_writer(Lifecycle& lifecycle, const JobPtr& job, const std::shared_ptr<Writer>& writer,
                  const std::function<void()>& done) {
  writer->patience = lifecycle.core.loop.after(kDeliveryPatience, [&lifecycle, job, writer, done] {
    writer->patience = {};
    std::ignore = signal_process(writer->process.pidfd.get(), SIGKILL);
    note_failure(lifecycle, *job, "the file system does not answer");
    done();
  });
  writer->exited =
      lifecycle.core.loop.on_ready(writer->process.pidfd.get(), EPOLLIN, [&lifecycle, job, writer, done] {
        writer->exited = {};
        reap(writer->process.pidfd.get());
        if (!std::exchange(writer->patience, {})) {
          return;
        }
        if (const auto refusal = writer->process.outcome()) {
          note_failure(lifecycle, *job, refusal->message);
        }
        done();
      });
}

void deliver(Lifecycle& lifecycle, const JobPtr& job, std::vector<FileText> files,
             std::function<void()> done) {
  lifecycle.core.workers.run(
      [&lifecycle, origin = job->runtime.origin, namespaces = job->namespaces, files = std::move(files)] {
        return start_writer(lifecycle.launcher, origin, namespaces, files,
                            origin.boot_id == lifecycle.core.instance.boot_id);
      },
      [&lifecycle, job, done = std::move(done)](const Result<std::shared_ptr<Writer>>& writer) {
        if (writer && *writer) {
          await_writer(lifecycle, job, *writer, done);
          return;
        }
        if (!writer) {
          note_failure(lifecycle, *job, writer.error().message);
        }
        done();
      });
}

}  // namespace

void deliver_ending(Lifecycle& lifecycle, const JobPtr& job, std::function<void()> done) {
  auto files = job->settled ? std::vector<FileText>() : texts_for(lifecycle.core, *job);
  if (files.empty()) {
    done();
    return;
  }
  deliver(lifecycle, job, std::move(files), std::move(done));
}

void tell_owner(Lifecycle& lifecycle, const JobPtr& job, Open<Rule> rule, const std::string& message,
                std::vector<Fact> evidence) {
  note_verdict(lifecycle.core, *job,
               {.job = job->record.id,
                .rule = std::move(rule),
                .message = message,
                .evidence = std::move(evidence),
                .notify = true});
  const Origin& origin = job->runtime.origin;
  const auto relayed = relayed_streams(origin);
  const std::string file =
      origin.paths.error.value_or(origin.paths.output.value_or(relayed.empty() ? "" : relayed.back()));
  if (!file.empty()) {
    const std::string line =
        fmt::format("bridle: job {}: {}\n", job->record.public_id().text, printable(message));
    deliver(lifecycle, job, {{.path = file, .text = line, .append = true}}, [] {});
  }
}

}  // namespace bridle::agent
