// The #BSUB lines of IBM's LSF.
#include <algorithm>
#include <array>
#include <filesystem>

#include "common/text/array_text.h"
#include "common/text/file_patterns.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/compat/dialects/dialects.h"
#include "tools/compat/dialects/environments.h"

namespace bridle::compat {
namespace {

using Value = const std::string&;

// A host or a model after a slash would scale it.
Result<Duration> parse_minutes(Value text) {
  return parse_clock(text.substr(0, text.find('/')), std::chrono::minutes(1), 2, "90 (minutes) or 1:30");
}

// A site chooses the unit of a bare number in lsf.conf, which we cannot see.
Result<Bytes> parse_limit(Draft& draft, std::string_view text, Bytes usual_unit) {
  constexpr uint64_t kLeastKilobytes = 20'000;
  const char* chosen = std::getenv("LSF_UNIT_FOR_LIMITS");
  const auto number = to_number(text);
  const Bytes unit = chosen != nullptr          ? TRY(parse_memory(fmt::format("1{}", chosen), {}))
                     : number < kLeastKilobytes ? mebibytes(1)
                                                : usual_unit;
  const Bytes size = TRY(parse_memory(text, unit));
  if (number && chosen == nullptr && usual_unit != mebibytes(1)) {
    draft.notices.push_back(fmt::format("-M {} is taken for {}; give it a unit, or set LSF_UNIT_FOR_LIMITS",
                                        text, format_size(size)));
  }
  return size;
}

Status set_name_and_array(Draft& draft, Value value) {
  const size_t open = value.find('[');
  if (open != std::string::npos) {
    std::string range = value.substr(open);
    std::erase_if(range, [](char letter) { return letter == '[' || letter == ']'; });
    draft.request.array = TRY(parse_array(range));
  }
  return set_name(draft, value.substr(0, open));
}

// "KIND[TEXT]", or a bare selection.
Status take_requirement(Draft& draft, std::string_view kind, std::string_view text) {
  const auto terms = split(text, ":,&() ");
  for (const std::string_view term : terms) {
    const std::string_view name = term.substr(0, term.find('='));
    const std::string_view value = term.substr(term.find_last_of('=') + 1);
    if (kind == "span" && (name == "ptile" || term == "hosts=1")) {
      (name == "ptile" ? draft.shape.tasks_per_node : draft.shape.nodes) = TRY(parse_whole(value));
    } else if (kind == "rusage" && name == "mem") {
      const bool is_for_each = value.ends_with("/task");
      (is_for_each ? draft.shape.memory_per_task : draft.shape.memory_per_node) =
          TRY(parse_limit(draft, value.substr(0, value.find('/')), mebibytes(1)));
    } else if (kind == "rusage" && name.starts_with("ngpus")) {
      draft.request.options.limits.gpus = TRY(parse_whole(value, 0));
    } else if (kind == "affinity" && terms.size() > 1 && &term == terms.data() && to_number(terms[1])) {
      return set_count<&Shape::cpus_per_task>(draft, std::string(terms[1]));
    } else if (kind == "select" && text.find_first_of("<>=!|") == std::string_view::npos) {
      draft.request.features.emplace_back(term);
    } else {
      draft.notices.push_back(
          fmt::format("-R {}[{}] has no effect on {}: Bridle chooses nodes by their size and features",
                      printable(kind), printable(text), printable(term)));
      return {};
    }
  }
  return {};
}

Status set_requirements(Draft& draft, Value value) {
  for (const std::string_view section : split(value, "]")) {
    const size_t open = section.find('[');
    const std::string_view head = trim(section.substr(0, open));
    const size_t space = open == std::string_view::npos ? head.size() : head.rfind(' ') + 1;
    TRY(take_requirement(draft, "select", head.substr(0, space)));
    TRY(open == std::string_view::npos
            ? Status()
            : take_requirement(draft, head.substr(space), section.substr(open + 1)));
  }
  return {};
}

Status set_conditions(Draft& draft, Value value) {
  const auto kinds = std::to_array<std::pair<std::string_view, After>>(
      {{"done", After::kOk}, {"exit", After::kFail}, {"ended", After::kAny}, {"started", After::kStart}});
  for (const std::string_view term : split(value, "&")) {
    const auto words = split(term, "() ");
    const auto* const kind = std::ranges::find(kinds, words.size() == 2 ? words.front() : "done",
                                               [](const auto& each) { return each.first; });
    if (words.empty() || words.size() > 2 || kind == kinds.end() ||
        !add_dependency(draft.request.after, kind->second, words.back())) {
      return fail("{} is not done, exit, ended or started with a job's number; join several with &&",
                  quote(trim(term)));
    }
  }
  return {};
}

Status set_gpu_count(Draft& draft, Value value) {
  draft.request.options.limits.gpus = 1;
  for (const std::string_view term : split(value, ":")) {
    if (term.starts_with("num=")) {
      const int64_t count = TRY(parse_whole(term.substr(4, term.find('/') - 4), 0));
      (term.ends_with("/task") ? draft.shape.gpus_per_task : draft.request.options.limits.gpus) = count;
    } else if (term.starts_with("gmodel=")) {
      draft.request.features.emplace_back(term.substr(7));
    } else if (term != "-") {
      draft.notices.push_back(
          fmt::format("-gpu {} has no effect: a job has its GPUs to itself", printable(term)));
    }
  }
  return {};
}

Result<Time> parse_lsf_time(Value text) {
  const auto time =
      parse_moment(text, {"%H:%M", "%d:%H:%M", "%m:%d:%H:%M", "%Y:%m:%d:%H:%M"}, Tense::kFuture);
  return time ? Result<Time>(*time) : fail("{} is not [[[year:]month:]day:]hour:minute", quote(text));
}

template <MailOn Kind>
Status add_mail(Draft& draft, Value /*value*/) {
  draft.request.mail.push_back(Kind);
  return {};
}

constexpr auto kLsfOptions = std::to_array<OptionRow>({
    {"-J", "NAME[[RANGE]]", "`--name`, and `--array`", set_name_and_array},
    {"-q", "QUEUE", "`--queue`",
     [](Draft& draft, Value value) { return set_queue(draft, value.substr(0, value.find(' '))); }},
    {"-P -G", "PROJECT", "`--bank`", set_bank},
    {"-n", "N[,MAX]", "Slots, on the fewest nodes that hold them",
     [](Draft& draft, Value value) {
       return set_count<&Shape::tasks>(draft, value.substr(0, value.find(',')));
     }},
    {"-nnodes", "N", "`--nodes`", set_count<&Shape::nodes>},
    {"-W", "[H:]M", "`--wall-time`",
     [](Draft& draft, Value value) {
       return parse_minutes(value).map([&](Duration limit) { set_wall_time(draft, limit); });
     }},
    {"-c", "[H:]M", "`--cpu-time`",
     [](Draft& draft, Value value) {
       return parse_minutes(value).map(
           [&](Duration limit) { draft.request.options.limits.cpu_time = limit; });
     }},
    {"-M", "SIZE",
     "`--mem`. A bare number is in $LSF_UNIT_FOR_LIMITS, or else in kilobytes, or under 20,000 in megabytes",
     [](Draft& draft, Value value) {
       return parse_limit(draft, value, {1024}).map([&](Bytes size) {
         draft.request.options.limits.memory = size;
       });
     }},
    {"-R", "NEEDS",
     "span[hosts=1], span[ptile=N], rusage[mem=SIZE] for `--mem`, affinity[core(N)], and select[NAME] for "
     "`--feature`. The rest is named, and has no effect",
     set_requirements},
    {"-gpu", "num=N:…", "`--gpus`; gmodel is a `--feature`", set_gpu_count},
    {"-m", "NODES", "`--node`",
     [](Draft& draft, Value value) {
       const auto nodes = split(value);
       draft.request.node_choice.among.assign(nodes.begin(), nodes.end());
       draft.shape.nodes = draft.shape.nodes.value_or(1);
       draft.shape.most_nodes = std::ssize(nodes);
       return Status();
     }},
    {"-x", "", "`--exclusive`",
     [](Draft& draft, Value) {
       draft.request.node_choice.exclusive = true;
       return Status();
     }},
    {"-U", "RESERVATION", "Only its nodes, and not before it begins",
     [](Draft& draft, Value value) {
       draft.reservation = value;
       return Status();
     }},
    {"-o", "FILE", "`--output`, appended to, with %J and %I"},
    {"-oo", "FILE", "`--output`, replaced"},
    {"-e", "FILE", "`--error`, appended to"},
    {"-eo", "FILE", "`--error`, replaced"},
    {"-i -is", "FILE", "`--input`"},
    {"-cwd", "DIR", "`--chdir`", set_directory},
    {"-w", "CONDITIONS", "`--after`, for done, exit, ended and started, joined by &&", set_conditions},
    {"-b", "TIME", "`--begin`",
     [](Draft& draft, Value value) {
       return parse_lsf_time(value).map([&](Time time) { draft.request.begin = time; });
     }},
    {"-t", "TIME", "`--stop-at`",
     [](Draft& draft, Value value) {
       return parse_lsf_time(value).map([&](Time time) { draft.request.options.limits.stop_at = time; });
     }},
    {"-wa", "SIG", "`--warn`, with -wt"},
    {"-wt", "[H:]M", "How long ahead of the limit"},
    {"-H", "", "`--hold`", hold},
    {"-K", "", "`--wait`",
     [](Draft& draft, Value) {
       draft.request.interactive = true;
       return Status();
     }},
    {"-B", "", "`--mail start`", add_mail<MailOn::kStart>},
    {"-N", "", "`--mail end`", add_mail<MailOn::kEnd>},
    {"-Ne", "", "`--mail fail`", add_mail<MailOn::kFail>},
    {"-r", "", "`--on-node-failure requeue`",
     [](Draft& draft, Value) {
       draft.request.options.sharing.on_node_failure = OnNodeFailure::kRequeue;
       return Status();
     }},
    {"-rn", "", "`--on-node-failure end`",
     [](Draft& draft, Value) {
       draft.request.options.sharing.on_node_failure = OnNodeFailure::kEnd;
       return Status();
     }},
    {"-env", "all|none|NAMES", "Which variables the job has"},
    {"-L", "SHELL", "The job has the variables of a login, and that shell if it has no #! line"},
    accepted("-u", "ADDRESS", "mail goes to the job's owner"),
    accepted("-g -Jd -Lp -sla -app -a -sp", "NAME", "limits and priority come from the queue and the bank"),
    accepted("-We", "TIME", "the scheduler goes by -W"),
    accepted("-k", "DIR", "`#BRIDLE --checkpoint criu` lets a job be saved"),
    accepted("-v -C -D -F -S -p -T", "LIMIT", "`#BRIDLE --rlimit` and `--pids` set such limits"),
    refused("-E -Ep -f", "COMMAND", "put the command in the script"),
    refused("-I -Ip -Is", "", "use `bridle shell`"),
});

std::optional<std::string> lsf_file(const Draft& draft, const std::optional<std::string>& text,
                                    const char* suffix) {
  if (!text) {
    return std::nullopt;
  }
  std::error_code ignored;
  const bool is_directory =
      text->ends_with('/') ||
      std::filesystem::is_directory(std::filesystem::path(draft.request.directory) / *text, ignored);
  const bool is_array = draft.request.array.has_value();
  const std::string name =
      is_directory
          ? (std::filesystem::path(*text) / fmt::format("%J{}.{}", is_array ? ".%I" : "", suffix)).string()
          : *text;
  std::string pattern;
  for (size_t at = 0; at < name.size(); ++at) {
    const std::string two = name.substr(at, 2);
    pattern += two == "%J"   ? "%{number}"
               : two == "%I" ? (is_array ? "%a" : "0")
                             : escape_patterns(name.substr(at, 1));
    at += two == "%J" || two == "%I" ? 1 : 0;
  }
  return pattern_in(draft.request.directory, pattern);
}

Status choose_lsf_environment(Draft& draft) {
  std::vector<std::string>& environment = draft.request.environment;
  const std::string list = draft.given.value("-env").value_or("all");
  const auto items = split(list, ", ");
  if (draft.given.has("-L") || std::ranges::count(items, "all") == 0) {
    environment = TRY(login_environment());
  }
  std::vector<std::string> changes = listed_variables(list);
  for (const std::string_view item : items) {
    changes.insert(changes.end(), item.starts_with('~') ? 1 : 0, std::string(item.substr(1)));
  }
  environment = merge_environment(std::move(environment), changes);
  return {};
}

Status finish_lsf_job(Draft& draft) {
  constexpr int64_t kMostHostsListed = 256;
  SubmitRequest& request = draft.request;
  const Given& given = draft.given;
  name_after_script(draft, "bsub");
  request.directory = request.directory.empty() ? draft.submit_directory : request.directory;
  JobPaths& paths = request.paths;
  paths.appends_output = !paths.output && !given.has("-oo");
  paths.appends_error = !paths.error && !given.has("-eo");
  paths.input = paths.input ? paths.input : lsf_file(draft, given.value("-i"), "in");
  paths.output =
      paths.output ? paths.output : lsf_file(draft, given.value(given.has("-oo") ? "-oo" : "-o"), "out");
  paths.error =
      paths.error ? paths.error : lsf_file(draft, given.value(given.has("-eo") ? "-eo" : "-e"), "err");
  if (!paths.output) {
    draft.notices.emplace_back("with no -o, LSF would mail the output; it goes to bridle-ID.out");
  }
  if (given.has("-wa") != given.has("-wt")) {
    return fail("-wa and -wt go together");
  }
  if (const auto signal = given.value("-wa")) {
    request.options.sharing.warnings.push_back(
        {TRY(parse_signal(*signal)), TRY(parse_minutes(*given.value("-wt")))});
  }
  request.script = draft.script->runnable_text(given.value("-L").value_or("/bin/bash"));
  request.variables.insert(
      request.variables.end(),
      {"LSB_JOBID=%{number}", "LSB_JOBINDEX=0", "LSB_JOBINDEX=%{index}", "LSB_QUEUE=%{queue}",
       "LSB_PROJECT_NAME=%{bank}", request.array ? "LSB_JOBNAME=%{name}[%{index}]" : "LSB_JOBNAME=%{name}",
       request.array ? "LSB_BATCH_JID=%{number}[%{index}]" : "LSB_BATCH_JID=%{number}",
       "LSB_MCPU_HOSTS=%{node-ranks}", "LSB_DJOB_HOSTFILE=%{rank-file}"});
  if (draft.task_count() <= kMostHostsListed) {
    request.variables.emplace_back("LSB_HOSTS=%{rank-nodes}");
  }
  if (request.array) {
    add_variable(draft, "LSB_JOBINDEX_END", std::to_string(request.array->tasks.ranges.back().last));
    add_variable(draft, "LSB_JOBINDEX_STEP", std::to_string(request.array->tasks.ranges.back().step));
  }
  add_variable(draft, "LSB_DJOB_NUMPROC", std::to_string(draft.task_count()));
  add_variable(draft, "LSB_MAX_NUM_PROCESSORS", std::to_string(draft.task_count()));
  add_variable(draft, "LS_SUBCWD", draft.submit_directory);
  add_variable(draft, "LSB_SUB_HOST", host_name());
  return choose_lsf_environment(draft);
}

}  // namespace

const Dialect& lsf_dialect() {
  static const Dialect kDialect{.system = "LSF",
                                .rules = {.prefix = "#BSUB"},
                                .options = {kLsfOptions},
                                .syntax = Syntax::kOneDashWords,
                                .finish = finish_lsf_job};
  return kDialect;
}

}  // namespace bridle::compat
