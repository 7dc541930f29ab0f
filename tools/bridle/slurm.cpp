#include "tools/bridle/slurm.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/client/output.h"
#include "tools/compat/dialects/slurm.h"

namespace bridle::cli {
namespace {

using namespace std::chrono_literals;

// A number, so that it is safe in a command.
std::optional<uint64_t> number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? to_number(text) : std::nullopt;
}

// Our own jobs have Slurm's variables too, if they were asked for in its terms.
std::optional<uint64_t> slurm_job() {
  const auto job = number_in("SLURM_JOB_ID");
  return job != number_in(compat::slurm::kOwnJobVariable) ? job : std::nullopt;
}

// One task of an array has the array's own id, which would stand for them all.
std::string own_slurm_id() {
  const auto array = number_in("SLURM_ARRAY_JOB_ID");
  const auto index = number_in("SLURM_ARRAY_TASK_ID");
  return array && index ? fmt::format("{}_{}", *array, *index) : std::to_string(slurm_job().value_or(0));
}

// Without the variables by which users filter and format Slurm's lists.
Result<std::string> ask_slurm(const std::string& command) {
  const std::string line =
      R"(unset $(env | grep -oE '^S(QUEUE|INFO)_[A-Z_]+'); )" + command + " 2>&1 </dev/null";
  FILE* output = popen(line.c_str(), "re");  // NOLINT(cert-env33-c): it holds no user's text
  if (output == nullptr) {
    return fail_errno("cannot run `{}`", command);
  }
  const std::string text(trim(read_all(fileno(output)).value_or("")));
  return pclose(output) == 0 ? Result<std::string>(text) : fail("`{}` failed: {}", command, text);
}

// Nothing for a job without a time limit.
Result<std::optional<Time>> slurm_end_time(uint64_t job) {
  const std::string answer = TRY(ask_slurm(fmt::format(
      "SLURM_TIME_FORMAT=%s squeue --all --noheader --jobs {} --format '%A %e'", own_slurm_id())));
  if (!keyed_text(answer, std::to_string(job))) {
    return fail("squeue does not list job {}, so its time limit is unknown and it could not be saved in time",
                job);
  }
  const auto seconds = keyed_number(answer, std::to_string(job));
  return seconds ? std::optional(Time(std::chrono::seconds(*seconds))) : std::nullopt;
}

Status check_is_shared(const std::string& directory) {
  std::filesystem::path present = directory;
  struct statfs disk {};
  while (statfs(present.c_str(), &disk) != 0 && present.has_relative_path()) {
    present = present.parent_path();
  }
  constexpr auto kOnOneNode =
      std::to_array<int64_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC});
  const auto has_other_nodes = [] {
    return split(ask_slurm("sinfo --noheader --Node --format %N | sort -u").value_or("")).size() > 1;
  };
  if (disk.f_type == TMPFS_MAGIC || (std::ranges::count(kOnOneNode, disk.f_type) > 0 && has_other_nodes())) {
    return fail(
        "--checkpoint-dir: {} is on this node's own {}, which other nodes cannot read; choose a shared file "
        "system",
        quote(directory), disk.f_type == TMPFS_MAGIC ? "memory" : "disk");
  }
  return {};
}

Result<Duration> time_to_vacate(const Invocation& invocation, Duration left) {
  if (const auto text = invocation.value("vacate-ahead")) {
    const auto ahead = parse_duration(*text);
    return ahead ? ahead : fail("--vacate-ahead: {}", ahead.error().message);
  }
  return std::min<Duration>(std::clamp<Duration>(left / 10, 20s, 10min), left / 2);
}

}  // namespace

Status fit_into_slurm_job(const Invocation& invocation, RunRequest& request) {
  const auto job = slurm_job();
  if (!job) {
    return invocation.has("requeue") || invocation.has("vacate-ahead")
               ? fail(
                     "--requeue and --vacate-ahead are for a batch job of Slurm's, and SLURM_JOB_ID names "
                     "none; in a job of Bridle's own, use #BRIDLE --on-limit checkpoint")
               : Status();
  }
  Sharing& sharing = request.options.sharing;
  Saving& saving = sharing.saving;
  if (invocation.has("requeue") && !saving.key) {
    saving.key = fmt::format("slurm-{}", *job);
  }
  request.portable = saving.key.has_value();
  TRY(request.portable && saving.directory ? check_is_shared(*saving.directory) : Status());
  const bool saves = asks_for_checkpoints(sharing);
  const auto end = saves || !sharing.warnings.empty() ? TRY(slurm_end_time(*job)) : std::nullopt;
  if (!end || *end >= kLatestTime) {
    return {};
  }
  const Duration left = *end - time_now();
  const Duration ahead = saves ? TRY(time_to_vacate(invocation, left)) : 0s;
  if (ahead >= left) {
    return fail(
        "Slurm ends this job at {}, which leaves it no time to run; ask Slurm for more, or lower "
        "--vacate-ahead",
        format_local_time(*end));
  }
  auto& stop_at = request.options.limits.stop_at;
  stop_at = std::min(stop_at.value_or(Time::max()), *end - ahead);
  if (saves) {
    saving.on_limit = saving.on_limit.value_or(OnLimit::kCheckpoint);
  }
  return {};
}

Status requeue_slurm_job() {
  const std::string job = own_slurm_id();
  say(fmt::format("asking Slurm to requeue its job {}", job));
  return ask_slurm(fmt::format("scontrol requeue {}", job)).map([](const std::string& /*said*/) {});
}

}  // namespace bridle::cli
