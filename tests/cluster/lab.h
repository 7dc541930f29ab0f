#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <map>

#include "tests/support/agent.h"

namespace bridle::test {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

struct LabOptions {
  int nodes = 2;
  Args options;                                 // more for `tools/cluster up`
  std::map<std::string, std::string> settings;  // by "controller", "node1"… or "nodes"
  Args wrapper;                                 // a command that ends by exec'ing its arguments
};

// A wrapper that gives the cluster a network of its own, since MPI listens on every address and looks up the
// nodes' names. Open MPI leaves loopback out, so there is one more interface, which leads nowhere.
inline const Args kOwnNetwork{
    "unshare",
    "--net",
    "sh",
    "-ec",
    R"(ip link set lo up; ip link add eth0 type veth; ip address add 192.0.2.1/24 dev eth0
                                 ip link set veth0 up; ip link set eth0 up; exec "$@")",
    "-"};

// A cluster from tools/cluster. Commands go to node1 unless `on` says otherwise.
class Lab : public Sandbox {
 public:
  explicit Lab(const LabOptions& options = {});
  Lab(const Lab&) = delete;
  Lab& operator=(const Lab&) = delete;
  // Fails the test if `down` leaves a cgroup, pin, mount or process. Prints the logs if the test has failed.
  ~Lab();

  [[nodiscard]] std::string file(const std::string& name) const { return root() / "lab" / name; }
  [[nodiscard]] std::string log(const std::string& name) const { return read(file(name + ".log")); }
  [[nodiscard]] RunOptions on(const std::string& node, uid_t user = 0) const;

  // For its next start.
  void configure(const std::string& name, std::string_view settings) const;
  void start(const std::string& name, const Args& wrapper = {}) const;
  void stop(const std::string& name) const;
  void signal(const std::string& name, int number) const;
  void crash(const std::string& name) const;

  Outcome bridle(const Args& args, const RunOptions& options = {}) const;
  // These must succeed.
  std::string must(const Args& args, const RunOptions& options = {}) const;
  [[nodiscard]] Json json(const Args& args, const RunOptions& options = {}) const;
  std::string submit(const Args& args, const RunOptions& options = {}) const;
  // One that has come to run.
  std::string running_job(const Args& args, const RunOptions& options = {}) const;
  // A shell that idles, once it has set that trap. Each run adds a line to the file `trapping`.
  std::string trapping_job(const Args& options, std::string_view trap) const;
  [[nodiscard]] Json record(const std::string& id) const { return json({"show", id}); }
  Json await_end(const std::string& id) const;

  [[nodiscard]] bool comes_to(const std::string& id, std::string_view state) const;
  [[nodiscard]] bool node_comes_to(const std::string& node, std::string_view state) const;
  // Whether `bridle why` comes to say that.
  [[nodiscard]] testing::AssertionResult explains(const std::string& id, std::string_view text) const;
  [[nodiscard]] bool grows(const std::string& name) const;
  [[nodiscard]] Args lines(const std::string& name) const;

 private:
  Outcome tool(const std::string& verb, const Args& args = {}, const Args& wrapper = {}) const;
  void expect_clean_end() const;
  void print_logs() const;

  Args nodes_;
};

// What a command said in refusing, or else how it failed to refuse.
std::string refusal(const Outcome& outcome);

}  // namespace bridle::test
