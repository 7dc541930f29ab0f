#include "common/text/option_table.h"

#include <algorithm>
#include <array>
#include <climits>

#include "common/text/option_rows.h"
#include "common/text/sharing_text.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;

constexpr size_t kLongestName = 256;
constexpr size_t kMostDevices = 256;
constexpr size_t kMostWarnings = 16;
constexpr size_t kMostVariables = 4096;
constexpr size_t kLongestVariable = (size_t{128} << 10) - 1;  // what exec takes

Result<Bytes> parse_rate(std::string_view text) {
  text = trim(text);
  return parse_size(text.ends_with("/s") ? text.substr(0, text.size() - 2) : text);
}

Result<Time> parse_stop_time(std::string_view text) {
  return means_unlimited(text) ? Time::max() : parse_time(text, time_now(), Tense::kFuture);
}

constexpr Cpus kLeastCpus{10};  // the kernel's shortest quota in its usual period
constexpr Cpus kMostCpus = Cpus::whole(kMostCores);
constexpr Scalar<Cpus> kCpus{&Limits::cpus, parse_cpus, kLeastCpus, kMostCpus};
constexpr Scalar<Cpus> kSlots{.member = &Limits::slots,
                              .parse = parse_cpus,
                              .least = kLeastCpus,
                              .most = kMostCpus,
                              .may_be_unlimited = false};
constexpr Scalar<Bytes> kMemory{&Limits::memory, parse_size, mebibytes(1), kLargestSize};
constexpr Scalar<Bytes> kSwap{.member = &Limits::swap,
                              .parse = parse_size,
                              .least = mebibytes(1),
                              .most = kLargestSize,
                              .may_be_zero = true};
constexpr Scalar<int64_t> kPids{&Limits::pids, parse_count, 1, 4 << 20};  // the kernel has no more
constexpr Scalar<Bytes> kIoRate{&Limits::io_rate, parse_rate, Bytes{1024}, kLargestSize};
constexpr Scalar<int64_t> kGpus{.member = &Limits::gpus,
                                .parse = parse_count,
                                .least = 0,
                                .most = kMostDevices,
                                .may_be_unlimited = false};
constexpr Scalar<Duration> kCpuTime{&Limits::cpu_time, parse_duration, 1ms, kLongestDuration};
constexpr Scalar<Duration> kWallTime{&Limits::wall_time, parse_duration, 1ms, kLongestDuration};
constexpr Scalar<Time> kStopAt{&Limits::stop_at, parse_stop_time, Time(), kLatestTime - 1us};
constexpr Scalar<Duration> kGrace{.member = &Limits::grace,
                                  .parse = parse_duration,
                                  .least = 0s,
                                  .most = kLongestDuration,
                                  .may_be_unlimited = false};

Status check_text(std::string_view text, size_t longest) {
  if (text.empty()) {
    return fail("it is empty");
  }
  if (text.size() > longest) {
    return fail("{} has {} bytes, and the most is {}", quote(text), text.size(), longest);
  }
  if (text.find('\0') != std::string_view::npos) {
    return fail("{} has a NUL character", quote(text));
  }
  return {};
}

Status check_variable(std::string_view text) {
  TRY(check_text(text, kLongestVariable));
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos || text.find_first_of(" \t\r\n") < equals) {
    return fail("{} is not NAME=VALUE; write it like OMP_NUM_THREADS=4", quote(text));
  }
  return {};
}

Status check_device(std::string_view text) {
  TRY(check_text(text, PATH_MAX - 1));
  if (!text.starts_with('/')) {
    return fail("{} is not an absolute path; write it like /dev/nvidia0", quote(text));
  }
  return {};
}

template <typename Item>
Status check_each(const std::vector<Item>& items, size_t most, auto check) {
  if (items.size() > most) {
    return fail("it is given {} times, and the most is {}", items.size(), most);
  }
  for (const Item& item : items) {
    TRY(check(item));
  }
  return {};
}

Status apply_name(JobOptions& options, std::string_view text) {
  TRY(check_text(text, kLongestName));
  options.name = text;
  return {};
}

Status apply_cores(JobOptions& options, std::string_view text) {
  options.limits.cores = TRY(parse_cores(text));
  return {};
}

Status check_cores(const JobOptions& options) {
  const CoreList& cores = options.limits.cores;
  if (!cores.empty() && (cores.front() < 0 || cores.back() >= kMostCores ||
                         std::ranges::adjacent_find(cores, std::greater_equal()) != cores.end())) {
    return fail("cores must be from 0 to {}, in ascending order, each once", kMostCores - 1);
  }
  return {};
}

