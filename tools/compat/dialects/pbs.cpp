#include "tools/compat/dialects/pbs.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/text/array_text.h"
#include "common/text/file_patterns.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/compat/dialects/environments.h"

namespace bridle::compat::pbs {
namespace {

using Value = const std::string&;

Status set_array(Draft& draft, Value value) {
  draft.request.array = TRY(parse_array(value));
  return {};
}

Status set_begin(Draft& draft, Value value) {
  const size_t digits = std::min(value.find('.'), value.size());
  const auto forms = std::to_array<std::string>({"%H%M", "%d%H%M", "%m%d%H%M", "%y%m%d%H%M", "%Y%m%d%H%M"});
  const std::string form = digits >= 4 && digits <= 12 && digits % 2 == 0
                               ? forms.at(digits / 2 - 2) + (digits < value.size() ? ".%S" : "")
                               : "%%";
  draft.request.begin = parse_moment(value, {form.c_str()}, Tense::kFuture);
  return draft.request.begin ? Status() : fail("{} is not [[[[CC]YY]MM]DD]hhmm[.SS]", quote(value));
}

Status set_mail(Draft& draft, Value value) {
  if (value.find_first_not_of("abenjfp,") != std::string::npos) {
    return fail("{} is not n, or some of a, b and e", quote(value));
  }
  draft.request.mail.clear();
  for (const auto& [letters, kind] :
       {std::pair("b", MailOn::kStart), {"e", MailOn::kEnd}, {"af", MailOn::kFail}}) {
    draft.request.mail.insert(draft.request.mail.end(),
                              value.find_first_of(letters) != std::string::npos ? 1 : 0, kind);
  }
  return {};
}

Status set_priority(Draft& draft, Value value) {
  constexpr int kHighest = 1024;
  const auto priority = to_number<int>(value.starts_with('+') ? value.substr(1) : value);
  if (priority < -kHighest || priority >= kHighest) {
    return fail("{} is not a number from -1024 to 1023", quote(value));
  }
  draft.request.wishes.choice = kUsualChoice * (1 + *priority / double{kHighest});
  return {};
}

Status set_rerunnable(Draft& draft, Value value) {
  draft.request.options.sharing.on_node_failure =
      value == "y" ? OnNodeFailure::kRequeue : OnNodeFailure::kEnd;
  return value == "y" || value == "n" ? Status() : fail("{} is not y or n", quote(value));
}

Status add_dependencies(Draft& draft, std::string_view text) {
  const auto kinds = std::to_array<std::pair<std::string_view, After>>({{"afterok", After::kOk},
                                                                        {"afternotok", After::kFail},
                                                                        {"afterany", After::kAny},
                                                                        {"after", After::kStart},
                                                                        {"afterstart", After::kStart}});
  const std::string_view word = text.substr(0, text.find(':'));
  const auto* const kind = std::ranges::find(kinds, word.substr(0, word.find("array")),
                                             [](const auto& each) { return each.first; });
  const auto ids = split(text.substr(word.size()), ":");
  if (kind == kinds.end() || ids.empty()) {
    return fail("{} is not like afterok:12; the kinds are after, afterok, afternotok and afterany",
                quote(text));
  }
  for (const std::string_view id : ids) {
    TRY(add_dependency(draft.request.after, kind->second, id));
  }
  return {};
}

Status set_attributes(Draft& draft, Value list) {
  std::string_view name;
  for (const std::string_view item : split(list, ",")) {
    // One with no name goes on with the attribute before it.
    name = item.find('=') != std::string_view::npos ? item.substr(0, item.find('=')) : name;
    const std::string_view value = item.substr(item.find('=') + 1);
    if (name == "depend") {
      TRY(add_dependencies(draft, value));
    } else if (name == "block") {
      draft.request.interactive = same_word(value, "true");
    } else if (const auto mask = to_number<mode_t>(value, 8); name == "umask" && mask) {
      draft.request.umask = *mask;
    } else if (name == "max_run_subjobs") {
      TRY(parse_whole(value));
      set_label(draft, name, value);
    } else if (name == "group_list" || name == "x") {
      draft.notices.push_back(fmt::format(
          "-W {} has no effect: a job has its owner's groups, and is charged to the account of -A", name));
    } else {
      return fail("{} is not supported; depend, block, umask and max_run_subjobs are", quote(item));
    }
  }
  return {};
}

constexpr auto kOptions = std::to_array<OptionRow>({
    {"-l", "RESOURCES", "Those in the next table", set_resources},
    {"-N", "NAME", "`--name`", set_name},
    {"-q", "QUEUE", "`--queue`", set_queue},
    {"-A -P", "ACCOUNT", "`--bank`", set_bank},
    {"-J -t", "RANGE", "`--array`", set_array},
    {"-o", "PATH", "`--output`, or the directory for NAME.oID",
     [](Draft& draft, Value) {
       draft.request.paths.output.reset();
       return Status();
     }},
    {"-e", "PATH", "`--error`, or the directory for NAME.eID",
     [](Draft& draft, Value) {
       draft.request.paths.error.reset();
       return Status();
     }},
    {"-j", "oe|eo|n", "Both streams in the output's file, or in the error's",
     [](Draft&, Value value) {
       return value == "oe" || value == "eo" || value == "n" ? Status()
                                                             : fail("{} is not oe, eo or n", quote(value));
     }},
    {"-V", "", "The job has this environment, and not that of a login"},
    {"-v", "VARIABLES", "Variables to add, with their values or with those that they have here"},
    {"-S", "SHELL", "For a script with no #! line"},
    {"-d -w", "DIR", "`--chdir`; the default is the home directory", set_directory},
    {"-a", "TIME", "`--begin`", set_begin},
    {"-h", "", "`--hold`", hold},
    {"-m", "abe|n", "`--mail`", set_mail},
    {"-p", "N", "`--priority`, from -1024 to 1023", set_priority},
    {"-r", "y|n", "`--on-node-failure requeue`, which is the default, or `end`", set_rerunnable},
    {"-W", "ATTRIBUTES", "depend for `--after`; block, umask and max_run_subjobs", set_attributes},
    {"-I", "", "`bridle shell`"},
    {"-z", "", "Does not print the id"},
    {"-f", "", "It is always so: qsub leaves no process behind"},
    accepted("-M", "ADDRESS", "mail goes to the job's owner"),
    accepted("-k -R", "STREAMS", "the job writes straight to its files, and they stay"),
    accepted("-c", "WHEN", "`#BRIDLE --checkpoint criu` lets a job be saved"),
    accepted("-X", "", "Bridle does not forward a display"),
    refused("-u", "USERS", "a job runs as whoever submits it"),
    refused("-C", "PREFIX", "directives begin with #PBS"),
});

// A path is from where the job was submitted, and may begin with a host.
Result<std::string> stream_file(const Draft& draft, const char* option) {
  std::string path = draft.given.value(option).value_or("");
  path = path.substr(path.find(':') < path.find('/') ? path.find(':') + 1 : 0);
  const std::filesystem::path full = std::filesystem::path(draft.submit_directory) / path;
  std::error_code ignored;
  const bool is_directory = !full.has_filename() || std::filesystem::is_directory(full, ignored);
  std::string pattern = pattern_in(draft.submit_directory, escape_patterns(path));
  const auto replace = [&](std::string_view from, std::string_view to) {
    for (size_t at = 0; (at = pattern.find(from, at)) != std::string::npos; at += to.size()) {
      pattern.replace(at, from.size(), to);
    }
  };
  const bool is_array = draft.request.array.has_value();
  const bool is_torques =
      is_array && std::ranges::any_of(draft.given.uses, [](const Use& use) { return use.name == "-t"; });
  for (const auto& [variable, ours] : {std::pair("PBS_JOBID", "%{number}"),
                                       {"PBS_JOBNAME", "%x"},
                                       {"PBS_ARRAYID", is_array ? "%a" : ""},
                                       {"PBS_ARRAY_INDEX", is_array ? "%a" : ""}}) {
    replace(fmt::format("${{{}}}", variable), ours);
    replace(fmt::format("${}", variable), ours);
  }
  replace("^array_index^", is_array ? "%a" : "");
  if (is_directory) {
    pattern = std::filesystem::path(pattern) /
              fmt::format("%x.{}%{{number}}{}", option[1], is_array && !is_torques ? ".%a" : "");
  }
  return is_torques && !has_pattern(pattern, "a") ? pattern + "-%a" : pattern;
}

Status name_files(Draft& draft) {
  JobPaths& paths = draft.request.paths;
  const std::string join = draft.given.value("-j").value_or("n");
  paths.output = paths.output.value_or(TRY(stream_file(draft, join == "eo" ? "-e" : "-o")));
  if (join == "n") {
    paths.error = paths.error.value_or(TRY(stream_file(draft, "-e")));
  }
  return {};
}

void add_variables(Draft& draft) {
  SubmitRequest& request = draft.request;
  const Shape& shape = draft.shape;
  const int64_t cpus = shape.cpus_per_task.value_or(1);
  request.variables.insert(
      request.variables.end(),
      {request.array ? "PBS_JOBID=%{number}[%{index}]" : "PBS_JOBID=%{number}", "PBS_JOBNAME=%{name}",
       "PBS_NODEFILE=%{rank-file}", "PBS_NODENUM=%{node-rank}", "PBS_TASKNUM=1", "PBS_ARRAY_INDEX=%{index}",
       "PBS_ARRAYID=%{index}", "PBS_ACCOUNT=%{bank}"});
  add_variable(draft, "PBS_QUEUE", kOnlyQueue);
  add_variable(draft, "PBS_O_QUEUE", kOnlyQueue);
  request.variables.insert(request.variables.end(), {"PBS_QUEUE=%{queue}", "PBS_O_QUEUE=%{queue}"});
  if (request.array) {
    request.variables.emplace_back("PBS_ARRAY_ID=%{number}[]");
  }
  add_variable(draft, "PBS_ENVIRONMENT", draft.given.has("-I") ? "PBS_INTERACTIVE" : "PBS_BATCH");
  add_variable(draft, "ENVIRONMENT", "BATCH");
  request.variables.emplace_back("TMPDIR=%{scratch}");
  add_variable(draft, "PBS_O_WORKDIR", draft.submit_directory);
  add_variable(draft, "PBS_O_HOST", host_name());
  add_variable(draft, "PBS_O_LOGNAME", own_account().name);
  add_variable(draft, "PBS_JOBDIR", request.directory);
  for (const char* name : {"HOME", "PATH", "SHELL", "LANG", "MAIL", "TZ"}) {
    if (const char* value = std::getenv(name)) {
      add_variable(draft, fmt::format("PBS_O_{}", name), value);
    }
  }
  for (const auto& [name, number] : {std::pair("NCPUS", cpus),
                                     {"PBS_NUM_NODES", request.nodes},
                                     {"PBS_NUM_PPN", cpus},
                                     {"PBS_NP", cpus * draft.task_count()}}) {
    add_variable(draft, name, std::to_string(number));
  }
}

Status finish(Draft& draft) {
  SubmitRequest& request = draft.request;
  name_after_script(draft, "STDIN");
  request.directory = request.directory.empty() ? own_account().home : request.directory;
  if (!draft.given.has("-V")) {
    request.environment = TRY(login_environment());
  }
  std::erase_if(request.environment,
                [](const std::string& variable) { return variable.starts_with("PBS_"); });
  const int64_t threads =
      draft.threads.value_or(draft.shape.cpus_per_task.value_or(1) / draft.shape.ranks_per_task.value_or(1));
  if (draft.threads ||
      (draft.given.has("select") && !value_in(without_defaults(request.environment), "OMP_NUM_THREADS"))) {
    request.environment =
        merge_environment(std::move(request.environment),
                          std::vector{fmt::format("OMP_NUM_THREADS={}", std::max<int64_t>(threads, 1))});
  }
  for (const std::string& list : draft.given.all("-v")) {
    request.environment = merge_environment(std::move(request.environment), listed_variables(list));
    for (const std::string_view name : split(list, ",")) {
      if (list.find('=') == std::string::npos && !value_in(request.environment, trim(name))) {
        draft.notices.push_back(fmt::format("-v {} has no effect: it is not set here", printable(name)));
      }
    }
  }
  if (const auto limit = value_in(request.labels, "max_run_subjobs"); limit && request.array) {
    request.array->limit = to_number<int64_t>(*limit);
  }
  add_variables(draft);
  if (draft.given.has("-I")) {
    return {};
  }
  if (Sharing& sharing = request.options.sharing; !asks_for_checkpoints(sharing)) {
    sharing.on_node_failure = sharing.on_node_failure.value_or(OnNodeFailure::kRequeue);
  }
  if (const auto shell = draft.given.value("-S"); shell && draft.script) {
    request.script = draft.script->runnable_text(shell->substr(0, shell->find_first_of("@,")));
  }
  return name_files(draft);
}

}  // namespace

const Dialect& dialect() {
  static const Dialect kDialect{.system = "PBS",
                                .rules = {.prefix = "#PBS", .may_be_indented = true, .may_continue = true},
                                .options = {kOptions},
                                .finish = finish};
  return kDialect;
}

}  // namespace bridle::compat::pbs
