#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/job_request.h"
#include "tools/bridle/listing.h"
#include "tools/bridle/paths.h"
#include "tools/bridle/views/charts.h"
#include "tools/bridle/views/table.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

constexpr Duration kProgressInterval = std::chrono::milliseconds(150);
constexpr size_t kProgressWidth = 30;

void draw_progress(std::string_view line) {
  std::ignore = write_all(STDERR_FILENO, fmt::format("\r\033[K{}", line));
}

// A Waiter that draws how far the job's image has come, on a terminal.
Waiter with_progress(const JobId& id) {
  if (isatty(STDERR_FILENO) == 0) {
    return wait_readable;
  }
  return [id](int fd, std::optional<Duration> timeout) {
    bool drawn = false;
    while (fd >= 0 && wait_readable(fd, kProgressInterval) == false) {
      const auto shown =
          Client().ask_once(ShowRequest{id}, kProgressInterval).and_then(Client::answer_in<JobReply>);
      if (const auto transfer = shown ? shown->record.transfer : std::nullopt) {
        const double share =
            static_cast<double>(transfer->done.count) / static_cast<double>(transfer->total.count);
        draw_progress(fmt::format("{:<10} {} {}", printable(word_for(transfer->stage)),
                                  bar(std::min(share, 1.0), kProgressWidth), format_size(transfer->done)));
        drawn = true;
      }
    }
    if (drawn) {
      draw_progress("");
    }
    return wait_readable(fd, timeout);
  };
}

Result<int> checkpoint_job(const Invocation& invocation) {
  const JobId id{invocation.operands.front()};
  Reply reply =
      TRY(Client(with_progress(id)).ask(CheckpointRequest{.id = id, .vacate = invocation.has("vacate")}));
  if (std::holds_alternative<Done>(reply)) {
    return 0;
  }
  const JobRecord record = TRY(Client::answer_in<JobReply>(std::move(reply))).record;
  if (record.state == JobState::kCheckpointed) {
    say(fmt::format("{} is checkpointed; {}", job_title(record), how_to_continue(record)));
  } else if (record.sharing.saving.by == SavedBy::kSignal) {
    say(job_title(record) + " has been told to save itself; only it can say when it has");
  } else if (record.image) {
    say(fmt::format("{} is saved, in {}", job_title(record), format_size(record.image->size)));
  }
  return invocation.has("json") ? print_json(record) : 0;
}

// Since it was last asked to go on.
std::optional<std::string> cause_of_failed_restore(const JobRecord& record) {
  std::optional<std::string> cause;
  for (const Event& event : record.events) {
    if (event.action == EventKind::kRestore ||
        (event.rule == Rule::kRequest &&
         (event.action == EventKind::kRelease || event.action == EventKind::kRequeue))) {
      cause.reset();
    } else if (event.action == EventKind::kEnd) {
      cause = printable(event.message);
    }
  }
  return cause;
}

// Those of a job on several nodes come before the event of its restore.
std::vector<std::string> notices_of_restore(const JobRecord& record) {
  auto event = std::find_if(record.events.rbegin(), record.events.rend(),
                            [](const Event& one) { return one.action == EventKind::kRestore; });
  if (event == record.events.rend()) {
    return {};
  }
  event = std::find_if(event, record.events.rend(), [](const Event& one) {
    return one.action != EventKind::kRestore && one.action != EventKind::kStart &&
           (one.action != EventKind::kNotice || is_failed_save(one));
  });
  std::vector<std::string> messages;
  for (const Event& later : std::span(event.base(), record.events.end())) {
    if (later.action == EventKind::kNotice) {
      messages.push_back(printable(later.message));
    }
  }
  return messages;
}

Result<int> restore_job(const Invocation& invocation) {
  RestoreRequest request{
      .id = {invocation.operands.front()}, .limits = invocation.job.limits, .force = invocation.has("force")};
  request.token = TRY(random_token());
  request.output = TRY(absolute_path(invocation, "output", true));
  request.default_output_directory = TRY(current_directory());
  Client client(with_progress(request.id));
  const Accepted accepted = TRY(client.ask_for<Accepted>(request));
  for (const std::string& notice : accepted.notices) {
    say(notice);
  }
  if (accepted.state == JobState::kCheckpointed) {
    say(fmt::format("job {0} waits for room; 'bridle why {0}' says why", request.id.text));
  }
  const JobRecord record =
      TRY(client.ask_for<JobReply>(WaitRequest{request.id, JobState::kCheckpointed})).record;
  if (accepted.state != JobState::kRunning && accepted.state != JobState::kEnded &&
      accepted.state != JobState::kSuspended && record.state == JobState::kCheckpointed) {
    const auto cause = cause_of_failed_restore(record);
    return fail("job {} was not restored{}", request.id.text, cause ? ": " + *cause : "");
  }
  for (const std::string& notice :
       accepted.notices.empty() ? notices_of_restore(record) : std::vector<std::string>()) {
    say(notice);
  }
  if (record.output && !record.array) {
    say("its output goes to " + *record.output);
  }
  return invocation.has("json") ? print_json(record) : 0;
}

