// The tables of the rules that protect the host.

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "agent/settings/schema.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostSteps = 16;
constexpr size_t kMostExemptPrograms = 256;
constexpr size_t kLongestAdvice = 900;

Result<double> parse_number(std::string_view text, double least, double most) {
  double number = 0;
  text = trim(text);
  const auto parsed = std::from_chars(text.begin(), text.end(), number);
  if (parsed.ec != std::errc() || parsed.ptr != text.end() || !(least <= number && number <= most)) {
    return fail("{} is not a number from {} to {}{}", quote(text), least, most,
                most == 1 ? "; write 90% as 0.9" : "");
  }
  return number;
}

auto number_from(double least, double most) {
  return [=](const TomlValue& value) -> Result<double> {
    return parse_number(TRY(read_text(value)), least, most);
  };
}

auto remedy_among(std::vector<std::string_view> words) {
  return [words = std::move(words)](const TomlValue& value) -> Result<Remedy> {
    return from_word<Remedy>(words.at(TRY(read_choice(value, words)))).value();
  };
}

// LSF's LSB_CPU_USAGE_ENF_CONTROL, whose manual also shows each value in angle brackets.
Status read_control(const TomlValue& value, Settings& settings) {
  const std::string text = TRY(read_text(value));
  const auto parts = split(text, ":<> ");
  if (parts.size() != 3 || std::ranges::count(text, ':') != 2) {
    return fail("{} is not LOAD:UTILIZATION:SECONDS, such as \"1.5:0.9:30\"", quote(text));
  }
  CpuOffenderSettings& rule = settings.cpu_offender;
  rule.load_per_cpu = TRY(parse_number(parts[0], 0, 1e6));
  rule.utilization = TRY(parse_number(parts[1], 0, 1));
  const std::chrono::duration<double> seconds(TRY(parse_number(parts[2], 0.1, 86400)));
  rule.interval = std::chrono::round<Duration>(seconds);
  return {};
}

Result<UidRange> read_uids(const TomlValue& value) {
  const UidRange range = TRY(read_uid_range<UidRange>(value));
  if (range.first == 0) {
    return fail("{} takes in root; start it at the first ordinary user, such as 1000", quote(value.text));
  }
  return range;
}

Result<std::vector<Remedy>> read_steps(const TomlValue& value) {
  std::vector<Remedy> steps;
  for (const TomlValue& item : items_of(value)) {
    steps.push_back(TRY(remedy_among({"warn", "throttle", "kill"})(item)));
  }
  if (steps.empty() || steps.size() > kMostSteps || !std::is_sorted(steps.begin(), steps.end())) {
    return fail(
        "it must have from 1 to {} steps, the mildest first, such as [\"warn\", \"throttle\", \"kill\"]",
        kMostSteps);
  }
  return steps;
}

Result<std::vector<std::string>> read_programs(const TomlValue& value) {
  std::vector<std::string> paths;
  for (const TomlValue& item : items_of(value)) {
    paths.push_back(TRY(read_path(item)));
  }
  if (paths.size() > kMostExemptPrograms) {
    return fail("it has {} programs, and the most is {}", paths.size(), kMostExemptPrograms);
  }
  return paths;
}

auto none_or(Result<std::vector<std::string>> (*read)(const TomlValue&)) {
  return [read](const TomlValue& value) {
    return items_of(value).empty() ? std::vector<std::string>() : read(value);
  };
}

Result<std::vector<std::string>> read_command(const TomlValue& value) {
  std::vector<std::string> words;
  for (const TomlValue& item : items_of(value)) {
    words.push_back(TRY(words.empty() ? read_path(item) : read_text(item)));
  }
  if (value.kind != TomlValue::Kind::kList && words.front().find(' ') != std::string::npos) {
    return fail(
        "no shell splits {}; write it as a list of words, such as [\"/usr/bin/logger\", \"-t\", \"bridle\"]",
        quote(words.front()));
  }
  return words;
}

