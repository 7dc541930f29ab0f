// Every request, by every kind of caller, by every way to a job.
#include <set>

#include "common/proto/framing.h"
#include "common/proto/messages.h"
#include "tests/cluster/compat_lab.h"

namespace bridle::test {
namespace {

// What a caller is to a job. That depends on the way by which they come.
enum Role : unsigned { kAsOwner = 1, kAsOperator = 2, kAsCoordinator = 4, kAsRoot = 8, kAsStranger = 16 };
constexpr unsigned kOwnerOrOperator = kAsOwner | kAsOperator;
constexpr unsigned kAnyone = ~0U;
constexpr unsigned kNoOne = 0;

enum Way : unsigned { kLocal = 1, kByPartsId = 2, kFromOperatorNode = 4, kFromOtherNode = 8 };
constexpr unsigned kRelayed = kFromOperatorNode | kFromOtherNode;
constexpr unsigned kByOwnId = kLocal | kRelayed;
constexpr unsigned kEveryWay = kByOwnId | kByPartsId;

constexpr uid_t kNodeOperator = 61003;
constexpr uid_t kClusterOperator = 61004;
constexpr uid_t kCoordinator = 61005;
constexpr std::array<uid_t, 6> kCallers{kStranger, kCoordinator, kNodeOperator, kClusterOperator, 0, kOwner};

unsigned role_of(uid_t caller, Way way) {
  const bool on_node = (way & kRelayed) == 0;
  const bool is_operator = on_node ? caller == 0 || caller == kNodeOperator
                                   : way == kFromOperatorNode && (caller == 0 || caller == kClusterOperator);
  return kAsStranger | (caller == kOwner ? kAsOwner : 0U) | (is_operator ? kAsOperator : 0U) |
         (caller == 0 && on_node ? kAsRoot : 0U) | (caller == kCoordinator && !on_node ? kAsCoordinator : 0U);
}

enum class Subject { kRunning, kSuspended, kHeld, kSaved, kEnded };

struct Rule {
  std::string_view request;
  Subject subject;
  std::string command;  // it succeeds only if the request has been granted
  unsigned roles;
  unsigned ways;              // by any other it is refused to all
  unsigned no_such_ways = 0;  // by these it cannot even be asked
  bool spends_subject = false;
};

// They have the job's $ID and $NODE. Its name and its program are $SECRET.
std::vector<Rule> job_rules() {
  using enum Subject;
  const unsigned with_coordinator = kOwnerOrOperator | kAsCoordinator;
  return {
      {"list", kRunning, R"(bridle ls | grep "^ *$ID .*$SECRET")", kOwnerOrOperator, kByOwnId},
      {"briefs", kRunning, "squeue -o %j | grep $SECRET", kOwnerOrOperator, kRelayed, kLocal | kByPartsId},
      {"show", kRunning, "bridle show $ID", kAnyone, kEveryWay},
      {"show", kRunning, "bridle show --json $ID | grep $SECRET", kOwnerOrOperator, kEveryWay},
      {"events", kSuspended, R"(bridle events --json | grep "\"$ID\"")", kOwnerOrOperator, kByOwnId,
       kByPartsId},
      {"usage", kEnded, "bridle usage --by command | grep $SECRET", kOwnerOrOperator, kByOwnId, kByPartsId},
      {"images", kSaved, "bridle checkpoints ls | grep $SECRET", kOwnerOrOperator, kByOwnId, kByPartsId},
      {"status", kRunning, "bridle left $ID", kOwnerOrOperator, kEveryWay},
      {"wait", kEnded, "bridle wait $ID; test $? = 7", kOwnerOrOperator, kEveryWay},
      {"signal", kRunning, "send signal", kOwnerOrOperator, kEveryWay},
      {"batch", kRunning, "bridle signal CONT $ID", kOwnerOrOperator, kEveryWay},
      {"set", kRunning, "bridle set $ID --pids 40", kOwnerOrOperator, kByOwnId},
      {"set", kRunning, "bridle set $ID --wall-time 2h", kAsOperator, kByOwnId, 0, true},
      {"set", kHeld, "bridle set $ID --priority low", with_coordinator, kRelayed, kLocal | kByPartsId},
      {"suspend", kRunning, "bridle suspend $ID", kOwnerOrOperator, kEveryWay, 0, true},
      {"resume", kSuspended, "bridle resume $ID", kOwnerOrOperator, kEveryWay, 0, true},
      {"checkpoint", kRunning, "bridle checkpoint $ID", kOwnerOrOperator, kEveryWay},
      {"migrate", kRunning, "bridle migrate $ID", kOwnerOrOperator, kRelayed, 0, true},
      {"exec", kRunning, "bridle exec $ID --node $NODE -- true", kAsOwner, kRelayed},
      {"adopt", kRunning, "sleep 60 & bridle adopt $! --into $ID || { kill $!; false; }", kAsOwner | kAsRoot,
       kLocal | kByPartsId, 0, true},
      {"exec_failed", kRunning, "send exec_failed", kNoOne, kEveryWay},
      {"hold", kHeld, "bridle release $ID", with_coordinator, kRelayed, kLocal | kByPartsId, true},
      {"kill", kRunning, "bridle kill --grace 0 $ID", with_coordinator, kEveryWay, 0, true},
      {"restore", kSaved, "bridle restore $ID", kOwnerOrOperator, kByOwnId, 0, true},
      {"discard", kSaved, "bridle checkpoints rm $ID", kOwnerOrOperator, kByOwnId, 0, true},
      {"requeue", kEnded, "bridle requeue $ID", kOwnerOrOperator, kByOwnId, 0, true},
  };
}

// These name no job. The one that is asked is the node, or by a relayed way the controller.
std::vector<Rule> site_rules() {
  const auto on_node = [](std::string_view request, std::string command, unsigned roles) {
    return Rule{request, Subject::kRunning, std::move(command), roles, kLocal, ~kLocal};
  };
  const auto on_controller = [](std::string_view request, std::string command, unsigned roles) {
    return Rule{request, Subject::kRunning, std::move(command), roles, kRelayed, ~kRelayed};
  };
  return {
      on_node("run", "bridle run --slots 0.1 true", kAnyone),
      on_node("run", "bridle run --slots 0.1 --class expedite true", kAsOperator),
      on_node("doctor", "bridle doctor | grep store", kAnyone),
      on_node("overview", "bridle top --once", kAnyone),
      on_node("standing", "bridle why --user 61001", kOwnerOrOperator),
      on_node("pardon", "! bridle pardon 61001 2>&1 | grep 'only an operator'", kAsOperator),
      on_node("register_warning", "send register_warning", kNoOne),
      on_node("attach", "send attach", kNoOne),  // it has no token
      on_node("login", "send login", kAsRoot),
      on_node("drain", "bridle undrain", kAsOperator),
      on_node("purge", "bridle purge --before -1d", kAsOperator),
      on_controller("submit", "bridle submit --slots 0.1 --output /dev/null -- true", kAnyone),
      on_controller("nodes", "bridle nodes", kAnyone),
      on_controller("queues", "bridle queues", kAnyone),
      on_controller("queues", "bridle queues start none 2>&1 | grep 'no queue'", kAsOperator),
      on_controller("share", "bridle share", kAnyone),
      on_controller("drain", "bridle undrain --node node1", kAsOperator),
      on_controller("purge", "bridle purge --cluster --before -1d", kAsOperator),
      on_controller("bank", "bridle bank set lab --shares 2", kAsOperator),
      on_controller("bank", "bridle bank grant lab 61009", kAsOperator | kAsCoordinator),
      on_controller(
          "reserve",
          "bridle reserve create r$$ --nodes 1 --at +1d --for 1h --user 61009 && bridle reserve rm r$$",
          kAsOperator),
  };
}

// For the requests that no command makes by itself. It succeeds if the answer is Done.
constexpr std::string_view kSend = R"py(#!/usr/bin/python3 -IS
import os, socket, sys
agent = socket.socket(socket.AF_UNIX)
agent.connect(os.environ["BRIDLE_SOCKET"])
agent.sendall(open(sys.argv[1] + ".frame", "rb").read())
sys.exit(agent.recv(4096) != open("done.frame", "rb").read())
)py";

