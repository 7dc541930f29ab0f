#include <algorithm>
#include <array>
#include <span>

#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/compat/dialects/pbs.h"

namespace bridle::compat::pbs {
namespace {

using Value = const std::string&;

std::pair<std::string, std::string> name_and_value(std::string_view item) {
  const size_t equals = std::min(item.find('='), item.size());
  return {std::string(trim(item.substr(0, equals))),
          std::string(trim(item.substr(std::min(equals + 1, item.size()))))};
}

Result<Bytes> parse_size(std::string_view text) {
  const Bytes size = TRY(parse_memory(text, {1}));
  return size == Bytes() || size >= mebibytes(1)
             ? Result<Bytes>(size)
             : fail("{} is under a megabyte, since a bare number is in bytes; write it like 4gb",
                    quote(text));
}

Result<Duration> parse_time(std::string_view text) {
  using namespace std::chrono_literals;
  text = text.substr(0, text.find('.'));
  const bool has_days = std::ranges::count(text, ':') == 3;
  const int64_t days = has_days ? TRY(parse_whole(text.substr(0, text.find(':')), 0)) : 0;
  return days * 24h + TRY(parse_clock(has_days ? text.substr(text.find(':') + 1) : text, 1s, 3,
                                      "90 (seconds) or 1:30:00"));
}

// A chunk is a task of ours, and may hold several ranks.
Status take_from_chunk(Draft& draft, const std::string& name, Value value) {
  Shape& shape = draft.shape;
  if (name == "ncpus" || name == "mpiprocs" || name == "ompthreads") {
    (name == "ncpus"      ? shape.cpus_per_task
     : name == "mpiprocs" ? shape.ranks_per_task
                          : draft.threads) = TRY(parse_whole(value));
  } else if (name == "ngpus" || name == "gpus") {
    shape.gpus_per_task = TRY(parse_whole(value, 0));
  } else if (name == "ppn") {
    shape.cpus_per_task = shape.ranks_per_task = TRY(parse_whole(value));
  } else if (name == "mem") {
    shape.memory_per_task = TRY(parse_size(value));
  } else if (name == "host" || name == "vnode") {
    draft.request.node_choice.among = {value};
    shape.nodes = 1;
  } else if (name == "vmem" || name.starts_with("scratch")) {
    draft.notices.push_back(
        fmt::format("-l {} has no effect: Bridle limits only the memory that is in use", printable(name)));
  } else if (to_number(value) || to_number(name)) {
    return fail(
        "a chunk has no resource {}; the usual ones are ncpus, mem, mpiprocs and ngpus, and walltime has an "
        "-l of its own",
        quote(name));
  } else if (!same_word(value, "false")) {
    draft.request.features.push_back(value.empty() || same_word(value, "true") ? name : value);
  }
  return {};
}

Status take_chunk(Draft& draft, std::span<const std::string_view> items) {
  Shape& shape = draft.shape;
  shape.cpus_per_task = shape.ranks_per_task = shape.gpus_per_task = shape.nodes = draft.threads =
      std::nullopt;
  shape.memory_per_task.reset();
  for (const std::string_view item : items) {
    const auto [name, value] = name_and_value(item);
    TRY(take_from_chunk(draft, name, value));
  }
  return {};
}

Status set_select(Draft& draft, Value value) {
  const auto items = split(value, ":");
  if (items.empty() || value.find('+') != std::string::npos) {
    return fail(
        "a job has the same on each of its nodes, so it takes one kind of chunk, such as 2:ncpus=4:mem=8gb");
  }
  const bool has_count = items.front().find('=') == std::string_view::npos;
  draft.shape.tasks = has_count ? TRY(parse_whole(items.front())) : 1;
  return take_chunk(draft, std::span(items).subspan(has_count ? 1 : 0));
}

// "2:ppn=4:fast", or "node1:ppn=4+node2:ppn=4"
Status set_nodes(Draft& draft, Value value) {
  std::vector<std::string> names;
  std::optional<std::vector<std::string_view>> each;
  int64_t count = 0;
  for (const std::string_view group : split(value, "+")) {
    const auto items = split(group, ":");
    if (items.empty() || (each && !std::equal(items.begin() + 1, items.end(), each->begin(), each->end()))) {
      return fail("a job has the same on each of its nodes, as in 2:ppn=4");
    }
    each.emplace(items.begin() + 1, items.end());
    count += to_number(items.front()) ? TRY(parse_whole(items.front())) : 1;
    names.insert(names.end(), to_number(items.front()) ? 0 : 1, std::string(items.front()));
  }
  TRY(each ? take_chunk(draft, *each) : fail("it needs a number of nodes"));
  draft.shape.nodes = draft.shape.tasks = count;
  draft.request.node_choice.among = names;
  return {};
}

Status set_place(Draft& draft, Value value) {
  for (const std::string_view word : split(value, ":")) {
    if (word == "excl" || word == "exclhost") {
      draft.request.node_choice.exclusive = true;
    } else if (word.starts_with("group=")) {
      draft.notices.emplace_back("-l place=group has no effect: Bridle does not know the network's layout");
    } else if (word != "scatter" && word != "vscatter" && word != "pack" && word != "free" &&
               word != "shared") {
      return fail("{} is not scatter, pack, free, excl or shared", quote(word));
    }
  }
  draft.shape.tasks_per_node = value.find("scatter") != std::string::npos ? std::optional(1) : std::nullopt;
  draft.shape.most_nodes = value.find("pack") != std::string::npos ? std::optional(1) : std::nullopt;
  return {};
}

template <std::optional<Bytes> Shape::*Member>
Status set_size(Draft& draft, Value value) {
  draft.shape.*Member = TRY(parse_size(value));
  return {};
}

constexpr auto kResources = std::to_array<OptionRow>({
    {"walltime max_walltime", "TIME", "`--wall-time`; a bare number is in seconds",
     [](Draft& draft, Value value) {
       return parse_time(value).map([&](Duration limit) { set_wall_time(draft, limit); });
     }},
    {"cput", "TIME", "`--cpu-time`",
     [](Draft& draft, Value value) {
       return parse_time(value).map([&](Duration limit) { draft.request.options.limits.cpu_time = limit; });
     }},
    {"select", "N:ncpus=N:…",
     "Chunks of ncpus, mem, ngpus, mpiprocs, ompthreads and host, on a node each if there are enough. Any "
     "other resource's value is a `--feature`",
     set_select},
    {"nodes", "N:ppn=N:…", "`--nodes` or `--node`, with ppn, gpus and features", set_nodes},
    {"place", "HOW", "scatter, pack, free, shared, or excl for `--exclusive`", set_place},
    {"ncpus", "N", "`--slots`", set_count<&Shape::cpus_per_task>},
    {"procs", "N", "Slots, on the fewest nodes that hold them", set_count<&Shape::tasks>},
    {"mem", "SIZE", "`--mem`, shared out among the nodes; a bare number is in bytes",
     set_size<&Shape::memory_in_all>},
    {"pmem", "SIZE", "`--mem`, by the slots on a node", set_size<&Shape::memory_per_cpu>},
    {"ngpus gpus", "N", "`--gpus`, shared out among the nodes",
     [](Draft& draft, Value value) {
       return parse_whole(value, 0).map([&](int64_t count) { draft.shape.gpus_in_all = count; });
     }},
    {"host", "NODE", "`--node`",
     [](Draft& draft, Value value) { return take_from_chunk(draft, "host", value); }},
    {"feature arch", "NAME", "`--feature`",
     [](Draft& draft, Value value) { return take_from_chunk(draft, "feature", value); }},
    accepted("vmem pvmem", "SIZE", "Bridle limits only the memory that is in use; ask for mem"),
    accepted("file jobfs storage", "VALUE", "Bridle does not count disk space"),
    accepted("pcput min_walltime soft_walltime", "TIME", "only walltime and cput limit a job's time"),
    accepted("nice qos job_priority", "VALUE", "priority comes from the queue, the account and -p"),
    refused("software gres", "NAME",
            "Bridle does not count licences; a queue with `total_jobs` can stand in"),
});

}  // namespace

std::span<const OptionRow> resources() { return kResources; }

Status set_resources(Draft& draft, const std::string& list) {
  for (const std::string_view item : split(list, ",")) {
    const auto given = name_and_value(item);
    const auto* const row =
        std::ranges::find_if(kResources, [&](const OptionRow& each) { return each.is(given.first); });
    if (row == kResources.end()) {
      return fail("there is no resource {}; the usual ones are walltime, select, nodes, ncpus and mem",
                  quote(given.first));
    }
    TRY(apply_options(draft, {{row, given.first, given.second}}));
    draft.shape.spreads |= row->is("select");
  }
  return {};
}

}  // namespace bridle::compat::pbs
