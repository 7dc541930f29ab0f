#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>
#include <thread>

#include "common/text/node_ranges.h"
#include "common/util/text.h"
#include "tools/client/output.h"
#include "tools/compat/programs/jobs.h"
#include "tools/compat/slurm/format_string.h"
#include "tools/compat/slurm/programs.h"
#include "tools/compat/slurm/slurm_text.h"

namespace bridle::compat::slurm {
namespace {

// Nodes that are alike in every field that is shown.
struct NodeGroup {
  const QueueRecord* queue = nullptr;
  std::vector<const NodeRecord*> nodes;

  [[nodiscard]] const NodeRecord& first() const { return *nodes.front(); }
};
using Group = const NodeGroup&;

constexpr auto kSinfoOptions = std::to_array<OptionRow>({
    {"-p --partition", "QUEUES", "Only these queues"},
    {"-n --nodes", "NODES", "Only these nodes"},
    {"-t --states", "STATES", "Only nodes in these states"},
    {"-d --dead", "", "Only those that are down"},
    {"-r --responding", "", "Only those that are not"},
    {"-R --list-reasons", "", "Those that take no jobs, and why"},
    {"-N --Node", "", "A line for each node in each queue"},
    {"-s --summarize", "", "A line for each queue"},
    {"-l --long", "", "More fields"},
    {"-o --format", "FORMAT", "By letters, as in %.10P"},
    {"-O --Format", "FIELDS", "By names, as in partition:.10"},
    {"-S --sort", "FIELDS", "Their order"},
    {"-h --noheader", "", "No heading"},
    {"-i --iterate", "SECONDS", "Again and again"},
    {"-a --all --hide -e --exact --noconvert", "",
     "No queue is hidden, and unlike nodes have lines of their own"},
    refused("-T --reservation", "", "use `scontrol show reservation`"),
});

// Allocated, idle, other and in all.
std::array<int64_t, 4> tally(Group group, bool of_cpus) {
  std::array<int64_t, 4> counts{};
  for (const NodeRecord* node : group.nodes) {
    const int64_t all = of_cpus ? node->cpus.milli / 1000 : 1;
    const int64_t busy = of_cpus ? all - node->free_cpus.milli / 1000 : node->free_cpus < node->cpus ? 1 : 0;
    counts[0] += busy;
    counts.at(node->state == NodeState::kUp ? 1 : 2) += all - busy;
    counts[3] += all;
  }
  return counts;
}

std::string names_in(Group group) {
  std::vector<std::string> names(group.nodes.size());
  std::ranges::transform(group.nodes, names.begin(), &NodeRecord::name);
  return format_node_ranges(names);
}

std::string setting_of(Group group, std::string_view key, std::string_view otherwise) {
  const auto found = std::ranges::find(group.queue->settings, key, &Fact::name);
  return found != group.queue->settings.end() ? found->text.value_or("") : std::string(otherwise);
}

std::string features_of(Group group) {
  return group.first().features.empty() ? "(null)"
                                        : fmt::format("{}", fmt::join(group.first().features, ","));
}
std::string cpus_on_each(Group group) { return std::to_string(group.first().cpus.milli / 1000); }
std::string clock_or(std::optional<Duration> limit, const char* otherwise) {
  return limit && limit != Duration::max() ? short_clock(*limit) : otherwise;
}

// Those that sum a group up come first, and do not set nodes apart.
constexpr size_t kSummingFields = 5;
constexpr auto kNodeFields = std::to_array<Field<NodeGroup>>({
    {{'N', "NodeList", "NODELIST"}, names_in},
    {{'D', "Nodes", "NODES"}, [](Group group) { return std::to_string(group.nodes.size()); }},
    {{'F', "NodeAIOT", "NODES(A/I/O/T)"},
     [](Group group) { return fmt::format("{}", fmt::join(tally(group, false), "/")); }},
    {{'A', "NodeAI", "NODES(A/I)"},
     [](Group group) { return fmt::format("{}/{}", tally(group, false)[0], tally(group, false)[1]); }},
    {{'C', "CPUsState", "CPUS(A/I/O/T)"},
     [](Group group) { return fmt::format("{}", fmt::join(tally(group, true), "/")); }},
    {{'P', "Partition", "PARTITION"},
     [](Group group) { return group.queue->name + (group.queue->is_default ? "*" : ""); }},
    {{'R', "PartitionName", "PARTITION"}, [](Group group) { return group.queue->name; }},
    {{'a', "Available", "AVAIL"}, [](Group group) { return std::string(availability_of(*group.queue)); }},
    {{'l', "Time", "TIMELIMIT"},
     [](Group group) { return clock_or(group.queue->ceilings.wall_time, "infinite"); }},
    {{'L', "DefaultTime", "DEFAULTTIME"},
     [](Group group) { return clock_or(group.queue->defaults.wall_time, "n/a"); }},
    {{'s', "Size", "JOB_SIZE"},
     [](Group group) {
       return setting_of(group, "min_nodes", "1") + "-" + setting_of(group, "max_nodes", "infinite");
     }},
    {{'g', "Groups", "GROUPS"}, [](Group group) { return setting_of(group, "groups", "all"); }},
    {{'p', "PriorityTier", "PRIO_TIER"},
     [](Group group) { return fmt::format("{:g}", group.queue->priority); }},
    {{'r', "Root", "ROOT"}, [](Group) { return std::string("no"); }},
    {{'h', "OverSubscribe", "OVERSUBSCRIBE"}, [](Group) { return std::string("NO"); }},
    {{'t', "StateCompact", "STATE"}, [](Group group) { return std::string(state_of(group.first()).code); }},
    {{'T', "StateLong", "STATE"}, [](Group group) { return std::string(state_of(group.first()).name); }},
    {{'E', "Reason", "REASON"},
     [](Group group) {
       return group.first().problem.value_or(
           group.first().state == NodeState::kUp ? "none" : word_for(group.first().state));
     }},
    {{'n', "NodeHost", "HOSTNAMES"}, [](Group group) { return group.first().name; }},
    {{'o', "NodeAddr", "NODE_ADDR"}, [](Group group) { return group.first().name; }},
    {{'c', "CPUs", "CPUS"}, cpus_on_each},
    {{0, "GresUsed", "GRES_USED"},
     [](Group group) { return group.first().gpus > 0 ? fmt::format("gpu:{}", group.first().held_gpus) : "(null)"; }},
{{'X', "Sockets", "SOCKETS"}, cpus_on_each},
    {{'Y', "Cores", "CORES"}, [](Group) { return std::string("1"); }},
    {{'Z', "Threads", "THREADS"}, [](Group) { return std::string("1"); }},
    {{'z', "SocketCoreThread", "S:C:T"}, [](Group group) { return cpus_on_each(group) + ":1:1"; }},
    {{'m', "Memory", "MEMORY"}, [](Group group) { return std::to_string(group.first().memory.count >> 20); }},
    {{'e', "FreeMem", "FREE_MEM"}, [](Group) { return std::string("N/A"); }},
    {{'O', "CPUsLoad", "CPU_LOAD"}, [](Group) { return std::string("N/A"); }},
    {{'d', "Disk", "TMP_DISK"}, [](Group) { return std::string("0"); }},
    {{'w', "Weight", "WEIGHT"}, [](Group) { return std::string("1"); }},
    {{'f', "Features", "AVAIL_FEATURES"}, features_of},
    {{'b', "features_act", "ACTIVE_FEATURES"}, features_of},
    {{'G', "Gres", "GRES"}, [](Group group) { return gres_text(group.first().gpus, "(null)"); }},
    {{'u', "User", "USER"}, [](Group) { return std::string("Unknown"); }},
    {{'H', "TimeStamp", "TIMESTAMP"}, [](Group) { return std::string("Unknown"); }},
    {{'V', "Cluster", "CLUSTER"}, [](Group) { return std::string("bridle"); }},
    {{0, "AllocMem", "ALLOCMEM"},
     [](Group group) { return std::to_string(group.first().held_memory.count >> 20); }},
});
constexpr std::span<const Field<NodeGroup>> kNodeFieldList = kNodeFields;

Result<Layout> node_layout(const Given& given, const std::vector<QueueRecord>& queues,
                           const std::vector<NodeRecord>& nodes) {
  size_t queue_width = 9;
  size_t node_width = 9;
  for (const QueueRecord& queue : queues) {
    queue_width = std::max(queue_width, queue.name.size() + 1);
  }
  for (const NodeRecord& node : nodes) {
    node_width = std::max(node_width, node.name.size() + 1);
  }
  const bool is_long = given.has("--long");
  const char* usual =
      given.has("--summarize") ? "%{0}P %.5a %.10l %.16F %N"
      : given.has("--Node")
          ? (is_long ? "%{1}N %.6D %.{0}P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E" : "%{1}N %.6D %.{0}P %6t")
      : given.has("--list-reasons") ? (is_long ? "%20E %12u %19H %6t %N" : "%20E %9u %19H %N")
      : is_long                     ? "%{0}P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"
                                    : "%{0}P %.5a %.10l %.6D %.6t %N";
  const auto names = names_of(kNodeFieldList);
  return given.has("--Format")
             ? parse_names(*given.value("--Format"), names)
             : parse_letters(given.value("--format")
                                 .value_or(fmt::format(fmt::runtime(usual), queue_width, node_width)),
                             names);
}

bool is_shown(const Given& given, const std::vector<std::string>& named, const NodeRecord& node) {
  const StateName state = state_of(node);
  const auto is_so = [&](const std::string& word) {
    return same_word(word, "all") || same_word(word, state.code) ||
           same_word(word, state.name.substr(0, std::max<size_t>(word.size(), 3))) ||
           (state.code == "mix" && same_word(word.substr(0, 5), "alloc"));
  };
  const auto states = given.list("--states");
  return (named.empty() || std::ranges::count(named, node.name) > 0) &&
         (states.empty() || std::ranges::any_of(states, is_so)) &&
         !given.has(node.state == NodeState::kDown ? "--responding" : "--dead") &&
         !(given.has("--list-reasons") && node.state == NodeState::kUp);
}

Result<std::string> node_report(const Given& given) {
  const std::vector<NodeRecord> nodes = TRY(fetch_nodes());
  const std::vector<QueueRecord> queues = TRY(fetch_queues(nodes));
  const Layout layout = TRY(node_layout(given, queues, nodes));
  const auto named = TRY(parse_node_ranges(given.value("--nodes").value_or("")));
  const auto wanted = given.list("--partition");
  const bool is_by_node = given.has("--Node");
  std::vector<NodeGroup> groups;
  std::map<std::string, size_t> places;
  for (const QueueRecord& queue : queues) {
    const std::set<std::string> members(queue.nodes.begin(), queue.nodes.end());
    for (const NodeRecord& node : nodes) {
      if ((!wanted.empty() && std::ranges::count(wanted, queue.name) == 0) || !members.contains(node.name) ||
          !is_shown(given, named, node)) {
        continue;
      }
      std::string key = is_by_node ? queue.name + " " + node.name : "";
      for (const Column& column : layout) {
        key += column.field >= kSummingFields ? "\n" + kNodeFields.at(*column.field).text({&queue, {&node}})
                                              : "";
      }
      const size_t place = places.try_emplace(key, groups.size()).first->second;
      NodeGroup& group = place < groups.size() ? groups[place] : groups.emplace_back(NodeGroup{&queue});
      group.nodes.insert(group.nodes.end(), std::ranges::count(group.nodes, &node) == 0 ? 1 : 0, &node);
    }
  }
  std::vector<const NodeGroup*> rows(groups.size());
  std::ranges::transform(groups, rows.begin(), [](Group group) { return &group; });
  // Within a queue the busy ones come first, and the idle ones last.
  std::ranges::stable_sort(rows, {}, [](const NodeGroup* group) {
    return std::pair(group->queue, state_of(group->first()).code == "idle");
  });
  sort_rows(rows, kNodeFieldList,
            TRY(parse_sort(given.value("--sort").value_or(is_by_node ? "N" : ""), names_of(kNodeFieldList))));
  return render(layout, kNodeFieldList, rows, !given.has("--noheader"));
}

Result<int> sinfo(const Given& given) {
  const std::chrono::seconds interval(TRY(parse_whole(given.value("--iterate").value_or("0"), 0)));
  for (;; std::this_thread::sleep_for(interval)) {
    const bool has_date = !given.has("--noheader") && (given.has("--long") || interval.count() > 0);
    TRY(cli::print((has_date ? format_moment(time_now(), "%a %b %d %T %Y\n") : "") +
                   TRY(node_report(given))));
    if (interval.count() == 0) {
      return 0;
    }
  }
}

}  // namespace

Program sinfo_program() {
  return {.name = "sinfo",
          .summary = "List the queues and their nodes",
          .options = {kSinfoOptions, cluster_options()},
          .variables = "SINFO_FORMAT=--format SINFO_PARTITION=--partition SINFO_SORT=--sort",
          .action = sinfo,
          .fields = [] { return describe(names_of(kNodeFieldList)); }};
}

}  // namespace bridle::compat::slurm
