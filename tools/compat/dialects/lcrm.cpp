// The #PSUB lines of LLNL's LCRM.
#include <algorithm>
#include <array>

#include "common/text/file_patterns.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/compat/dialects/dialects.h"
#include "tools/compat/dialects/environments.h"

namespace bridle::compat {
namespace {

using Value = const std::string&;

// "90" is minutes and "60:00" hours and minutes, unless it has a unit.
Result<Duration> parse_lcrm_time(Value text) {
  return text.find_first_of("dhms") != std::string::npos
             ? parse_duration(text)
             : parse_clock(
                   text,
                   std::ranges::count(text, ':') == 2 ? std::chrono::seconds(1) : std::chrono::minutes(1), 3,
                   "90 (minutes), 60:00 or 2h");
}

template <JobClass Class>
Status set_class(Draft& draft, Value /*value*/) {
  draft.request.options.sharing.job_class = Class;
  return {};
}

Status set_exemptions(Draft& draft, Value /*value*/) {
  for (const std::string_view word : words_of(Cap{})) {
    draft.request.wishes.exempt.push_back(*from_word<Cap>(word));
  }
  return {};
}

constexpr auto kLcrmOptions = std::to_array<OptionRow>({
    {"-r", "NAME", "`--name`", set_name},
    {"-b", "BANK", "`--bank`", set_bank},
    {"-pool", "POOL", "`--queue`", set_queue},
    {"-c", "FEATURES", "`--feature`",
     [](Draft& draft, Value value) {
       const auto features = split(value, "&,");
       draft.request.features.assign(features.begin(), features.end());
       return Status();
     }},
    {"-ln", "N", "`--nodes`", set_count<&Shape::nodes>},
    {"-np -cpn", "N", "`--slots`", set_count<&Shape::least_slots>},
    {"-g", "TASKS", "Slots, shared out among the nodes",
     [](Draft& draft, Value value) {
       return set_count<&Shape::tasks>(draft, value.substr(0, value.find_first_not_of("0123456789")));
     }},
    {"-tM", "[H:]M", "`--cpu-time` for each slot, and `--wall-time` if there is no -tW",
     [](Draft&, Value value) { return parse_lcrm_time(value).map([](Duration) {}); }},
    {"-tW", "[H:]M", "`--wall-time`",
     [](Draft& draft, Value value) {
       return parse_lcrm_time(value).map([&](Duration limit) { set_wall_time(draft, limit); });
     }},
    {"-o", "FILE", "`--output`; the default is NAME.oID"},
    {"-e", "FILE", "`--error`; the default is NAME.eID"},
    {"-eo", "", "Both streams in the output's file"},
    {"-x", "", "The job has this environment, and not that of a login"},
    {"-s", "SHELL", "For a script with no #! line"},
    {"-d", "ID", "`--after any:ID`",
     [](Draft& draft, Value value) { return add_dependency(draft.request.after, After::kAny, value); }},
    {"-A", "TIME", "`--begin`",
     [](Draft& draft, Value value) {
       return parse_time(value, time_now(), Tense::kFuture).map([&](Time time) {
         draft.request.begin = time;
       });
     }},
    {"-H", "", "`--hold`", hold},
    {"-nr", "", "`--on-node-failure end`; the default is `requeue`",
     [](Draft& draft, Value) {
       draft.request.options.sharing.on_node_failure = OnNodeFailure::kEnd;
       return Status();
     }},
    {"-mb", "", "`--mail start`",
     [](Draft& draft, Value) {
       draft.request.mail.push_back(MailOn::kStart);
       return Status();
     }},
    {"-me", "", "`--mail end`",
     [](Draft& draft, Value) {
       draft.request.mail.push_back(MailOn::kEnd);
       return Status();
     }},
    {"-standby", "", "`--class standby`", set_class<JobClass::kStandby>},
    {"-expedite", "", "`--class expedite`", set_class<JobClass::kExpedite>},
    {"-exempt", "", "`--exempt all`", set_exemptions},
    {"-p", "PRIORITY", "`--force-priority`",
     [](Draft& draft, Value value) {
       return parse_number(value, kHighestPriority).map([&](double priority) {
         draft.request.wishes.forced_priority = priority;
       });
     }},
    accepted("-lM -IM", "SIZE", "it is only an estimate; `#BRIDLE --mem` sets a limit"),
    accepted("-lc -ld -lf -ls -lt", "LIMIT", "`#BRIDLE --rlimit` sets such limits"),
    accepted("-ro -re -ko -ke", "", "the job writes straight to its files, and they stay"),
    accepted("-nc -nobulkxfer -noDFS -mn -v", "", "Bridle has nothing of the kind"),
    accepted("-net", "PROTOCOL", "Bridle sets up no network"),
    refused("-i", "", "use `bridle shell`"),
});

Status finish_lcrm_job(Draft& draft) {
  SubmitRequest& request = draft.request;
  const Given& given = draft.given;
  const Account account = own_account();
  name_after_script(draft, account.name);
  request.directory = request.directory.empty() ? account.home : request.directory;
  Limits& limits = request.options.limits;
  if (const auto text = given.value("-tM")) {
    const Duration each = TRY(parse_lcrm_time(*text));
    const int64_t slots = std::max<int64_t>(slots_of(limits).milli / 1000, 1);
    limits.wall_time = limits.wall_time.value_or(each);
    limits.cpu_time = limits.cpu_time.value_or(std::min(each, kLongestDuration / slots) * slots);
  }
  const auto file = [&](const char* option) {
    const auto name = given.value(option);
    return pattern_in(draft.submit_directory,
                      name ? escape_patterns(*name) : fmt::format("%x.{}%{{number}}", option[1]));
  };
  request.paths.output = request.paths.output.value_or(file("-o"));
  if (!given.has("-eo")) {
    request.paths.error = request.paths.error.value_or(file("-e"));
  }
  if (Sharing& sharing = request.options.sharing; !asks_for_checkpoints(sharing)) {
    sharing.on_node_failure = sharing.on_node_failure.value_or(OnNodeFailure::kRequeue);
  }
  if (!given.has("-x")) {
    request.environment = TRY(login_environment());
  }
  request.script = draft.script->runnable_text(given.value("-s").value_or("/bin/bash"));
  request.variables.insert(request.variables.end(), {"PSUB_JOBID=%{number}", "PCS_REQID=%{number}",
                                                     "PSUB_REQNAME=%{name}", "ENVIRONMENT=BATCH"});
  for (const auto& [name, value] : {std::pair("HOME", account.home),
                                    {"WORKDIR", account.home},
                                    {"SUBDIR", draft.submit_directory},
                                    {"HOST", host_name()},
                                    {"LOGNAME", account.name},
                                    {"USER", account.name},
                                    {"SHELL", account.shell}}) {
    add_variable(draft, fmt::format("PSUB_{}", name), value);
  }
  for (const auto& [name, source] :
       {std::pair("PSUB_PATH", "PATH"), {"PSUB_TZ_ENV", "TZ"}, {"PSUB_DEP_JOBID", "PSUB_JOBID"}}) {
    if (const char* value = std::getenv(source)) {
      add_variable(draft, name, value);
    }
  }
  return {};
}

}  // namespace

const Dialect& lcrm_dialect() {
  static const Dialect kDialect{.system = "LCRM",
                                .rules = {.prefix = "#PSUB"},
                                .options = {kLcrmOptions},
                                .syntax = Syntax::kOneDashWords,
                                .finish = finish_lcrm_job};
  return kDialect;
}

}  // namespace bridle::compat
