#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/lifecycle/deadlines.h"
#include "agent/lifecycle/warnings.h"
#include "common/text/sharing_text.h"
#include "enforce/cgroup/readings.h"

// What a job asks about itself. The job is known from the caller's cgroup, which it cannot choose.
namespace bridle::agent {
namespace {

constexpr size_t kMostRegistrations = 1024;

Failure invalid(std::string message) { return Failure(Error{std::move(message), EINVAL}); }

Result<JobPtr> own_job(const Core& core, const Call& call) {
  JobPtr job = core.jobs.holding(call.caller->cgroup);
  if (!job) {
    return Failure(Error{"this process is not inside a job", ESRCH});
  }
  return job;
}

// A spawned command can call before the agent has heard that it began.
void once_started(const Call& call, const JobPtr& job, std::function<Status()> action) {
  observe(*job, {call.connection, [call, action = std::move(action)](const Job& changed) {
                   if (changed.phase() != Phase::kStarting) {
                     call.refuse_if(action());
                   }
                   return changed.phase() != Phase::kStarting;
                 }});
}

StatusReply status_of(const Core& core, const JobPtr& job) {
  const Outlook outlook = outlook_of(core, job);
  const auto not_negative = [](std::optional<Duration> left) {
    return left ? std::max(left, {Duration(0)}) : left;
  };
  StatusReply status{.id = job->record.public_id(),
                     .limits = job->record.limits,
                     .cpu_left = not_negative(outlook.cpu_left),
                     .wall_left = not_negative(outlook.wall_left),
                     .stop_at = outlook.stop ? std::optional(outlook.stop->time) : std::nullopt,
                     .stop_cause = outlook.stop ? std::optional(outlook.stop->cause) : std::nullopt,
                     .time_left = time_left(outlook),
                     .restarts = job->record.restarts};
  read_clock(*job, status.usage);
  if (job->group) {
    cgroup::read_usage(*job->group, status.usage);
  }
  return status;
}

void answer_status(Accounting& accounting, const Call& call, const JobPtr& job, bool with_memory) {
  if (!with_memory || !job->group || job->runtime.sampling_has_gap) {
    call.reply(status_of(accounting.core, job));
    return;
  }
  accounting.core.queries.run(
      [&accounting, group = job->group->id()] {
        return accounting.sampler->measure({&group, 1});
      },
      [&accounting, call, job](const Result<std::map<GroupId, Measurement>>& measured) {
        StatusReply status = status_of(accounting.core, job);
        if (measured && !measured->empty() && job->group) {
          combine_usage(*job->group, measured->begin()->second.usage, status.usage);
        }
        call.reply(std::move(status));
      });
}

// The agent will write to it, so the caller must be able to as well.
Result<PipeRef> pipe_of(const RegisterRequest& request, const Fd& descriptor) {
  struct stat status {};
  if (!request.descriptor || fstat(descriptor.get(), &status) != 0 || !S_ISFIFO(status.st_mode) ||
      (fcntl(descriptor.get(), F_GETFL) & (O_ACCMODE | O_PATH)) != O_RDWR) {
    return invalid("a warning's descriptor must be a pipe that is open for reading and writing");
  }
  return PipeRef{.number = *request.descriptor, .device = status.st_dev, .inode = status.st_ino};
}

Result<Registration> registration_of(const Call& call, const RegisterRequest& request, const Fd& descriptor) {
  Registration registration{.channel = request.channel,
                            .process = call.caller->process,
                            .signal = request.signal,
                            .lead = request.lead,
                            .memory_percent = request.memory_percent};
  if (request.channel == Channel::kOption) {
    return invalid("that channel is for --warn");
  }
  if (request.cancel) {
    return registration;
  }
  const bool by_pipe = request.channel == Channel::kPipe;
  if (const Status valid =
          check_warning({by_pipe ? SIGUSR1 : request.signal, request.lead.value_or(Duration(0))});
      !valid) {
    return invalid(valid.error().message);
  }
  if (request.memory_percent && (request.memory_percent < 1 || request.memory_percent > 100)) {
    return invalid("a memory warning comes at 1 to 100 percent of the limit");
  }
  if (by_pipe) {
    registration.pipe = TRY(pipe_of(request, descriptor));
  }
  return registration;
}

Status enter_registration(Core& core, const JobPtr& job, const Registration& registration, bool cancel) {
  auto& registrations = job->runtime.attempt.registrations;
  std::erase_if(registrations, [&](const Registration& held) {
    return held.channel == registration.channel &&
           (held.channel == Channel::kLrm || held.process == registration.process);
  });
  if (registrations.size() >= kMostRegistrations) {
    std::erase_if(registrations, [](const Registration& held) { return kill(held.process.pid, 0) != 0; });
  }
  if (!cancel && registrations.size() >= kMostRegistrations) {
    return Failure(
        Error{fmt::format("a job has at most {} registrations for warnings", kMostRegistrations), ENOSPC});
  }
  if (!cancel) {
    registrations.push_back(registration);
  }
  save_eventually(core, *job);
  review_warnings(core, job);
  // The controller must know how much notice to give.
  for (JobPtr holder = job; holder; holder = core.jobs.parent_of(*holder)) {
    if (holder->runtime.desired) {
      core.job_changed.notify(*holder);
    }
  }
  return {};
}

}  // namespace

Status handle(Api& api, const Call& call, const StatusRequest& request) {
  const JobPtr job = TRY(request.id ? find_live_job(api.core, call, *request.id) : own_job(api.core, call));
  once_started(call, job, [&api, call, weak = std::weak_ptr(job), with_memory = request.with_memory] {
    answer_status(api.accounting, call, weak.lock(), with_memory);
    return Status();
  });
  return {};
}

Status handle(Api& api, const Call& call, const RegisterRequest& request, Fd descriptor) {
  const Registration registration = TRY(registration_of(call, request, std::exchange(descriptor, {})));
  const JobPtr job = TRY(own_job(api.core, call));
  once_started(call, job, [&api, call, weak = std::weak_ptr(job), registration, cancel = request.cancel] {
    return enter_registration(api.core, weak.lock(), registration, cancel).map([&] { call.reply(Done{}); });
  });
  return {};
}

}  // namespace bridle::agent