constexpr std::string_view kSavesItself = R"(trap 'exit 159' TSTP; trap : USR2
  echo $$ >$0.pid; while :; do sleep 600 & wait; done)";

// node1 and node2 run jobs, and only node3 is an operator node.
const LabOptions kThreeNodes{
    .nodes = 3,
    .settings = {
        {"nodes",
         fmt::format("[access]\noperators = [{}]\n[node]\ncpus = 100\n[[limits]]\nwall_time = '1h'\n",
                     kNodeOperator)},
        {"node3", "[cluster]\nruns_jobs = false\n"},
        {"controller",
         fmt::format("[access]\noperators = [{}]\noperator_nodes = ['node3']\n", kClusterOperator)}}};

class Authorisation : public testing::TestWithParam<Way> {
 protected:
  struct Target {
    std::string own_id;
    std::string id;  // as it is by this way
    std::string node;
    std::string secret;
  };

  Authorisation() {
    lab_.write("../bin/send", kSend, 0755);
    lab_.write("done.frame", framed(encode(Reply(Done{}))));
    lab_.write("attach.frame", framed(encode(Request(AttachRequest{.peers = {"node1"}}))));
    lab_.write("login.frame", framed(encode(Request(LoginRequest{kOwner}))));
    lab_.write("register_warning.frame",
               framed(encode(Request(RegisterRequest{.signal = SIGUSR1, .lead = Duration(1)}))));
    const RunOptions root = lab_.on("node3");
    lab_.must({"bank", "add", "lab"}, root);
    lab_.must({"bank", "grant", "lab", std::to_string(kOwner)}, root);
    lab_.must({"bank", "grant", "lab", std::to_string(kCoordinator), "--coordinator"}, root);
  }

