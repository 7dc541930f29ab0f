#include <algorithm>
#include <array>
#include <csignal>
#include <span>

#include "common/text/array_text.h"
#include "common/text/node_ranges.h"
#include "common/text/sharing_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/compat/dialects/slurm.h"

namespace bridle::compat::slurm {
namespace {

using Value = const std::string&;

// Slurm leaves some values to its controller, and its commands have another exit status for those.
Error not_a_misuse(Error error) { return {std::move(error.message), ERANGE}; }

Status set_nodes(Draft& draft, Value value) {
  const size_t dash = value.find('-');
  draft.shape.nodes = TRY(parse_whole(value.substr(0, dash)));
  draft.shape.most_nodes = dash == std::string::npos
                               ? std::nullopt
                               : std::optional(TRY(parse_whole(value.substr(dash + 1), *draft.shape.nodes)));
  return {};
}

// Each of the three takes the place of the others. 0 asks for no limit.
template <std::optional<Bytes> Shape::*Member>
Status set_memory(Draft& draft, Value value) {
  const Bytes size = TRY(parse_size(value));
  auto& on_a_node = draft.request.options.limits.memory;
  on_a_node = draft.shape.memory_per_cpu = draft.shape.memory_per_gpu = std::nullopt;
  (Member != nullptr ? draft.shape.*Member : on_a_node) = size > Bytes() ? std::optional(size) : std::nullopt;
  return {};
}

// "2" or "a100:2". A type is a feature of the node.
Result<int64_t> count_gpus(Draft& draft, std::string_view text) {
  const auto parts = split(text, ":=");
  const bool has_count = !parts.empty() && to_number(parts.back());
  if (parts.empty() || parts.size() > (has_count ? 2 : 1)) {
    return fail("{} is not like 2 or a100:2", quote(text));
  }
  if (parts.size() == 2 || !has_count) {
    draft.request.features.emplace_back(parts.front());
  }
  return has_count ? parse_whole(parts.back(), 0) : 1;
}

template <std::optional<int64_t> Shape::*Member>
Status set_gpus(Draft& draft, Value value) {
  (Member != nullptr ? draft.shape.*Member : draft.request.options.limits.gpus) =
      TRY(count_gpus(draft, value));
  return {};
}

Status set_gres(Draft& draft, Value value) {
  for (std::string_view item : split(value, ",")) {
    item.remove_prefix(item.starts_with("gres/") || item.starts_with("gres:") ? 5 : 0);
    if (!same_word(item, "none") && item != "gpu" && !item.starts_with("gpu:")) {
      return Failure(not_a_misuse(
          fail("{} is not like gpu:2, and Bridle counts no other resource", quote(item)).value()));
    }
    TRY(set_gpus<nullptr>(draft, same_word(item, "none") ? "0"
                                 : item == "gpu"         ? "1"
                                                         : std::string(item.substr(4))));
  }
  return {};
}

Status set_constraint(Draft& draft, Value value) {
  std::string_view text = value;
  if ((text.starts_with('[') && text.ends_with(']')) || (text.starts_with('(') && text.ends_with(')'))) {
    text = text.substr(1, text.size() - 2);
  }
  if (text.find_first_of("*[]()") != std::string_view::npos) {
    return fail("{} has counts or groups; use only names, & and |", quote(value));
  }
  draft.feature_choices.clear();
  for (const std::string_view choice : split(text, "|")) {
    const auto features = split(choice, "&,");
    draft.feature_choices.emplace_back(features.begin(), features.end());
  }
  return {};
}

template <std::vector<std::string> NodeChoice::*Member>
Status set_node_list(Draft& draft, Value value) {
  std::vector<std::string>& nodes = draft.request.node_choice.*Member;
  nodes.clear();
  for (const std::string& node :
       TRY(parse_node_ranges(value.find('/') != std::string::npos ? TRY(read_file(value)) : value))) {
    if (std::ranges::count(nodes, node) == 0) {
      nodes.push_back(node);
    }
  }
  return {};
}

Status set_dependency(Draft& draft, Value value) {
  draft.request.after.clear();
  draft.follows_its_namesakes = TRY(parse_dependencies(value, draft.request.after).map_error(not_a_misuse));
  return {};
}

Status set_mail(Draft& draft, Value value) {
  std::vector<MailOn>& mail = draft.request.mail;
  for (const std::string_view word : split(value, ",")) {
    const auto is = [&](std::string_view kind) { return same_word(word, kind); };
    if (is("NONE")) {
      mail.clear();
    } else if (is("ALL")) {
      mail = {MailOn::kStart, MailOn::kEnd};
    } else if (is("BEGIN") || is("END") || is("FAIL") || is("TIME_LIMIT") || is("INVALID_DEPEND")) {
      mail.push_back(is("BEGIN") ? MailOn::kStart : is("END") ? MailOn::kEnd : MailOn::kFail);
    } else if (is("REQUEUE") || is("STAGE_OUT") || is("ARRAY_TASKS") ||
               same_word(word.substr(0, 11), "TIME_LIMIT_")) {
      draft.notices.push_back(
          fmt::format("--mail-type {} has no effect: mail tells only of a job's or an array's start and end",
                      printable(word)));
    } else {
      return fail("{} is not BEGIN, END, FAIL, ALL or NONE", quote(word));
    }
  }
  return {};
}

Status set_qos(Draft& draft, Value value) {
  if (const auto job_class = from_word<JobClass>(value)) {
    draft.request.options.sharing.job_class = job_class;
  } else {
    draft.notices.push_back(
        fmt::format("--qos {} has no effect: limits and priority come from the partition and the account",
                    printable(value)));
  }
  return {};
}

Status set_signal(Draft& draft, Value value) {
  const size_t colon = value.find(':');
  const std::string_view rest = std::string_view(value).substr(colon + 1);
  const size_t at = rest.find('@');
  const Warning warning{.signal = TRY(parse_signal(rest.substr(0, at))),
                        .lead = std::chrono::seconds(
                            at == std::string_view::npos ? 60 : TRY(parse_whole(rest.substr(at + 1), 0))),
                        .for_steps = colon == std::string::npos || value.find_first_of("Bb") > colon};
  draft.request.options.sharing.warnings = {warning};
  return check_warning(warning);
}

template <OnNodeFailure Choice>
Status on_node_failure(Draft& draft, Value /*value*/) {
  draft.request.options.sharing.on_node_failure = Choice;
  return {};
}

constexpr std::string_view kOwnCores = "a job has cores of its own, chosen to share cache and memory";

// -mem=4G is -m with the value em=4G.
Status check_distribution(Draft& /*draft*/, Value value) {
  const std::string method = value.substr(0, value.find_first_of(":,="));
  return std::ranges::any_of(std::array{"block", "cyclic", "plane", "arbitrary", "pack", "nopack", "*", ""},
                             [&](const char* known) { return same_word(method, known); })
             ? Status()
             : fail("{} is not block, cyclic or plane; a long option needs two hyphens", quote(value));
}

constexpr auto kSizeOptions = std::to_array<OptionRow>({
    {"-N --nodes", "N[-M]", "`--nodes`; of a range, the fewest that hold the tasks", set_nodes},
    {"-n --ntasks", "N", "Slots, on the fewest nodes that hold them", set_count<&Shape::tasks>},
    {"--ntasks-per-node --tasks-per-node", "N", "Slots on each node", set_count<&Shape::tasks_per_node>},
    {"-c --cpus-per-task", "N", "Slots for each task", set_count<&Shape::cpus_per_task>},
    {"-O --overcommit", "", "A node's tasks share the slots of one",
     [](Draft& draft, Value) {
       draft.shape.overcommits = true;
       return Status();
     }},
    {"--mem", "SIZE", "`--mem`; a bare number is in megabytes, and 0 is no limit", set_memory<nullptr>},
    {"--mem-per-cpu", "SIZE", "`--mem`, by the slots on a node", set_memory<&Shape::memory_per_cpu>},
    {"--mem-per-gpu", "SIZE", "`--mem`, by the GPUs on a node", set_memory<&Shape::memory_per_gpu>},
    {"--gres", "gpu[:TYPE][:N]", "`--gpus`; a type is a `--feature`", set_gres},
    {"-G --gpus", "[TYPE:]N", "`--gpus`, shared out among the nodes", set_gpus<&Shape::gpus_in_all>},
    {"--gpus-per-node", "[TYPE:]N", "`--gpus`", set_gpus<nullptr>},
    {"--gpus-per-task", "[TYPE:]N", "`--gpus`, by the tasks on a node", set_gpus<&Shape::gpus_per_task>},
    {"-t --time", "TIME", "`--wall-time`; a bare number is in minutes",
     [](Draft& draft, Value value) {
       return parse_time_limit(value).map([&](Duration limit) { set_wall_time(draft, limit); });
     }},
    {"-w --nodelist", "NODES", "`--node`", set_node_list<&NodeChoice::among>},
    {"-F --nodefile", "FILE", "`--node`",
     [](Draft& draft, Value value) {
       return set_node_list<&NodeChoice::among>(draft, value.starts_with('/') ? value : "./" + value);
     }},
    {"-x --exclude", "NODES", "`--not-node`", set_node_list<&NodeChoice::barred>},
    {"--exclusive", "[=user]", "`--exclusive`; for a step, slots of its own",
     [](Draft& draft, Value) {
       draft.request.node_choice.exclusive = true;
       return Status();
     }},
    {"-D --chdir --workdir", "DIR", "`--chdir`", set_directory},
    {"-J --job-name", "NAME", "`--name`", set_name},
    {"-Q --quiet", "", "Prints only errors and notices"},
    accepted("-v --verbose", "", "`bridle why` tells what becomes of a job"),
    {"-m --distribution", "METHOD", "tasks are numbered in even blocks, node after node", check_distribution,
     Treatment::kAccepted},
    accepted("--hint", "HINT", kOwnCores),
    accepted("--threads-per-core --ntasks-per-core", "N", kOwnCores),
    accepted("--sockets-per-node --cores-per-socket --ntasks-per-socket", "N", kOwnCores),
    accepted("-B --extra-node-info", "S:C:T", kOwnCores),
    accepted("--mem-bind", "TYPE", kOwnCores),
    accepted("--gpu-bind --gres-flags --tres-bind", "HOW",
             "a task sees the GPUs of its job, or those of --gpus-per-task"),
    accepted("--cpu-freq --gpu-freq --power", "VALUE", "Bridle leaves frequencies alone"),
    accepted("--acctg-freq --profile", "VALUE", "every job is measured in full"),
    accepted("--propagate", "[=LIMITS]",
             "a job has its node's limits, unless `#BRIDLE --rlimit` sets others"),
    accepted("--network", "TYPE", "Bridle sets up no network"),
    accepted("-k --no-kill", "[=off]", "a job stops when one of its nodes fails"),
    accepted("-s --oversubscribe", "", "jobs share slots only as gangs"),
    refused("--ntasks-per-gpu --gpus-per-socket --tres-per-task", "N",
            "use --ntasks-per-node with --gpus-per-node or --gpus-per-task"),
    refused("--container --container-id --container-image", "NAME",
            "start the container in the job's own command"),
});

constexpr auto kAllocationOptions = std::to_array<OptionRow>({
    {"-p --partition", "NAMES", "`--queue`; the first that takes the job", set_queue},
    {"-A --account", "NAME", "`--bank`", set_bank},
    {"-q --qos", "NAME",
     "`--class`, if it is standby, normal or expedite. Any other is named, and has no effect", set_qos},
    {"-C --constraint", "FEATURES", "`--feature`, joined by & or by | as alternatives", set_constraint},
    {"--reservation", "NAME", "Only its nodes, and not before it begins",
     [](Draft& draft, Value value) {
       draft.reservation = value;
       return Status();
     }},
    {"--mincpus", "N", "The least slots on a node", set_count<&Shape::least_slots>},
    {"--cpus-per-gpu", "N", "Slots, by the GPUs on a node", set_count<&Shape::cpus_per_gpu>},
    {"--spread-job", "", "A node for each task, if there are enough",
     [](Draft& draft, Value) {
       draft.shape.spreads = true;
       return Status();
     }},
    {"--use-min-nodes", "", "It is always so"},
    {"-d --dependency", "LIST",
     "`--after`, for after, afterok, afternotok, afterany, aftercorr and singleton", set_dependency},
    {"-b --begin", "TIME", "`--begin`",
     [](Draft& draft, Value value) {
       return parse_date(value, Tense::kFuture).map([&](Time time) { draft.request.begin = time; });
     }},
    {"--deadline", "TIME", "`--stop-at`",
     [](Draft& draft, Value value) {
       return parse_date(value, Tense::kFuture).map([&](Time time) {
         draft.request.options.limits.stop_at = time;
       });
     }},
    {"-H --hold", "", "`--hold`", hold},
    {"--nice", "[=N]", "`--priority`; 10000 is the lowest",
     [](Draft& draft, Value value) {
       return parse_nice(value).map([&](double choice) { draft.request.wishes.choice = choice; });
     }},
    {"--signal", "[B:]SIG[@SECONDS]", "`--warn`, for the job's steps or with B: for its script", set_signal},
    {"--mail-type", "TYPES", "`--mail`", set_mail},
    {"--comment", "TEXT", "Kept, and shown"},
    {"--wckey", "KEY", "Kept, and shown"},
    accepted("--mail-user", "ADDRESS", "mail goes to the job's owner"),
    accepted("--time-min", "TIME", "the job waits until it can have all of its time"),
    accepted("--tmp", "SIZE", "Bridle does not count disk space"),
    accepted("--prefer", "FEATURES", "only --constraint chooses nodes"),
    accepted("--contiguous", "", "Bridle does not know the network's layout"),
    accepted("--switches", "N", "Bridle does not know the network's layout"),
    accepted("-S --core-spec --thread-spec", "N", "the node's settings say which CPUs are for jobs"),
    accepted("--delay-boot --wait-all-nodes", "N", "a job starts when all its nodes are ready"),
    accepted("--priority", "N", "use --nice, or with a permit `#BRIDLE --force-priority`"),
    accepted("-M --clusters --cluster-constraint", "NAMES", "there is one cluster"),
    refused("-L --licenses", "NAMES",
            "Bridle does not count licences; a queue with `total_jobs` can stand in"),
    refused("--bb --bbf", "SPEC", "there are no burst buffers; $BRIDLE_SCRATCH is the job's own"),
    refused("--uid --gid --mcs-label", "ID", "a job runs as whoever submits it"),
    refused("--reboot", "", "Bridle does not restart nodes"),
});

constexpr auto kBatchOptions = std::to_array<OptionRow>({
    {"-a --array", "INDEXES", "`--array`",
     [](Draft& draft, Value value) {
       return parse_array(value).map_error(not_a_misuse).map([&](const ArraySpec& array) {
         draft.request.array = array;
       });
     }},
    {"-o --output", "FILE", "`--output`, with Slurm's patterns. A missing directory is made",
     [](Draft& draft, Value) {
       draft.request.paths.output.reset();
       return Status();
     }},
    {"-e --error", "FILE", "`--error`, likewise",
     [](Draft& draft, Value) {
       draft.request.paths.error.reset();
       return Status();
     }},
    {"-i --input", "FILE", "`--input`"},
    {"--open-mode", "append|truncate", "Whether the files keep what they hold"},
    {"--export", "ALL|NONE|NAMES", "Which variables the job has. Without ALL, the rest are those of a login"},
    {"--export-file", "FILE", "Variables to add, each ended by a zero byte"},
    {"--get-user-env", "[=TIMEOUT]", "Adds the variables of a login"},
    {"--requeue", "", "`--on-node-failure requeue`, which is the default",
     on_node_failure<OnNodeFailure::kRequeue>},
    {"--no-requeue", "", "`--on-node-failure end`", on_node_failure<OnNodeFailure::kEnd>},
    {"--kill-on-invalid-dep", "yes|no", "It is always yes",
     [](Draft& draft, Value value) {
       if (!same_word(value, "yes")) {
         draft.notices.emplace_back(
             "--kill-on-invalid-dep=no has no effect: the job is cancelled, and comes back if the other is "
             "requeued");
       }
       return Status();
     }},
    {"--wrap", "COMMAND", "A script of that one line"},
    {"-W --wait", "", "Waits for the job's end, and exits as it did"},
    {"--parsable", "", "Prints only the id"},
    {"--test-only", "", "Checks the job, and submits nothing"},
    {"--ignore-pbs", "", "Does not say that #PBS and #BSUB lines are left unread"},
});

}  // namespace

std::span<const OptionRow> size_options() { return kSizeOptions; }
std::span<const OptionRow> allocation_options() { return kAllocationOptions; }
std::span<const OptionRow> batch_options() { return kBatchOptions; }

}  // namespace bridle::compat::slurm
