#include "tools/bridle/submission.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/text/array_text.h"
#include "common/text/file_patterns.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/bridle/job_request.h"
#include "tools/bridle/option_values.h"
#include "tools/bridle/paths.h"

namespace bridle::cli {
namespace {

// A range of tasks stands for each of them.
Status add_dependencies(std::string_view text, std::vector<Dependency>& after) {
  constexpr int64_t kMostTasks = 1000;
  const size_t colon = text.substr(0, text.find('_')).find(':');
  const auto kind = colon == std::string_view::npos ? After::kOk : from_word<After>(text.substr(0, colon));
  if (!kind) {
    return fail("--after: {} is not [ok|fail|any|start|each:]ID", quote(text));
  }
  const JobId id{std::string(text.substr(colon + 1))};
  if (array_of(id) == id) {
    after.push_back({*kind, id});
    return {};
  }
  const auto indexes = parse_indexes(std::string_view(id.text).substr(id.text.find('_') + 1));
  if (!indexes || indexes->size() > kMostTasks) {
    return fail(
        "--after {}: {}", printable(text),
        indexes ? "a job may wait for at most 1000 tasks, or for a whole array" : indexes.error().message);
  }
  for (const int64_t index : indexes->members()) {
    after.push_back({*kind, task_id(array_of(id), index)});
  }
  return {};
}

// An item that begins with a digit goes on with the range before it, as in c12_[1,5].
Result<std::vector<Dependency>> dependencies_of(const Invocation& invocation) {
  std::vector<std::string> items;
  for (const std::string& item : listed(invocation, "after")) {
    if (!items.empty() && items.back().find('_') != std::string::npos && item.front() >= '0' &&
        item.front() <= '9') {
      items.back() += "," + item;
    } else {
      items.push_back(item);
    }
  }
  std::vector<Dependency> after;
  for (const std::string& item : items) {
    TRY(add_dependencies(item, after));
  }
  return after;
}

Status take_nodes(const Invocation& invocation, SubmitRequest& request) {
  NodeChoice& choice = request.node_choice;
  choice = {listed(invocation, "node"), listed(invocation, "not-node"), invocation.has("exclusive")};
  std::ranges::sort(choice.among);
  choice.among.erase(std::unique(choice.among.begin(), choice.among.end()), choice.among.end());
  const auto nodes = parse_count(
      invocation.value("nodes").value_or(std::to_string(std::max<size_t>(choice.among.size(), 1))));
  if (!nodes || *nodes < 1 || *nodes == kUnlimitedCount) {
    return fail("--nodes: {}", nodes ? "it must be a number from 1" : nodes.error().message);
  }
  request.nodes = *nodes;
  request.features = listed(invocation, "feature");
  request.each_node = invocation.has("each-node");
  return {};
}

Result<std::vector<MailOn>> mail_of(const Invocation& invocation) {
  std::vector<MailOn> kinds;
  for (const std::string& word : listed(invocation, "mail")) {
    const auto kind = from_word<MailOn>(word);
    if (!kind) {
      return fail("--mail: {} is not start, end or fail; the mail goes to the job's owner", quote(word));
    }
    kinds.push_back(*kind);
  }
  return kinds;
}

bool is_directory(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

Status check_directory_of(std::string_view option, const std::string& pattern, const SubmitRequest& request) {
  const std::string directory = std::filesystem::path(pattern).parent_path();
  const bool is_made = request.paths.makes_directories && option != "report";
  if (has_pattern(directory, "jA") && !is_made) {
    return fail(
        "--{}: no directory can be named after a job's id before the job has one; put %j or %A in the file's "
        "own name",
        option);
  }
  if (!request.array && has_pattern(pattern, "a")) {
    return fail("--{}: %a is a task's index, and this job has no --array", option);
  }
  JobSpec job{.name = request.options.name, .command = request.command};
  job.user = has_pattern(directory, "u") ? user_name(std::to_string(geteuid())) : "";
  const IndexSet tasks =
      request.array && has_pattern(directory, "a") ? request.array->tasks : IndexSet{{{0, 0}}};
  for (auto index = tasks.next(); index && !is_made && !has_pattern(directory, "N");
       index = tasks.next(*index + 1)) {
    job.id = task_id({}, *index);
    if (const std::string path = expand_patterns(directory, job, ""); !is_directory(path)) {
      return fail("--{}: there is no directory {}; make it first", option, quote(path));
    }
  }
  return !has_pattern(pattern) && is_directory(pattern)
             ? fail("--{}: {} is a directory; name a file in it", option, quote(pattern))
             : Status();
}

}  // namespace

std::vector<Option> with_placement_options(std::vector<Option> own) {
  own.insert(own.end(),
             {{"nodes", "N", "How many nodes it needs (default: 1, or all that --node names)", "N"},
              {"node", "NODE", "Only on this node, or these"},
              {"not-node", "NODE", "Not on this node, or these"},
              {"exclusive", "", "With its nodes to itself, and all their slots"},
              {"feature", "NAME", "Only nodes with this feature"},
              {"after", "[ok|fail|any|start|each:]ID", "Wait for another job, or task by task for an array"},
              {"begin", "TIME", "Not before then"},
              {"mail", "start,end,fail", "When to send you mail"},
              {"chdir", "DIR", "The job's working directory"}});
  return with_queue_options(std::move(own));
}

Result<SubmitRequest> submit_request(const Invocation& invocation) {
  TRY(validate(invocation.job));
  const RunRequest job = TRY(job_request(invocation, true));
  SubmitRequest request{.token = job.token,
                        .options = job.options,
                        .command = job.command,
                        .directory = job.directory,
                        .paths = job.paths,
                        .environment = environment_for_job(),
                        .umask = own_umask(),
                        .held = invocation.has("hold")};
  request.default_output_directory = TRY(current_directory());
  request.after = TRY(dependencies_of(invocation));
  request.wishes = TRY(queue_wishes(invocation));
  request.begin = TRY(parsed(invocation, "begin", [](std::string_view text) {
    return parse_time(text, time_now(), Tense::kFuture);
  }));
  request.array = TRY(parsed(invocation, "array", parse_array));
  request.mail = TRY(mail_of(invocation));
  TRY(take_nodes(invocation, request));
  if (has_pattern(invocation.value("chdir").value_or("")) && !is_directory(request.directory)) {
    return fail(
        "--chdir takes no pattern; have the script change directory, as with cd \"run$BRIDLE_ARRAY_INDEX\"");
  }
  TRY(check_directories(request));
  return request;
}

Status check_directories(const SubmitRequest& request) {
  const JobPaths& paths = request.paths;
  for (const auto& [option, path] :
       {std::pair("output", paths.output), {"error", paths.error}, {"report", paths.report}}) {
    TRY(path ? check_directory_of(option, *path, request) : Status());
  }
  return {};
}

}  // namespace bridle::cli
