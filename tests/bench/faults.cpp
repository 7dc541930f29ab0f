// The soak's second part: a site's ordinary troubles, at random and two at a time, under a stream of jobs.
#include <fmt/format.h>

#include <csignal>
#include <deque>
#include <list>
#include <random>
#include <thread>

#include "tests/bench/rows.h"
#include "tests/cluster/lab.h"
#include "tests/host/troubles.h"

namespace bridle::test {
namespace {

namespace fs = std::filesystem;
using Mend = std::function<void()>;

const Args kFaultyNodes{"node1", "node2", "node3"};

// The job with that serial number has an owner and an exit status that few of its neighbours share.
uid_t owner_of_serial(size_t serial) { return kOwner + serial % 5; }
int status_of_serial(size_t serial) { return static_cast<int>(serial % 4 == 0 ? 0 : serial % 97); }

struct Submission {
  std::string node;
  std::optional<std::string> id;  // if it was accepted
};

class Faults {
 public:
  Faults() {
    std::string hooks = "[node]\nwhen_full = 'wait'\n[hooks]\nhealth_interval = '300ms'\ntimeout = '2s'\n";
    for (const char* hook : {"health", "prolog", "epilog"}) {
      hooks += hook_setting(
          lab_, hook,
          fmt::format("test ! -e hang-{0}-$BRIDLE_NODE || sleep 5\ntest ! -e fail-{0}-$BRIDLE_NODE", hook));
    }
    lab_.write("ran", "", 0666);
    lab_.configure("nodes", hooks);
    for (const std::string& name : join(kFaultyNodes, {"controller"})) {
      lab_.stop(name);
      mount_small_disk(lab_.file(name + ".state"), 100);
      if (name != "controller") {
        mount_small_disk(lab_.file(name + ".scratch"), 4, "755");
      }
      lab_.start(name);
    }
    output_of(keep_store("backup"));
  }

  void inflict_one() {
    const std::array kinds{&Faults::fill_a_disk, &Faults::fail_a_hook, &Faults::hang_the_broker,
                           &Faults::put_back_the_store};
    submit_some();
    mends_.push_back((this->*kinds.at(below(kinds.size())))());
    submit_some();
    // This is how long the fault lasts, and no wait for anything. A few outlast the broker's connections.
    std::this_thread::sleep_for(std::chrono::milliseconds(below(50) == 0 ? 8000 : below(400)));
    mend_all_but(below(2));
  }

  Figures audit() {
    mend_all_but(0);
    await_rest();
    std::map<std::string, Args> runs;  // by serial number
    for (const std::string& line : lab_.lines("ran")) {
      runs[line.substr(0, line.find(' '))].push_back(line);
    }
    std::map<std::string, Json> records;
    for (const std::string& node : kFaultyNodes) {
      for (const Json& record : lab_.json({"ls", "--all"}, lab_.on(node))) {
        records[key_of(node, record["id"])] = record;
      }
    }
    double accepted = 0;
    for (size_t serial = 0; serial < submissions_.size(); ++serial) {
      const auto& [node, id] = submissions_[serial];
      const Args& own = runs[std::to_string(serial)];
      const Json& record = id ? records[key_of(node, *id)] : Json();
      const bool is_right = id ? own == Args{fmt::format("{} {} {}", serial, *id, owner_of_serial(serial))} &&
                                     record.is_object() && record["name"] == std::to_string(serial) &&
                                     record["uid"] == owner_of_serial(serial) &&
                                     record["exit_code"] == status_of_serial(serial)
                               : own.size() <= 1;
      if (!is_right) {
        throw std::runtime_error(
            fmt::format("submission {} through {} ran as [{}]: {}", serial, node, fmt::join(own, "; "),
                        id ? lab_.bridle({"show", *id}, lab_.on(node)).out : "it was refused"));
      }
      accepted += id ? 1 : 0;
    }
    Figures figures{{"Jobs accepted: each ran once, and has its own status", "", {accepted}},
                    {"Jobs refused", "", {static_cast<double>(submissions_.size()) - accepted}}};
    for (const auto& [what, count] : counts_) {
      figures.push_back({what, "", {count}});
    }
    return figures;
  }

 private:
  static std::string key_of(const std::string& node, const std::string& id) {
    return id.starts_with('c') ? id : node + id;
  }

  size_t below(size_t bound) { return random_() % bound; }
  const std::string& any_node() { return kFaultyNodes[below(kFaultyNodes.size())]; }

  Outcome keep_store(const std::string& verb) const {
    return lab_.run({"bridle-controller", verb, "backup", "--state-dir", lab_.file("controller.state")});
  }