// It is shown as one paragraph, however it was laid out in the file.
Result<std::optional<std::string>> read_advice(const TomlValue& value) {
  const std::string text = TRY(read_text(value));
  if (text.size() > kLongestAdvice) {
    return fail("it has {} bytes, and the most is {}", text.size(), kLongestAdvice);
  }
  const auto words = split(text, " \t\r\n");
  return words.empty() ? std::nullopt : std::optional(fmt::format("{}", fmt::join(words, " ")));
}

Status check_control(const Settings& /*settings*/, const std::set<std::string>& given) {
  for (const char* other : {"load_per_cpu", "utilization", "interval"}) {
    if (given.contains("control") && given.contains(other)) {
      return fail("both control and {} give that value; keep one of them", other);
    }
  }
  return {};
}

Status check_login(const Settings& settings, const std::set<std::string>& given) {
  const LoginSettings& login = settings.login;
  if (!given.contains("uids")) {
    return fail("it needs uids, the users that it applies to, such as \"1000-59999\"");
  }
  if (!login.cpus && !login.memory && !login.io_rate && !login.process_cpu_time && !login.memory_max) {
    return fail("it has nothing to act on; set cpus, memory, io_rate, process_cpu_time or memory_max");
  }
  if (login.memory_max && login.memory > login.memory_max) {
    return fail("memory is more than memory_max, so it could never be reached");
  }
  return login.cpus && login.throttle_cpus > login.cpus
             ? fail("throttle_cpus is more than cpus, so it would hold no one within that")
             : Status();
}

SettingsTable cpu_offender_table() {
  using Rule = CpuOffenderSettings;
  const auto of = [](auto... arguments) { return key<&Settings::cpu_offender>(arguments...); };
  const auto window = quantity(parse_duration, 100ms, 24h);
  return {.name = "cpu_offender",
          .keys = {{"control", read_control},
                   of("load_per_cpu", &Rule::load_per_cpu, number_from(0, 1e6)),
                   of("utilization", &Rule::utilization, number_from(0, 1)),
                   of("interval", &Rule::interval, window),
                   of("load_window", &Rule::load_window, window),
                   of("utilization_window", &Rule::utilization_window, window),
                   of("min_cpu_per_slot", &Rule::min_cpu_per_slot, number_from(0, 1e6)),
                   of("action", &Rule::action,
                      remedy_among({"warn", "throttle", "suspend", "checkpoint", "kill"})),
                   of("dry_run", &Rule::dry_run, read_boolean)},
          .turn_on = [](Settings& settings) { settings.cpu_offender.on = true; },
          .check = check_control};
}

SettingsTable memory_pressure_table() {
  using Rule = MemoryPressureSettings;
  const auto of = [](auto... arguments) { return key<&Settings::memory_pressure>(arguments...); };
  return {.name = "memory_pressure",
          .keys = {of("stall", &Rule::stall, number_from(0.001, 1)),
                   of("window", &Rule::window, quantity(parse_duration, 500ms, 10s)),
                   of("available", &Rule::available, number_from(0.001, 1)),
                   of("recovery", &Rule::recovery, quantity(parse_duration, 1s, 24h)),
                   of("action", &Rule::action, remedy_among({"warn", "suspend", "checkpoint", "kill"})),
                   of("dry_run", &Rule::dry_run, read_boolean)},
          .turn_on = [](Settings& settings) { settings.memory_pressure.on = true; }};
}

SettingsTable idle_table() {
  using Rule = IdleSettings;
  const auto of = [](auto... arguments) { return key<&Settings::idle>(arguments...); };
  return {.name = "idle",
          .keys = {of("after", &Rule::after, quantity(parse_duration, 500ms, std::chrono::days(365))),
                   of("cpu_per_slot", &Rule::cpu_per_slot, number_from(0, 1)),
                   of("action", &Rule::action, remedy_among({"warn", "suspend", "kill"})),
                   of("dry_run", &Rule::dry_run, read_boolean)},
          .turn_on = [](Settings& settings) { settings.idle.on = true; }};
}

