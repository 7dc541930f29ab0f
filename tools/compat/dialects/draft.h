#pragma once

#include "common/proto/messages.h"
#include "tools/compat/dialects/options.h"
#include "tools/compat/dialects/script.h"
#include "tools/compat/dialects/values.h"

// A job while its options are being read. What a dialect's options say in terms that Bridle has goes straight
// into the request. The rest waits here until all of them are known.
namespace bridle::compat {

// The one queue that a cluster with no named queues seems to have.
constexpr std::string_view kOnlyQueue = "main";

// Other systems count tasks, and spread them over nodes. Bridle gives a job the same on each of its nodes.
struct Shape {
  std::optional<int64_t> nodes;
  std::optional<int64_t> most_nodes;  // with `nodes`, a range
  std::optional<int64_t> tasks;
  std::optional<int64_t> tasks_per_node;
  std::optional<int64_t> cpus_per_task;
  std::optional<int64_t> ranks_per_task;
  std::optional<int64_t> least_slots;
  std::optional<int64_t> gpus_in_all;
  std::optional<int64_t> gpus_per_task;
  std::optional<int64_t> cpus_per_gpu;
  std::optional<Bytes> memory_in_all;
  std::optional<Bytes> memory_per_node;  // unless the job has a limit of its own
  std::optional<Bytes> memory_per_task;
  std::optional<Bytes> memory_per_cpu;
  std::optional<Bytes> memory_per_gpu;
  bool overcommits = false;  // a node's tasks share the CPUs of one
  bool spreads = false;      // over as many nodes as it can, and not as few
};

struct Draft {
  SubmitRequest request;
  Shape shape;
  std::vector<std::string> queues;                        // the first that takes it
  std::vector<std::vector<std::string>> feature_choices;  // a node must have all of one of them
  std::optional<std::string> reservation;
  bool follows_its_namesakes = false;
  std::optional<int64_t> threads;  // for OpenMP
  Given given;                     // every option so far
  std::vector<std::string> notices;
  std::string submit_directory;
  std::optional<Script> script;

  // Once the shape is settled.
  std::vector<int64_t> tasks_on_nodes;
  [[nodiscard]] int64_t task_count() const;
};

struct Dialect {
  std::string_view system;  // "Slurm"
  DirectiveRules rules;
  OptionTables options;
  Syntax syntax = Syntax::kOptionsFirst;
  // Gives the job that system's defaults, files and variables, where it has none of its own.
  Status (*finish)(Draft& draft) = nullptr;
};

// With this process's directory, environment and umask.
Result<Draft> new_draft();

Status apply_options(Draft& draft, const std::vector<Use>& uses);
Status apply_directives(Draft& draft, const Dialect& dialect);

// Leaves the request ready to be sent. It may ask the controller about its nodes, queues and jobs.
Status complete(Draft& draft, const Dialect& dialect);

// For the rows of the tables.
template <auto Member>
Status set_count(Draft& draft, const std::string& value) {
  draft.shape.*Member = TRY(parse_whole(value));
  return {};
}
Status set_name(Draft& draft, const std::string& value);
Status set_bank(Draft& draft, const std::string& value);
Status set_queue(Draft& draft, const std::string& value);
Status set_directory(Draft& draft, const std::string& value);
Status hold(Draft& draft, const std::string& value);
Status add_dependency(std::vector<Dependency>& after, After kind, std::string_view id);
void set_label(Draft& draft, std::string_view name, std::string_view value);
// Where the system takes 0 for no limit.
void set_wall_time(Draft& draft, Duration limit);

// For `finish`.
void name_after_script(Draft& draft, std::string_view for_standard_input);
// A relative pattern is taken from that directory.
std::string pattern_in(const std::string& directory, const std::string& pattern);
void add_variable(Draft& draft, std::string_view name, std::string_view value);

}  // namespace bridle::compat