  // They are waited for only when every fault has been mended.
  void submit_some() {
    for (const bool is_local : {false, below(3) == 0}) {
      const size_t serial = submissions_.size();
      const std::string& node = any_node();
      const std::string script = fmt::format("echo {} $BRIDLE_JOB_ID $(id -u) >>ran; sleep 0.{}; exit {}",
                                             serial, below(10), status_of_serial(serial));
      RunOptions caller = lab_.on(node, owner_of_serial(serial));
      caller.timeout = Seconds(300);
      submissions_.push_back({node});
      unanswered_.emplace_back(
          std::piecewise_construct, std::tuple(serial),
          std::tuple(join(is_local ? Args{"bridle", "run", "--detach"} : Args{"bridle", "submit"},
                          {"--name", std::to_string(serial), "--slots", "0.5", "-o", "/dev/null", "--", "sh",
                           "-c", script}),
                     lab_.complete(caller)));
    }
  }

  void mend_all_but(size_t left) {
    for (; mends_.size() > left; mends_.pop_front()) {
      mends_.front()();
    }
    if (!mends_.empty()) {
      return;
    }
    // As systemd would, for one that met a full disk.
    lab_.start("controller");
    for (; !unanswered_.empty(); unanswered_.pop_front()) {
      auto& [serial, process] = unanswered_.front();
      if (const Outcome outcome = process.wait(); outcome.status == 0) {
        submissions_[serial].id = output_of(outcome);
      }
    }
    if (below(5) == 0) {
      output_of(keep_store("backup"));
    }
  }

  Mend fill_a_disk() {
    ++counts_["Full disks"];
    const std::string disk =
        below(7) == 0 ? "controller.state" : any_node() + (below(2) == 0 ? ".state" : ".scratch");
    return [filler = fill_disk(lab_, lab_.file(disk))] { fs::remove(filler); };
  }

  Mend fail_a_hook() {
    ++counts_["Hooks that fail or hang"];
    const std::string flag = fmt::format("{}-{}-{}", below(10) == 0 ? "hang" : "fail",
                                         Args{"health", "prolog", "epilog"}.at(below(3)), any_node());
    lab_.write(flag, "");
    return [this, flag] { fs::remove(lab_.path(flag)); };
  }

  Mend hang_the_broker() {
    ++counts_["Brokers that hang"];
    lab_.signal("broker", SIGSTOP);
    return [this] { lab_.signal("broker", SIGCONT); };
  }

  // By `restore`, or by a plain copy, which tells the controller nothing.
  Mend put_back_the_store() {
    ++counts_["Stores put back from a backup"];
    if (is_alive(lab_.await_pid(lab_.file("controller.pid")))) {
      lab_.crash("controller");
    }
    const std::string state = lab_.file("controller.state");
    output_of(lab_.shell(fmt::format("rm -f {}/*", state)));
    output_of(below(2) == 0 ? keep_store("restore") : lab_.run({"cp", "backup", state + "/cluster.db"}));
    lab_.start("controller");
    return [] {};
  }

  // A job on which the prolog has failed on three nodes is held, as it should be.
  void await_rest() {
    const auto is_at_rest = [&] {
      if (const Args held = split_words(lab_.must({"ls", "--quiet", "--state", "held"})); !held.empty()) {
        counts_["Jobs held, and released"] += static_cast<double>(held.size());
        lab_.must(join({"release"}, held));
      }
      return lab_.bridle({"nodes"}).status == 0 &&
             std::ranges::all_of(kFaultyNodes, [&](const std::string& node) {
               return lab_.json({"ls"}, lab_.on(node)).empty();
             });
    };
    if (!eventually(is_at_rest, Seconds(600))) {
      throw std::runtime_error(
          "some jobs did not end:\n" +
          lab_.shell("bridle nodes; bridle ls; bridle why $(bridle ls -q | head -1)").out);
    }
  }

  static Args split_words(const std::string& text) {
    const auto words = split(text);
    return {words.begin(), words.end()};
  }

  Lab lab_{{.nodes = 3}};
  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same faults each time
  std::deque<Mend> mends_;
  std::vector<Submission> submissions_;
  std::list<std::pair<size_t, Process>> unanswered_;
  std::map<std::string, double> counts_;
};

}  // namespace

Figures bench_faults(int64_t count) {
  Faults faults;
  for (int64_t inflicted = 0; inflicted < count; ++inflicted) {
    faults.inflict_one();
  }
  return faults.audit();
}

// The broker is stopped while submissions far larger than a socket's buffer go through the same agent.
Figures bench_hung_broker() {
  constexpr double kLimitMilliseconds = 300;
  const Lab lab({.nodes = 1});
  const Args large = join({"bridle", "submit", "--hold", "--", "true"}, Args(10, std::string(100'000, 'x')));
  lab.signal("broker", SIGSTOP);
  std::list<Process> submissions;
  const Samples late = repeat(15, [&] {
    const std::string id =
        lab.must({"run", "--detach", "--grace", "0", "--wall-time", "300ms", "payload", "hold"});
    for (int count = 0; count < 2; ++count) {
      submissions.emplace_back(large, lab.complete({}));
    }
    return lab.await_end(id)["wall_seconds"].get<double>() * std::milli::den - kLimitMilliseconds;
  });
  lab.signal("broker", SIGCONT);
  return {{"Wall time past the limit, with the broker stopped", "ms", late, Goal{Goal::kEveryAtMost, 20}}};
}

}  // namespace bridle::test