std::vector<std::string> show_cores(const Limits& limits) {
  return limits.cores.empty() ? std::vector<std::string>() : std::vector{format_cores(limits.cores)};
}

Status apply_rlimit(JobOptions& options, std::string_view text) {
  const Rlimit rlimit = TRY(parse_rlimit(text));
  std::erase_if(options.limits.rlimits, [&](const Rlimit& held) { return held.resource == rlimit.resource; });
  options.limits.rlimits.push_back(rlimit);
  return {};
}

Status check_rlimits(const JobOptions& options) {
  const std::vector<Rlimit>& rlimits = options.limits.rlimits;
  for (const Rlimit& rlimit : rlimits) {
    TRY(check_rlimit(rlimit));
    if (std::ranges::count(rlimits, rlimit.resource, &Rlimit::resource) > 1) {
      return fail("{} is given twice", rlimit_name(rlimit.resource));
    }
  }
  return {};
}

std::vector<std::string> show_rlimits(const Limits& limits) {
  std::vector<std::string> texts;
  std::ranges::transform(limits.rlimits, std::back_inserter(texts), format_rlimit);
  return texts;
}

Status apply_device(JobOptions& options, std::string_view text) {
  TRY(check_device(text));
  std::erase(options.limits.devices, text);
  options.limits.devices.emplace_back(text);
  return {};
}

Status apply_variable(JobOptions& options, std::string_view text) {
  TRY(check_variable(text));
  options.environment.emplace_back(text);
  return {};
}

Status apply_warning(JobOptions& options, std::string_view text) {
  const Warning warning = TRY(parse_warning(text));
  std::erase(options.sharing.warnings, warning);
  options.sharing.warnings.push_back(warning);
  return {};
}

Status check_save_interval(const JobOptions& options) {
  const auto every = options.sharing.saving.every.value_or(Duration::max());
  if (every < 100ms || (every > kLongestDuration && every != Duration::max())) {
    return fail("it must be from 100ms to {}", format_duration(kLongestDuration));
  }
  return {};
}

Status apply_save_interval(JobOptions& options, std::string_view text) {
  options.sharing.saving.every = TRY(parse_duration(text));
  return check_save_interval(options);
}

