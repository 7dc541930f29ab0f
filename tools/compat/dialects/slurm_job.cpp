// Gives a job Slurm's defaults, files and variables.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/compat/dialects/environments.h"
#include "tools/compat/dialects/slurm.h"

namespace bridle::compat::slurm {
namespace {

void add_patterns(Draft& draft, std::initializer_list<const char*> variables) {
  draft.request.variables.insert(draft.request.variables.end(), variables.begin(), variables.end());
}

// Those of the job that this command runs in.
void drop_inherited_variables(std::vector<std::string>& environment) {
  std::erase_if(environment, [](std::string_view variable) {
    const std::string_view name = variable.substr(0, variable.find('='));
    return (name.starts_with("SLURM_") || name.starts_with("SLURMD_")) && name != "SLURM_CONF" &&
           name != "SLURM_TIME_FORMAT" && name != "SLURM_EXPORT_ENV";
  });
}

void add_size_variables(Draft& draft) {
  const Shape& shape = draft.shape;
  const SubmitRequest& request = draft.request;
  const auto add_number = [&](std::string_view names, std::optional<int64_t> number) {
    for (const std::string_view name : split(number ? names : "")) {
      add_variable(draft, name, std::to_string(*number));
    }
  };
  add_number("SLURM_NNODES SLURM_JOB_NUM_NODES", request.nodes);
  add_number("SLURM_NTASKS SLURM_NPROCS",
             shape.tasks || shape.tasks_per_node ? std::optional(draft.task_count()) : std::nullopt);
  add_number("SLURM_NTASKS_PER_NODE", shape.tasks_per_node);
  add_number("SLURM_CPUS_PER_TASK", shape.cpus_per_task);
  add_number("SLURM_CPUS_PER_GPU", shape.cpus_per_gpu);
  add_number("SLURM_OVERCOMMIT", shape.overcommits ? std::optional(1) : std::nullopt);
  add_number("SLURM_GPUS", shape.gpus_in_all);
  add_number("SLURM_GPUS_PER_TASK", shape.gpus_per_task);
  add_number("SLURM_GPUS_PER_NODE",
             draft.given.has("--gpus-per-node") ? request.options.limits.gpus : std::nullopt);
  add_number("SLURM_GPUS_ON_NODE",
             request.options.limits.gpus > 0 ? request.options.limits.gpus : std::nullopt);
  if (const auto each = shape.memory_per_cpu ? shape.memory_per_cpu : shape.memory_per_gpu) {
    add_number(shape.memory_per_cpu ? "SLURM_MEM_PER_CPU" : "SLURM_MEM_PER_GPU", each->count >> 20);
  } else {
    add_patterns(draft, {"SLURM_MEM_PER_NODE=%{memory-mib}"});
  }
  const std::string all_slots =
      request.nodes > 1 ? fmt::format("%{{slots}}(x{})", request.nodes) : "%{slots}";
  std::vector<int64_t> cpus = draft.tasks_on_nodes;
  for (int64_t& count : cpus) {
    count *= shape.cpus_per_task.value_or(1);
  }
  const bool is_by_tasks =
      !request.node_choice.exclusive && request.options.limits.slots == Cpus::whole(cpus.front());
  draft.request.variables.push_back("SLURM_JOB_CPUS_PER_NODE=" +
                                    (is_by_tasks ? format_counts(cpus) : all_slots));
  draft.request.variables.push_back("SLURM_TASKS_PER_NODE=" +
                                    (request.ranks.empty() ? all_slots : format_counts(request.ranks)));
}

void add_array_variables(Draft& draft) {
  const IndexSet& tasks = draft.request.array->tasks;
  add_patterns(draft, {"SLURM_ARRAY_JOB_ID=%{number}", "SLURM_ARRAY_TASK_ID=%{index}"});
  for (const auto& [name, number] : {std::pair("COUNT", tasks.size()),
                                     {"MIN", tasks.ranges.front().first},
                                     {"MAX", tasks.ranges.back().last},
                                     {"STEP", tasks.ranges.size() == 1 ? tasks.ranges.front().step : 1}}) {
    add_variable(draft, fmt::format("SLURM_ARRAY_TASK_{}", name), std::to_string(number));
  }
}

// For squeue and scontrol to show.
void add_labels(Draft& draft) {
  for (const char* name : {"comment", "wckey", "constraint", "nodelist", "exclude", "reservation", "qos"}) {
    if (const auto value = draft.given.value(fmt::format("--{}", name))) {
      set_label(draft, name, *value);
    }
  }
  if (draft.task_count() != draft.request.nodes) {
    set_label(draft, "tasks", std::to_string(draft.task_count()));
  }
  if (const auto cpus = draft.shape.cpus_per_task) {
    set_label(draft, "cpus-per-task", std::to_string(*cpus));
  }
}

// One place cannot both give a size for the node and for each CPU, though a later place overrules.
Status check_one_size(const Given& given) {
  std::map<char, const OptionRow*> by_place;
  for (const Use& use : given.uses) {
    const char place = use.origin.empty() ? ' ' : use.origin.starts_with('$') ? '$' : '#';
    if (use.row->is("--mem") || use.row->is("--mem-per-cpu") || use.row->is("--mem-per-gpu")) {
      if (by_place.try_emplace(place, use.row).first->second != use.row) {
        return fail("{}give only one of --mem, --mem-per-cpu and --mem-per-gpu", use.origin);
      }
    }
  }
  return {};
}

Status finish_any(Draft& draft) {
  SubmitRequest& request = draft.request;
  TRY(check_one_size(draft.given));
  request.directory = request.directory.empty() ? draft.submit_directory : request.directory;
  // Slurm looks at the clock twice a minute, so even a warning that is due at once finds the program started.
  for (Warning& warning : request.options.sharing.warnings) {
    const Duration limit = request.options.limits.wall_time.value_or(Duration::max());
    warning.lead =
        warning.lead < limit ? warning.lead : limit - std::min<Duration>(limit / 2, std::chrono::seconds(30));
  }
  add_labels(draft);
  add_patterns(draft,
               {"SLURM_JOB_ID=%{serial}", "SLURM_JOBID=%{serial}", "SLURM_JOB_NAME=%{name}",
                "SLURM_JOB_NODELIST=%{nodes}", "SLURM_NODELIST=%{nodes}", "SLURM_CLUSTER_NAME=bridle"});
  request.variables.push_back(fmt::format("{}=%{{serial}}", kOwnJobVariable));
  add_variable(draft, "SLURM_JOB_PARTITION", kOnlyQueue);
  add_patterns(draft, {"SLURM_JOB_PARTITION=%{queue}", "SLURM_JOB_ACCOUNT=%{bank}",
                       "SLURM_RESTART_COUNT=%{restarts}"});
  add_variable(draft, "SLURM_JOB_QOS", word_for(request.options.sharing.rank()));
  add_variable(draft, "SLURM_SUBMIT_DIR", draft.submit_directory);
  add_variable(draft, "SLURM_SUBMIT_HOST", host_name());
  add_variable(draft, "SLURM_JOB_USER", own_account().name);
  add_variable(draft, "SLURM_JOB_UID", std::to_string(geteuid()));
  add_variable(draft, "SLURM_JOB_GID", std::to_string(getegid()));
  add_size_variables(draft);
  return {};
}

Status name_files(Draft& draft) {
  SubmitRequest& request = draft.request;
  JobPaths& paths = request.paths;
  const auto file = [&](const char* option,
                        const std::optional<std::string>& own) -> std::optional<std::string> {
    const std::string text = draft.given.value(option).value_or("");
    if (own || text.empty()) {
      return own;
    }
    return same_word(text, "none")
               ? "/dev/null"
               : pattern_in(request.directory, file_pattern(text, request.array.has_value(),
                                                            {{'s', "batch"}, {'t', "0"}, {'n', "0"}}));
  };
  paths.input = file("--input", paths.input);
  paths.output = file("--output", paths.output)
                     .value_or(pattern_in(request.directory,
                                          request.array ? "slurm-%{number}_%a.out" : "slurm-%{serial}.out"));
  paths.error = file("--error", paths.error);
  const std::string mode = draft.given.value("--open-mode").value_or("truncate");
  if (mode.find_first_of("aAtT") != 0) {
    return misused(fmt::format("--open-mode: {} is not append or truncate", quote(mode)));
  }
  paths.appends_output = paths.appends_error = mode.find_first_of("aA") == 0;
  paths.makes_directories = true;
  if (paths.input) {
    set_label(draft, "input", *paths.input);
  }
  return {};
}

Status choose_environment(Draft& draft) {
  std::vector<std::string>& environment = draft.request.environment;
  drop_inherited_variables(environment);
  const auto list = draft.given.value("--export");
  environment = TRY(exported_environment(std::move(environment), list.value_or(""), true));
  if (list) {
    add_variable(draft, "SLURM_EXPORT_ENV", *list);
  }
  if (draft.given.has("--get-user-env")) {
    environment = merge_environment(TRY(login_environment()), environment);
  }
  if (const auto path = draft.given.value("--export-file")) {
    const std::string text = TRY(read_file(to_number(*path) ? "/dev/fd/" + *path : *path));
    const auto variables = split(text, {"\0", 1});
    environment = merge_environment(std::move(environment),
                                    std::vector<std::string>(variables.begin(), variables.end()));
  }
  return {};
}

Status finish_batch_job(Draft& draft) {
  name_after_script(draft, draft.given.has("--wrap") ? "wrap" : "sbatch");
  // One that can be saved goes on from its image, or else ends.
  if (Sharing& sharing = draft.request.options.sharing; !asks_for_checkpoints(sharing)) {
    sharing.on_node_failure = sharing.on_node_failure.value_or(OnNodeFailure::kRequeue);
  }
  TRY(choose_environment(draft));
  TRY(finish_any(draft));
  add_patterns(draft,
               {"SLURM_CPUS_ON_NODE=%{slots}", "SLURMD_NODENAME=%{node}", "SLURM_NODEID=%{node-rank}",
                "SLURM_PROCID=0", "SLURM_LOCALID=0", "SLURM_GTIDS=0", "ENVIRONMENT=BATCH", "TMPDIR=/tmp"});
  if (draft.request.array) {
    add_array_variables(draft);
  }
  return name_files(draft);
}

}  // namespace

Status finish_allocation(Draft& draft) {
  drop_inherited_variables(draft.request.environment);
  return finish_any(draft);
}

const Dialect& batch_dialect() {
  static const Dialect kDialect{.system = "Slurm",
                                .rules = {.prefix = "#SBATCH", .has_escapes = true},
                                .options = {size_options(), allocation_options(), batch_options()},
                                .finish = finish_batch_job};
  return kDialect;
}

}  // namespace bridle::compat::slurm
