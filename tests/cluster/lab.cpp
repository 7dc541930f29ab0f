#include "tests/cluster/lab.h"

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "common/util/files.h"
#include "tests/support/checked.h"
#include "tests/support/leftovers.h"

namespace bridle::test {

Lab::Lab(const LabOptions& options) {
  set_env("BRIDLE_BIN", root() / "bin");
  set_env("BRIDLE_SOCKET", file("node1.sock"));
  for (int number = 1; number <= options.nodes; ++number) {
    nodes_.push_back(fmt::format("node{}", number));
  }
  for (const auto& [name, settings] : options.settings) {
    configure(name, settings);
  }
  const Outcome up =
      tool("up", join({"--nodes", std::to_string(options.nodes)}, options.options), options.wrapper);
  if (up.status != 0) {
    print_logs();
    throw std::runtime_error(up.err);
  }
}

Lab::~Lab() {
  EXPECT_NO_THROW(expect_clean_end());
  if (testing::Test::HasFailure() || std::uncaught_exceptions() > 0) {
    print_logs();
  }
}

RunOptions Lab::on(const std::string& node, uid_t user) const {
  return {.user = user == 0 ? std::nullopt : std::optional(User{user}),
          .env = {{"BRIDLE_SOCKET", file(node + ".sock")}}};
}

void Lab::configure(const std::string& name, std::string_view settings) const {
  write(file(name + ".d/test.toml"), settings);
}

void Lab::start(const std::string& name, const Args& wrapper) const {
  output_of(tool("start", {name}, wrapper));
}

void Lab::stop(const std::string& name) const { output_of(tool("stop", {name})); }

void Lab::signal(const std::string& name, int number) const {
  checked(kill(await_pid(file(name + ".pid")), number), "kill");
}

void Lab::crash(const std::string& name) const {
  const pid_t pid = await_pid(file(name + ".pid"));
  signal(name, SIGKILL);
  // Its locks and ports are free only once its last thread has gone.
  const auto threads = [&] {
    return list_directories(fmt::format("/proc/{}/task", pid)).value_or(Args()).size();
  };
  EXPECT_TRUE(eventually([&] { return !is_alive(pid) && threads() <= 1; }));
}

Outcome Lab::bridle(const Args& args, const RunOptions& options) const {
  return run(join({"bridle"}, args), options);
}

std::string Lab::must(const Args& args, const RunOptions& options) const {
  return output_of(bridle(args, options));
}

Json Lab::json(const Args& args, const RunOptions& options) const {
  return Json::parse(must(join(args, {"--json"}), options));
}

std::string Lab::submit(const Args& args, const RunOptions& options) const {
  return must(join({"submit"}, args), options);
}

std::string Lab::running_job(const Args& args, const RunOptions& options) const {
  std::string id = submit(args, options);
  if (!comes_to(id, "running")) {
    throw std::runtime_error("the job did not come to run: " + must({"why", id}));
  }
  return id;
}

std::string Lab::trapping_job(const Args& options, std::string_view trap) const {
  const size_t runs = lines("trapping").size();
  const std::string script = fmt::format("trap {}; echo $$ >>trapping; while :; do sleep 0.05; done", trap);
  std::string id = running_job(join(options, {"--", "sh", "-c", script}));
  EXPECT_TRUE(eventually([&] { return lines("trapping").size() > runs; }));
  return id;
}

Json Lab::await_end(const std::string& id) const {
  const Outcome waited = bridle({"wait", id});
  Json job = record(id);
  EXPECT_EQ(job.at("state"), "ended") << waited;
  return job;
}

bool Lab::comes_to(const std::string& id, std::string_view state) const {
  return eventually([&] { return record(id).at("state") == state; });
}

bool Lab::node_comes_to(const std::string& node, std::string_view state) const {
  return eventually([&] {
    const Outcome listed = bridle({"nodes", "--json"});
    const std::vector<Json> nodes = Json::parse(listed.status == 0 ? listed.out : "[]");
    return std::ranges::any_of(nodes,
                               [&](const Json& one) { return one["name"] == node && one["state"] == state; });
  });
}

testing::AssertionResult Lab::explains(const std::string& id, std::string_view text) const {
  std::string said;
  return testing::AssertionResult(eventually([&] {
           said = must({"why", id});
           return said.find(text) != std::string::npos;
         }))
         << said;
}

bool Lab::grows(const std::string& name) const {
  const auto size = [&] { return exists(name) ? std::filesystem::file_size(path(name)) : 0; };
  const auto before = size();
  return eventually([&] { return size() > before; });
}

Args Lab::lines(const std::string& name) const {
  const std::string text = exists(name) ? read(name) : "";
  const auto pieces = split(text, "\n");
  return {pieces.begin(), pieces.end()};
}

Outcome Lab::tool(const std::string& verb, const Args& args, const Args& wrapper) const {
  return run(join(join(wrapper, {build_directory() / "tests/bin/cluster", verb, root() / "lab"}), args));
}

void Lab::expect_clean_end() const {
  const Outcome down = tool("down");
  EXPECT_EQ(down.status, 0);
  EXPECT_EQ(down.err, "");
  for (const std::string& node : nodes_) {
    const std::string state = file(node + ".state");
    const std::string instance(trim(read(state + "/instance")));
    EXPECT_THAT(kernel_leftovers(instance, state), IsEmpty());
    remove_kernel_leftovers(instance);
  }
  EXPECT_THAT(processes_in(root()), IsEmpty());
}

void Lab::print_logs() const {
  constexpr size_t kShownBytes = 1500;
  for (const std::string& name : join({"controller", "controller2", "postgres"}, nodes_)) {
    const std::string text = read_file(file(name + ".log")).value_or("");
    if (!text.empty()) {
      fmt::print("The end of the log of {}:\n{}", name,
                 &text[text.size() - std::min(text.size(), kShownBytes)]);
    }
  }
}

std::string refusal(const Outcome& outcome) {
  return outcome.status == 1 || outcome.status == 125 ? outcome.err
                                                      : fmt::format("exited with {}", outcome.status);
}

}  // namespace bridle::test