  std::string part_of(const Target& target) const {
    return output_of(lab_.run(
        {"sqlite3", "-readonly", lab_.file(target.node + ".state/jobs.db"), "SELECT max(id) FROM jobs"}));
  }

  Target make(Subject subject) {
    const RunOptions owner = lab_.on("node1", kOwner);
    Target target{.secret = fmt::format("secret{}x", ++made_)};
    std::filesystem::create_symlink("/bin/sh", lab_.path(target.secret));
    Args start = GetParam() == kLocal ? Args{"run", "--detach"} : Args{"submit"};
    start = subject == Subject::kHeld ? join(start, {"--hold"}) : start;
    target.id = target.own_id = lab_.must(
        join(start, {"--name", target.secret, "--checkpoint", "signal", "--", "./" + target.secret, "-c",
                     subject == Subject::kEnded ? "echo $$ >$0.pid; exit 7" : std::string(kSavesItself),
                     target.secret}),
        owner);
    if (subject != Subject::kHeld) {
      lab_.await_pid(target.secret + ".pid");
      EXPECT_TRUE(lab_.comes_to(target.id, subject == Subject::kEnded ? "ended" : "running"));
      target.node = lab_.record(target.id)["nodes"][0];
    }
    if (subject == Subject::kSuspended || subject == Subject::kSaved) {
      lab_.must(
          subject == Subject::kSaved ? Args{"checkpoint", "--vacate", target.id} : Args{"suspend", target.id},
          owner);
      EXPECT_TRUE(lab_.comes_to(target.id, subject == Subject::kSaved ? "checkpointed" : "suspended"));
    }
    target.id = GetParam() == kByPartsId ? part_of(target) : target.id;
    lab_.write("signal.frame", framed(encode(Request(SignalRequest{{target.id}, SIGCONT}))));
    lab_.write("exec_failed.frame", framed(encode(Request(ExecFailedRequest{{target.id}, "no"}))));
    return target;
  }

  Json state_of(const Target& target) const {
    const Json record = lab_.json({"show", target.own_id}, lab_.on("node1", kOwner));
    return {record["state"], record["limits"], record["nodes"], record["restarts"],
            events_with_rule(record, "request")};
  }

  Outcome ask(const Rule& rule, const Target& target, uid_t caller) const {
    const Way way = GetParam();
    RunOptions options = lab_.on(way == kFromOperatorNode ? "node3"
                                 : way == kByPartsId      ? target.node
                                                          : "node1",
                                 caller);
    options.env.insert({{"ID", target.id}, {"NODE", target.node}, {"SECRET", target.secret}});
    return lab_.shell(rule.command, options);
  }

  void try_out(const Rule& rule) {
    SCOPED_TRACE(rule.command);
    const auto is_allowed = [&](uid_t caller) {
      return (rule.ways & GetParam()) != 0 && (rule.roles & role_of(caller, GetParam())) != 0;
    };
    Target target = make(rule.subject);
    const Json before = state_of(target);
    for (const uid_t caller : kCallers) {
      EXPECT_TRUE(is_allowed(caller) || ask(rule, target, caller).status != 0)
          << "it was granted to uid " << caller;
    }
    EXPECT_EQ(state_of(target), before);
    for (bool is_spent = false; const uid_t caller : kCallers) {
      if (is_allowed(caller)) {
        target = std::exchange(is_spent, rule.spends_subject) ? make(rule.subject) : target;
        const Outcome outcome = ask(rule, target, caller);
        EXPECT_EQ(outcome.status, 0) << "it was refused to uid " << caller << ": " << outcome;
      }
    }
  }

  CompatLab lab_{kThreeNodes};
  int made_ = 0;
};

TEST_P(Authorisation, GrantsEachRequestToThoseWhoMayAndNoOthers) {
  for (const auto& rules : {job_rules(), site_rules()}) {
    for (const Rule& rule : rules) {
      if ((rule.no_such_ways & GetParam()) == 0) {
        try_out(rule);
      }
    }
  }
}

const Args kNamesOfWays{"local", "part", "operator_node", "other_node"};
INSTANTIATE_TEST_SUITE_P(EveryWay, Authorisation,
                         testing::Values(kLocal, kByPartsId, kFromOperatorNode, kFromOtherNode),
                         [](const testing::TestParamInfo<Way>& way) { return kNamesOfWays.at(way.index); });

TEST(AuthorisationTable, HasEveryRequest) {
  std::set<std::string_view> listed;
  for (const auto& rules : {job_rules(), site_rules()}) {
    std::ranges::transform(rules, std::inserter(listed, listed.end()), &Rule::request);
  }
  const auto names = []<typename... Kinds>(const std::variant<Kinds...>& /*request*/) {
    return std::set<std::string_view>{Kinds::kName...};
  };
  EXPECT_EQ(listed, names(Request()));
}

}  // namespace
}  // namespace bridle::test