SettingsTable login_table() {
  using Rule = LoginSettings;
  const auto of = [](auto... arguments) { return key<&Settings::login>(arguments...); };
  const auto cpus = quantity(parse_cpus, Cpus{10}, Cpus::whole(kMostCores));
  const auto memory = quantity(parse_size, mebibytes(1), kLargestSize);
  const auto span = quantity(parse_duration, 200ms, std::chrono::days(365));
  return {
      .name = "login",
      .keys = {of("uids", &Rule::uids, read_uids), of("cpus", &Rule::cpus, cpus),
               of("memory", &Rule::memory, memory),
               of("io_rate", &Rule::io_rate, quantity(parse_size, Bytes{1024}, kLargestSize)),
               of("process_cpu_time", &Rule::process_cpu_time, span),
               of("memory_max", &Rule::memory_max, memory), of("throttle_cpus", &Rule::throttle_cpus, cpus),
               of("window", &Rule::window, span), of("recovery", &Rule::recovery, span),
               of("remember", &Rule::remember, quantity(parse_duration, 0s, std::chrono::days(365))),
               of("steps", &Rule::steps, read_steps), of("exempt_jobs", &Rule::exempt_jobs, read_boolean),
               of("exempt_programs", &Rule::exempt_programs, read_programs),
               of("exempt_users", &Rule::exempt_users, none_or(read_users)).naming(Referent::kUsers),
               of("exempt_groups", &Rule::exempt_groups, none_or(read_groups)).naming(Referent::kGroups),
               of("dry_run", &Rule::dry_run, read_boolean)},
      .turn_on = [](Settings& settings) { settings.login.on = true; },
      .check = check_login};
}

Status check_owner(const Settings& settings, const std::set<std::string>& /*given*/) {
  return settings.cluster.on
             ? Status()
             : fail("it lends this node to a cluster, and there is no [cluster]; join one first");
}

SettingsTable owner_table() {
  using Rule = OwnerSettings;
  const auto of = [](auto... arguments) { return key<&Settings::owner>(arguments...); };
  const auto span = quantity(parse_duration, 500ms, std::chrono::days(365));
  return {.name = "owner",
          .keys = {of("idle", &Rule::idle, span), of("resume", &Rule::resume, span),
                   of("vacate", &Rule::vacate, quantity(parse_duration, 0s, Duration::max())),
                   of("load", &Rule::load, quantity(parse_cpus, Cpus{10}, Cpus::max()))},
          .turn_on = [](Settings& settings) { settings.owner.on = true; },
          .check = check_owner};
}

SettingsTable hooks_table() {
  const auto of = [](auto... arguments) { return key<&Settings::hooks>(arguments...); };
  return {
      .name = "hooks",
      .keys = {of("prolog", &HookSettings::prolog, read_command).naming(Referent::kProgram),
               of("epilog", &HookSettings::epilog, read_command).naming(Referent::kProgram),
               of("health", &HookSettings::health, read_command).naming(Referent::kProgram),
               of("health_interval", &HookSettings::health_interval, quantity(parse_duration, 100ms, 24h)),
               of("timeout", &HookSettings::timeout, quantity(parse_duration, 100ms, 24h))}};
}

SettingsTable notify_table() {
  using Rule = NotifySettings;
  const auto of = [](auto... arguments) { return key<&Settings::notify>(arguments...); };
  return {.name = "notify",
          .keys = {of("terminals", &Rule::terminals, read_boolean), of("mail", &Rule::mail, read_boolean),
                   of("sendmail", &Rule::sendmail, read_path).naming(Referent::kProgram),
                   of("command", &Rule::command, read_command).naming(Referent::kProgram),
                   of("advice", &Rule::advice, read_advice),
                   of("interval", &Rule::interval, quantity(parse_duration, 0s, 24h)),
                   of("timeout", &Rule::timeout, quantity(parse_duration, 100ms, 1h))}};
}

}  // namespace

std::vector<SettingsTable> guard_tables() {
  return {cpu_offender_table(), memory_pressure_table(), idle_table(), login_table(),
          owner_table(),        notify_table(),          hooks_table()};
}

}  // namespace bridle
