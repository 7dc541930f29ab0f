#include "tools/compat/slurm/step_tasks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <span>

#include "common/text/array_text.h"
#include "common/text/file_patterns.h"
#include "common/text/node_ranges.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/compat/dialects/slurm.h"
#include "tools/compat/programs/jobs.h"

namespace bridle::compat::slurm {
namespace {

struct TaskPlace {
  size_t node = 0;  // among the step's
  int64_t local = 0;
  int64_t rank = 0;
};

std::vector<TaskPlace> places_of(const StepSize& size) {
  std::vector<TaskPlace> places;
  for (size_t node = 0; node < size.tasks.size(); ++node) {
    for (int64_t local = 0; local < size.tasks[node]; ++local) {
      places.push_back({node, local, std::ssize(places)});
    }
  }
  return places;
}

std::vector<std::string> step_variables(const PlacedStep& step, const std::vector<std::string>& nodes,
                                        size_t tasks) {
  std::vector<std::string> variables;
  const auto add = [&](std::string_view names, const auto& value) {
    for (const std::string_view name : split(names)) {
      variables.push_back(fmt::format("{}={}", name, value));
    }
  };
  add(fmt::format("SLURM_JOB_ID SLURM_JOBID {}", kOwnJobVariable), serial_of(step.job.id));
  add("SLURM_JOB_NODELIST SLURM_NODELIST", format_node_ranges(step.job.nodes));
  add("SLURM_JOB_NUM_NODES", step.job.nodes.size());
  add("SLURM_STEP_ID SLURM_STEPID", step.number);
  add("SLURM_STEP_NODELIST", format_node_ranges(nodes));
  add("SLURM_STEP_NUM_NODES", nodes.size());
  add("SLURM_STEP_NUM_TASKS", tasks);
  add("SLURM_STEP_TASKS_PER_NODE", format_counts(step.size.tasks));
  add("SLURM_SRUN_COMM_HOST SLURM_LAUNCH_NODE_IPADDR", host_name());
  if (!step.asked.given.has("--preserve-env")) {
    add("SLURM_NNODES", nodes.size());
    add("SLURM_NTASKS SLURM_NPROCS", tasks);
    add("SLURM_TASKS_PER_NODE", format_counts(step.size.tasks));
  }
  if (step.asked.shape.cpus_per_task) {
    add("SLURM_CPUS_PER_TASK", step.size.cpus_per_task);
  }
  return variables;
}

std::vector<int64_t> slice(const std::vector<int64_t>& all, int64_t part, int64_t each) {
  return {all.begin() + part * each, all.begin() + (part + 1) * each};
}

stream::RankPlan plan_rank(const PlacedStep& step, const TaskPlace& place) {
  const Given& given = step.asked.given;
  const StepSize& size = step.size;
  const NodeShare& share = step.shares[place.node];
  std::vector<int64_t> neighbours(size.tasks[place.node]);
  std::iota(neighbours.begin(), neighbours.end(), place.rank - place.local);
  stream::RankPlan plan{
      .environment = {
          fmt::format("SLURM_PROCID={}", place.rank), fmt::format("SLURM_LOCALID={}", place.local),
          fmt::format("SLURM_NODEID={}", place.node),
          fmt::format("SLURM_GTIDS={}", fmt::join(neighbours, ",")),
          "SLURMD_NODENAME=" + step.job.nodes[share.node],
          fmt::format("SLURM_CPUS_ON_NODE={}", std::max<int64_t>(step.job.slots.milli / 1000, 1))}};
  // A step that has not said how many CPUs it wants may use all of the job's.
  const bool is_exact = given.has("--exact") || given.has("--exclusive") || given.has("--cpus-per-task") ||
                        Cpus::whole(size.slots_on(place.node)) == step.job.slots;
  const auto binding = given.list("--cpu-bind");
  if (is_exact && !size.overcommits && !given.has("--pty") &&
      std::ranges::count(binding, "none") + std::ranges::count(binding, "no") == 0) {
    plan.slots = slice(share.slots, place.local, size.cpus_per_task);
  }
  plan.gpus = size.gpus_per_task > 0 ? slice(share.gpus, place.local, size.gpus_per_task) : share.gpus;
  return plan;
}

// Each line has some ranks and their command, in which %t is the rank and %o its place among them.
Status give_programs(const std::vector<std::string>& operands, std::vector<stream::RankPlan>& ranks) {
  const std::string text = TRY(read_file(operands.front()));
  for (const std::string_view line : split(text, "\r\n")) {
    std::vector<std::string> words = TRY(split_words(line, true));
    if (words.empty()) {
      continue;
    }
    const auto named =
        words.front() == "*" ? IndexSet{{{0, std::ssize(ranks) - 1}}} : parse_indexes(words.front());
    if (!named || words.size() < 2) {
      return fail("{}: {} is not like '1-3 ./worker %t'", operands.front(), quote(line));
    }
    int64_t offset = 0;
    for (auto rank = named->next(); rank && *rank < std::ssize(ranks); rank = named->next(*rank + 1)) {
      std::vector<std::string>& command = ranks[*rank].command;
      if (!command.empty()) {
        continue;
      }
      for (const std::string& word : std::span(words).subspan(1)) {
        command.push_back(replace_patterns(word, [&](std::string_view letter, size_t /*width*/) {
          return letter == "t" || letter == "o"
                     ? std::optional(std::to_string(letter == "t" ? *rank : offset))
                     : std::nullopt;
        }));
      }
      command.insert(command.end(), operands.begin() + 1, operands.end());
      ++offset;
    }
  }
  const auto idle =
      std::ranges::find_if(ranks, [](const stream::RankPlan& rank) { return rank.command.empty(); });
  return idle == ranks.end() ? Status()
                             : fail("{} has no command for task {}", operands.front(), idle - ranks.begin());
}

std::string file_for(const PlacedStep& step, const std::string& text, const TaskPlace& place,
                     const std::string& directory) {
  const std::string node = step.job.nodes[step.shares[place.node].node];
  const std::string pattern = file_pattern(text, index_of(step.job.id).has_value(),
                                           {{'s', std::to_string(step.number)},
                                            {'t', std::to_string(place.rank)},
                                            {'n', std::to_string(place.node)}});
  return expand_patterns(pattern_in(directory, pattern),
                         {.id = step.job.id, .name = name_of(step.job), .user = step.job.user}, node);
}

// A file that all tasks share is opened here, and the others on their nodes.
Status direct_stream(const PlacedStep& step, int stream, const std::string& text, PlannedStep& planned) {
  cli::RemoteStep& remote = planned.remote;
  const bool appends = step.asked.given.value("--open-mode").value_or("").starts_with('a');
  const auto places = places_of(step.size);
  const auto only = to_number<int64_t>(text);
  const auto path_at = [&](const TaskPlace& place) {
    return same_word(text, "none") || only ? "/dev/null" : file_for(step, text, place, *remote.directory);
  };
  if (!only && path_at({}) == path_at({places.back().node, 0, places.back().rank + 1}) &&
      !has_pattern(text, "nN")) {
    std::error_code ignored;
    std::filesystem::create_directories(std::filesystem::path(path_at({})).parent_path(), ignored);
    planned.files.push_back(TRY(open_file(
        path_at({}),
        stream == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_APPEND | (appends ? 0 : O_TRUNC), 0666)));
    std::fill_n(remote.streams.begin() + stream, stream == STDOUT_FILENO ? 2 : 1, planned.files.back().get());
    // Or else a task's errors would follow its output into a file of its own.
    for (stream::RankPlan& rank : remote.ranks) {
      if (stream == STDERR_FILENO && rank.paths.output) {
        rank.paths.error = path_at({});
        rank.paths.appends_error = true;
      }
    }
    return {};
  }
  for (const TaskPlace& place : places) {
    JobPaths& paths = remote.ranks[place.rank].paths;
    if (place.rank != only) {
      (stream == STDIN_FILENO    ? paths.input
       : stream == STDOUT_FILENO ? paths.output
                                 : paths.error) = path_at(place);
      paths.appends_output = paths.appends_error = appends;
      paths.makes_directories = true;
    }
  }
  return {};
}

}  // namespace

Result<PlannedStep> plan_tasks(const PlacedStep& step, std::vector<std::string> environment) {
  const Given& given = step.asked.given;
  PlannedStep planned;
  cli::RemoteStep& remote = planned.remote;
  for (const NodeShare& share : step.shares) {
    remote.where.nodes.push_back(step.job.nodes[share.node]);
  }
  remote.where.ranks = step.size.tasks;
  remote.has_terminal = given.has("--pty");
  remote.label = given.has("--label");
  remote.shares_input = !remote.has_terminal;
  remote.out_of_memory_status = 253;
  remote.is_like_srun = true;
  remote.directory =
      step.asked.request.directory.empty() ? step.asked.submit_directory : step.asked.request.directory;
  for (const TaskPlace& place : places_of(step.size)) {
    remote.ranks.push_back(plan_rank(step, place));
  }
  // The job's own --export is not applied again, since its script may have loaded modules since.
  environment =
      TRY(exported_environment(std::move(environment), given.value("--export").value_or(""), false));
  remote.environment = merge_environment(std::move(environment),
                                         step_variables(step, remote.where.nodes, remote.ranks.size()));
  TRY(given.has("--multi-prog") ? give_programs(given.operands, remote.ranks) : Status());
  int stream = STDIN_FILENO;
  for (const char* option : {"--input", "--output", "--error"}) {
    const std::string text =
        given.value(option).value_or(remote.has_terminal && stream == STDOUT_FILENO ? "0" : "all");
    TRY(same_word(text, "all") ? Status() : direct_stream(step, stream, text, planned));
    ++stream;
  }
  return planned;
}

}  // namespace bridle::compat::slurm
