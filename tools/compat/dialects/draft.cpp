#include "tools/compat/dialects/draft.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "common/text/file_patterns.h"
#include "common/text/option_table.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/client/own_process.h"
#include "tools/compat/dialects/placement.h"

namespace bridle::compat {
namespace {

// Launchers that see another system's variables would start their daemons its way.
void keep_launchers_on_our_path(Draft& draft) {
  for (const char* variable :
       {"OMPI_MCA_ras=^slurm,tm,lsf", "OMPI_MCA_plm=^slurm,tm,lsf", "PRTE_MCA_ras=^slurm,pbs,lsf",
        "PRTE_MCA_plm=^slurm,tm,lsf", "HYDRA_RMK=user"}) {
    draft.request.variables.emplace_back(variable);
  }
}

}  // namespace

int64_t Draft::task_count() const {
  return std::accumulate(tasks_on_nodes.begin(), tasks_on_nodes.end(), int64_t{0});
}

Result<Draft> new_draft() {
  Draft draft;
  draft.submit_directory = draft.request.default_output_directory = TRY(cli::current_directory());
  draft.request.token = TRY(cli::random_token());
  draft.request.environment = cli::environment_for_job();
  draft.request.umask = cli::own_umask();
  return draft;
}

Status apply_options(Draft& draft, const std::vector<Use>& uses) {
  std::ranges::move(TRY(notices_for(uses)), std::back_inserter(draft.notices));
  for (const Use& use : uses) {
    draft.given.uses.push_back(use);
    if (const Status applied = use.row->apply != nullptr ? use.row->apply(draft, use.value) : Status();
        !applied) {
      const auto& [message, code] = applied.error();
      return Failure(
          Error{fmt::format("{}{}: {}", use.origin, use.name, message), code != 0 ? code : EINVAL});
    }
  }
  return {};
}

Status apply_directives(Draft& draft, const Dialect& dialect) {
  const Directives directives = TRY(directives_in(*draft.script, dialect.rules));
  for (const Directive& directive : directives.read) {
    const Given given =
        TRY(parse_options(dialect.options, dialect.syntax, directive.words, directive.origin));
    if (given.operands == std::vector<std::string>{"hetjob"}) {
      return misused(directive.origin + "hetjob is not supported: a job has the same on each of its nodes");
    }
    if (!given.operands.empty()) {
      return misused(fmt::format(
          "{}{} is no option; a value with spaces needs quotes, and there is no space beside an =",
          directive.origin, quote(given.operands.front())));
    }
    TRY(apply_options(draft, given.uses));
  }
  // A script that writes other scripts may have any number.
  if (const auto& late = directives.passed_over; !late.empty()) {
    draft.notices.push_back(
        fmt::format("{}. {} does not read it{}", late.front(), dialect.system,
                    late.size() > 1 ? fmt::format(", nor {} more", late.size() - 1) : ""));
  }
  return {};
}

Status complete(Draft& draft, const Dialect& dialect) {
  SubmitRequest& request = draft.request;
  TRY(settle_placement(draft));
  TRY(dialect.finish(draft));
  if (draft.script) {
    request.script = request.script.value_or(draft.script->runnable_text());
    // The node looks for the script's own file from the job's directory.
    request.command.front() = draft.script->path == "-"
                                  ? "stdin"
                                  : std::filesystem::path(draft.submit_directory) / draft.script->path;
  }
  TRY(follow_namesakes(draft));
  // They are set only where the job has none of that name.
  std::vector<std::string> names;
  for (const std::string& variable : request.variables) {
    names.push_back(variable.substr(0, variable.find('=')));
  }
  request.environment = merge_environment(std::move(request.environment), names);
  keep_launchers_on_our_path(draft);
  return validate(request.options);
}

Status set_name(Draft& draft, const std::string& value) {
  draft.request.options.name = value.empty() ? std::nullopt : std::optional(value);
  return validate(draft.request.options);
}

Status set_bank(Draft& draft, const std::string& value) {
  draft.request.wishes.bank = value.empty() ? std::nullopt : std::optional(value);
  return {};
}

Status set_queue(Draft& draft, const std::string& value) {
  const auto names = split(std::string_view(value).substr(0, value.find('@')), ",");
  draft.queues.assign(names.begin(), names.end());
  return {};
}

Status set_directory(Draft& draft, const std::string& value) {
  draft.request.directory = std::filesystem::path(draft.submit_directory) / value;
  return {};
}

Status hold(Draft& draft, const std::string& /*value*/) {
  draft.request.held = true;
  return {};
}

Status add_dependency(std::vector<Dependency>& after, After kind, std::string_view id) {
  after.push_back({kind, TRY(parse_job_id(id))});
  return {};
}

void set_label(Draft& draft, std::string_view name, std::string_view value) {
  draft.request.labels =
      merge_environment(std::move(draft.request.labels), std::vector{fmt::format("{}={}", name, value)});
}

void set_wall_time(Draft& draft, Duration limit) {
  draft.request.options.limits.wall_time = limit == Duration(0) ? std::nullopt : std::optional(limit);
}

void name_after_script(Draft& draft, std::string_view for_standard_input) {
  const bool has_file = draft.script && draft.script->path != "-";
  auto& name = draft.request.options.name;
  name = name.value_or(has_file ? std::filesystem::path(draft.script->path).filename().string()
                                : std::string(for_standard_input));
}

std::string pattern_in(const std::string& directory, const std::string& pattern) {
  return std::filesystem::path(escape_patterns(directory)) / pattern;
}

void add_variable(Draft& draft, std::string_view name, std::string_view value) {
  draft.request.variables.push_back(fmt::format("{}={}", name, escape_patterns(value)));
}

}  // namespace bridle::compat