Result<int> requeue_jobs(const Invocation& invocation) {
  const std::string token = TRY(random_token());
  return status_of(
      TRY(act_on_jobs(invocation.operands, RequeueRequest{.token = token,
                                                          .only_failed = invocation.has("failed"),
                                                          .limits = invocation.job.limits})));
}

bool is_changeable_limit(const JobOption& option) { return option.changeable && option.show != nullptr; }

Result<int> list_images(bool as_json) {
  Client client;
  auto records = TRY(query<JobList>(client, ImagesRequest{})).records;
  TRY(visit_jobs({.all = true, .with_image = true}, [&](JobRecord&& record) {
    if (record.image && !record.redacted && record.id.text.starts_with(kClusterPrefix)) {
      // It is the controller's, and not for --resume.
      record.sharing.saving.key.reset();
      records.push_back(std::move(record));
    }
    return Status();
  }));
  if (as_json) {
    return print(jobs_json(records));
  }
  Table table("llllrlrl");
  table.add({"ID", "USER", "KEY", "STATE", "NUMBER", "SAVED", "SIZE", "COMMAND"});
  for (const JobRecord& record : records) {
    const Image image = record.image.value_or(Image());
    table.add({record.id.text, record.user, record.sharing.saving.key.value_or("-"),
               std::string(word_for(record.state)), std::to_string(image.generation),
               format_local_time(image.time), format_size(image.size), shell_words(record.command)});
  }
  return print(table.text("", terminal_width()));
}

Result<int> manage_images(const Invocation& invocation) {
  const std::span<const std::string> words = invocation.operands;
  if (words.empty() || (words.front() == "ls" && words.size() == 1)) {
    return list_images(invocation.has("json"));
  }
  if (words.front() != "rm" || words.size() == 1) {
    return misuse("usage: bridle checkpoints ls, or bridle checkpoints rm ID|KEY...");
  }
  const auto directory = TRY(absolute_path(invocation, "checkpoint-dir", true));
  Client client;
  int status = 0;
  for (const std::string& name : words.subspan(1)) {
    if (const auto done = Client::answer_in<Done>(TRY(client.ask(DiscardRequest{name, directory}))); !done) {
      say(done.error().message);
      status = 1;
    }
  }
  return status;
}

}  // namespace

Command checkpoint_command() {
  return {.name = "checkpoint",
          .operands = "ID",
          .summary = "Save a job, and return when its image is on disk",
          .details = "The job must have been started with --checkpoint. If it cannot be saved, it runs on.",
          .min_operands = 1,
          .max_operands = 1,
          .options = {{"vacate", "", "Stop it afterwards"}, kJsonOption},
          .action = checkpoint_job};
}

Command restore_command() {
  return {.name = "restore",
          .operands = "ID",
          .summary = "Continue a job from its checkpoint, and return once it runs",
          .details =
              "It keeps its id and its totals, and has its time limits afresh. Other limits stay as they "
              "were,\nunless they are given here.",
          .min_operands = 1,
          .max_operands = 1,
          .options = {{"output", "FILE",
                       "For a job that wrote to a terminal or a pipe (default: bridle-ID.out)", "o"},
                      {"force", "", "Go on even with files that cannot be put back as they were"},
                      kJsonOption},
          .takes_job_option = is_changeable_limit,
          .action = restore_job};
}

Command requeue_command() {
  return {.name = "requeue",
          .operands = "ID...",
          .summary = "Run ended jobs again, from an image if there is one",
          .details =
              "Each keeps its id, and adds to its output. Jobs that were cancelled because it failed wait "
              "for it again.",
          .min_operands = 1,
          .max_operands = kAnyNumber,
          .options = {{"failed", "", "Only the tasks or jobs that did not succeed"}},
          .takes_job_option = is_changeable_limit,
          .action = requeue_jobs};
}

Command checkpoints_command() {
  return {
      .name = "checkpoints",
      .operands = "ls|rm [ID|KEY...]",
      .summary = "List or remove images",
      .details = "A checkpointed job whose image is removed ends as cancelled.",
      .max_operands = kAnyNumber,
      .options = {{"checkpoint-dir", "DIR", "Where to remove a key that this node has not met"}, kJsonOption},
      .action = manage_images};
}

}  // namespace bridle::cli
