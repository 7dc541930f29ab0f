#include "tests/support/agent.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>

#include "common/util/files.h"
#include "tests/support/leftovers.h"

namespace bridle::test {
namespace {

std::vector<std::string> describe_processes(const std::vector<pid_t>& pids) {
  std::vector<std::string> described;
  for (const pid_t pid : pids) {
    const std::string name = read_file(fmt::format("/proc/{}/comm", pid)).value_or("");
    described.push_back(fmt::format("{} {}", pid, trim(name)));
  }
  return described;
}

std::vector<Json> events_with(const Json& record, const char* field, std::string_view value) {
  std::vector<Json> found;
  std::ranges::copy_if(record.at("events"), std::back_inserter(found),
                       [&](const Json& event) { return event.at(field) == value; });
  return found;
}

}  // namespace

Agent::Agent(AgentOptions options) : options_(std::move(options)) {
  set_env("BRIDLE_SOCKET", socket());
  write(config(), options_.settings);
  write(log_path(), "");
  if (options_.start) {
    start();
  }
}

Agent::~Agent() {
  if (instance_.empty()) {
    return;
  }
  EXPECT_NO_THROW(expect_clean_exit());
  if (testing::Test::HasFailure() || std::uncaught_exceptions() > 0) {
    constexpr size_t kShownBytes = 8000;
    const std::string text = read_file(log_path()).value_or("");
    printf("The end of the agent's log:\n%s", &text[text.size() - std::min(text.size(), kShownBytes)]);
  }
  process_.reset();
  remove_kernel_leftovers(instance_);
}

void Agent::start() {
  const Args command{
      root() / "bin/bridled", "--config", config(), "--state-dir", state(), "--socket", socket()};
  Process& process =
      process_.emplace(join(options_.wrapper, command),
                       RunOptions{.directory = root(), .env = options_.env, .log = log_path()});
  // A call can be answered only once the agent has made its state directory and taken up its jobs.
  const auto ready = [&] { return exists(socket()) && bridle({"ls"}).status == 0; };
  if (!eventually([&] { return !process.running() || ready(); }) || !process.running()) {
    const std::string how =
        process.running() ? "does not answer" : fmt::format("exited with {}", process.wait().status);
    process_.reset();
    throw std::runtime_error(fmt::format("bridled {} at its start:\n{}", how, log()));
  }
  instance_ = trim(read(state() + "/instance"));
}

void Agent::preload(std::string_view source) {
  write("preload.c", source);
  output_of(run({"cc", "-shared", "-fPIC", "-o", "preload.so", "preload.c"}));
  options_.env = {{"LD_PRELOAD", path("preload.so")}, {"ASAN_OPTIONS", "verify_asan_link_order=0"}};
}

int Agent::end_with(int signal) {
  process_.value().signal(signal);
  const int status = process_->wait().status;
  process_.reset();
  return status;
}

int Agent::stop() { return end_with(SIGTERM); }

void Agent::crash() { EXPECT_EQ(end_with(SIGKILL), 128 + SIGKILL) << "the agent had already ended"; }

void Agent::restart() {
  EXPECT_EQ(stop(), 0);
  start();
}

std::string Agent::reload(std::string_view settings) {
  write(config(), settings);
  const size_t before = log().size();
  process_.value().signal(SIGHUP);
  const auto has_finished = [&] {
    const std::string said = log().substr(before);
    return std::ranges::any_of(
        Args{"reloaded the settings", "the old settings stay", "corrected and reloaded"},
        [&](const std::string& last) { return said.find(last) != std::string::npos; });
  };
  if (!eventually(has_finished)) {
    throw std::runtime_error("the agent did not say how its reload ended");
  }
  return log().substr(before);
}

Outcome Agent::bridle(const Args& args, const RunOptions& options) const {
  return run(join({"bridle"}, args), options);
}

Json Agent::json(const Args& args, const RunOptions& options) const {
  return Json::parse(output_of(bridle(join(args, {"--json"}), options)));
}

std::string Agent::detach(const Args& args, const RunOptions& options) const {
  return output_of(bridle(join({"run", "--detach"}, args), options));
}

Json Agent::last_record() const {
  const std::vector<Json> jobs = json({"ls", "--all"});
  if (jobs.empty()) {
    throw std::runtime_error("the agent has no record of any job");
  }
  const auto submitted = [](const Json& job) { return job.at("submitted_at").get<std::string>(); };
  return record(std::ranges::max(jobs, {}, submitted).at("id"));
}

Json Agent::await_end(const std::string& id) const {
  const Outcome waited = bridle({"wait", id});
  Json job = record(id);
  EXPECT_EQ(job.at("state"), "ended") << waited;
  return job;
}

std::vector<std::string> Agent::cgroups() const { return cgroups_named("bridle-" + instance_); }

std::optional<std::string> Agent::control(const std::string& id, const std::string& file) const {
  for (const std::filesystem::path cgroup : cgroups()) {
    if (cgroup.filename() == "job-" + id && exists((cgroup / file).string())) {
      return std::string(trim(read((cgroup / file).string())));
    }
  }
  return std::nullopt;
}

// The two commands may fail, since a job can end by itself at any moment.
void Agent::end_jobs() const {
  const bool ended = eventually([&] {
    Args ids;
    for (const Json& job : json({"ls"})) {
      ids.push_back(job.at("id"));
    }
    if (!ids.empty()) {
      bridle(join({"signal", "KILL"}, ids));
      bridle(join({"kill"}, ids));
    }
    return ids.empty();
  });
  EXPECT_TRUE(ended) << bridle({"ls"});
}

void Agent::expect_clean_exit() {
  if (!process_) {
    start();
  }
  ASSERT_TRUE(process_->running()) << "the agent ended with status " << process_->wait().status;
  end_jobs();
  EXPECT_EQ(stop(), 0);
  // systemd removes a scope a moment after its last process has gone.
  std::ignore =
      eventually([&] { return kernel_leftovers(instance_, state()).empty() && processes_in(root()).empty(); },
                 Seconds(5));
  EXPECT_THAT(kernel_leftovers(instance_, state()), testing::IsEmpty());
  EXPECT_THAT(describe_processes(processes_in(root())), testing::IsEmpty());
}

std::vector<Json> events_with_rule(const Json& record, std::string_view rule) {
  return events_with(record, "rule", rule);
}

std::vector<Json> events_with_action(const Json& record, std::string_view action) {
  return events_with(record, "action", action);
}

}  // namespace bridle::test