constexpr auto kOptions =
    std::to_array<JobOption>({
        {.name = "name",
         .value_name = "NAME",
         .help = "A label for the job",
         .changeable = true,
         .apply = apply_name,
         .check =
             [](const JobOptions& options) {
               return options.name ? check_text(*options.name, kLongestName) : Status();
             }},
        scalar<kCpus>({.name = "cpus",
                       .value_name = "N",
                       .help = "Cap the job's CPU use at N CPUs; fractions are allowed",
                       .changeable = true,
                       .has_ceiling = true}),
        scalar<kSlots>({.name = "slots",
                        .value_name = "N",
                        .help = "The CPUs that the job is entitled to, with no cap (default: --cpus, else 1)",
                        .changeable = true,
                        .has_ceiling = true,
                        .is_grant = true}),
        {.name = "cores",
         .value_name = "LIST",
         .help = "Pin the job to these CPUs, such as 0-3,8",
         .changeable = true,
         .apply = apply_cores,
         .check = check_cores,
         .show = show_cores},
        scalar<kMemory>({.name = "mem",
                         .value_name = "SIZE",
                         .help = "Memory for the whole job, such as 512M or 1.5G",
                         .changeable = true,
                         .has_ceiling = true}),
        scalar<kSwap>({.name = "swap",
                       .value_name = "SIZE",
                       .help = "Swap for the whole job (default with --mem: 0)",
                       .changeable = true,
                       .has_ceiling = true}),
        scalar<kPids>({.name = "pids",
                       .value_name = "N",
                       .help = "Processes and threads at any one time",
                       .changeable = true,
                       .has_ceiling = true}),
        scalar<kIoRate>({.name = "io-rate",
                         .value_name = "SIZE",
                         .help = "Bytes a second to and from disks",
                         .changeable = true,
                         .has_ceiling = true}),
        {.name = "rlimit",
         .value_name = "NAME=SOFT[:HARD]",
         .help = "A limit for each process, such as nofile=1024 or stack=8M",
         .repeats = true,
         .apply = apply_rlimit,
         .check = check_rlimits,
         .show = show_rlimits},
        scalar<kGpus>({.name = "gpus",
                       .value_name = "N",
                       .help = "Let the job open N of the site's GPUs",
                       .has_ceiling = true,
                       .is_grant = true}),
        {.name = "device",
         .value_name = "PATH",
         .help = "Let the job open this managed device",
         .repeats = true,
         .apply = apply_device,
         .check =
             [](const JobOptions& options) {
               return check_each(options.limits.devices, kMostDevices, check_device);
             },
         .show = [](const Limits& limits) { return limits.devices; }},
        scalar<kCpuTime>({.name = "cpu-time",
                          .value_name = "DUR",
                          .help = "End the job after this much CPU time, summed over its processes",
                          .changeable = true,
                          .has_ceiling = true}),
        scalar<kWallTime>({.name = "wall-time",
                           .value_name = "DUR",
                           .help = "End the job after it has run this long, such as 90s or 1h30m",
                           .changeable = true,
                           .has_ceiling = true}),
        scalar<kStopAt>({.name = "stop-at",
                         .value_name = "TIME",
                         .help = "End the job at this time, such as 17:00, +2h or 2031-05-04T17:00",
                         .changeable = true}),
        scalar<kGrace>({.name = "grace",
                        .value_name = "DUR",
                        .help = "The time from SIGTERM to SIGKILL when the job is ended (default: 10s)",
                        .changeable = true,
                        .has_ceiling = true,
                        .is_grant = true}),
        {.name = "warn",
         .value_name = "SIG@DUR",
         .help = "Signal the first process this long before a time limit or stop time",
         .repeats = true,
         .apply = apply_warning,
         .check =
             [](const JobOptions& options) {
               return check_each(options.sharing.warnings, kMostWarnings, check_warning);
             }},
        choice<&Sharing::job_class>({.name = "class",
                                     .value_name = "standby|normal|expedite",
                                     .help = "A job preempts only lower classes; expedite needs a grant"}),
        choice<&Sharing::on_preempt>({.name = "on-preempt",
                                      .value_name = "suspend|checkpoint|requeue|kill",
                                      .help = "What a preemption or a drain does to the job"}),
        choice<&Sharing::on_node_failure>(
            {.name = "on-node-failure",
             .value_name = "requeue|end",
             .help = "If its node goes down under it (default: requeue if it has an image)"}),
        flag<&Sharing::gang>({.name = "gang", .help = "Share CPUs with other gangs by taking turns"}),
        {.name = "checkpoint",
         .value_name = "criu|signal",
         .help = "Let the job be saved: as it is, or by its own signal handlers",
         .apply = [](JobOptions& options,
                     std::string_view text) { return apply_word(options.sharing.saving.by, text); }},
        {.name = "checkpoint-dir",
         .value_name = "DIR",
         .help = "Where its images go",
         .apply =
             [](JobOptions& options, std::string_view text) {
               options.sharing.saving.directory = text;
               return text.empty() ? fail("it is empty") : Status();
             }},
        {.name = "checkpoint-every",
         .value_name = "DUR",
         .help = "Save it at this interval",
         .apply = apply_save_interval,
         .check = check_save_interval},
        {.name = "on-limit",
         .value_name = "kill|checkpoint",
         .help = "What a time limit does to it",
         .apply = [](JobOptions& options,
                     std::string_view text) { return apply_word(options.sharing.saving.on_limit, text); }},
        {.name = "resume",
         .value_name = "KEY",
         .help = "Continue your checkpoint named KEY, or start under that name",
         .apply =
             [](JobOptions& options, std::string_view text) {
               options.sharing.saving.key = text;
               return check_key(text);
             },
         .check =
             [](const JobOptions& options) {
               const auto& key = options.sharing.saving.key;
               return key ? check_key(*key) : Status();
             }},
        {.name = "env",
         .value_name = "NAME=VALUE",
         .help = "Set a variable in the job's environment",
         .repeats = true,
         .apply = apply_variable,
         .check =
             [](const JobOptions& options) {
               return check_each(options.environment, kMostVariables, check_variable);
             }},
    });

}  // namespace

std::span<const JobOption> job_options() { return kOptions; }

Status validate(const JobOptions& options) {
  for (const JobOption& option : kOptions) {
    if (const Status checked = option.check != nullptr ? option.check(options) : Status(); !checked) {
      return fail("--{}: {}", option.name, checked.error().message);
    }
  }
  return {};
}

std::vector<std::pair<std::string_view, std::string>> describe(const Limits& limits) {
  std::vector<std::pair<std::string_view, std::string>> described;
  for (const JobOption& option : kOptions) {
    if (option.show == nullptr) {
      continue;
    }
    for (std::string& text : option.show(limits)) {
      described.emplace_back(option.name, std::move(text));
    }
  }
  return described;
}

}  // namespace bridle
