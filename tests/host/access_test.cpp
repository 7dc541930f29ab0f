// What an ordinary user must not do to others, or to the site's rules.

#include <fmt/format.h>

#include "tests/host/callers.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Access : public OutsideTheVm {
 protected:
  static constexpr uid_t kOperator = 61003;
  static constexpr uid_t kGrantee = 61004;
  static constexpr gid_t kOperatorGroup = 61500;

  void SetUp() override {
    OutsideTheVm::SetUp();
    if (!IsSkipped()) {
      agent_.start();
    }
  }

  std::string start_owners_job(const Args& options = {}) {
    return agent_.detach(join(options, {"payload", "hold"}), owner_);
  }

  // Neither the job nor its record may show a trace of it.
  void expect_stranger_cannot(const Args& act, const std::string& id) {
    const Json before = agent_.record(id);
    EXPECT_THAT(agent_.bridle(act, stranger_), IsRefusedFor("only the job's owner or an operator")) << act[0];
    const Json after = agent_.record(id);
    for (const char* field : {"state", "limits", "events"}) {
      EXPECT_EQ(after[field], before[field]) << act[0];
    }
  }

  const RunOptions owner_ = by_user(kOwner);
  const RunOptions stranger_ = by_user(kStranger);
  const RunOptions operator_ = by_user(kOperator, {kOperatorGroup});
  Agent agent_{{.settings = fmt::format("[access]\noperators = [\"@{}\"]\nexpedite = [{}]\n"
                                        "[[limits]]\nmem = \"256M\"\nwall_time = \"1h\"\n",
                                        kOperatorGroup, kGrantee),
                .start = false}};
};

TEST_F(Access, OnlyOwnersAndOperatorsSignalOrEndAJob) {
  const std::string id = start_owners_job();
  expect_stranger_cannot({"signal", "KILL", id}, id);
  expect_stranger_cannot({"kill", id}, id);
  expect_stranger_cannot({"wait", id}, id);

  EXPECT_EQ(agent_.bridle({"signal", "CONT", id}, owner_).status, 0);
  EXPECT_EQ(agent_.bridle({"signal", "CONT", id}, operator_).status, 0);
  EXPECT_EQ(agent_.bridle({"kill", id}, operator_).status, 0);
  const Json ended = agent_.record(id);
  EXPECT_EQ(ended["reason"], "cancelled");
  EXPECT_EQ(events_with_rule(ended, "request").back()["evidence"]["by_user"], std::to_string(kOperator));
}

TEST_F(Access, OnlyOwnersAndOperatorsChangeAJob) {
  const std::string id = start_owners_job({"--pids", "50"});
  expect_stranger_cannot({"set", id, "--pids", "5"}, id);
  EXPECT_EQ(agent_.control(id, "pids.max"), "50");

  EXPECT_EQ(agent_.bridle({"set", id, "--pids", "60"}, owner_).status, 0);
  EXPECT_EQ(agent_.bridle({"set", id, "--pids", "10"}, operator_).status, 0);
  EXPECT_THAT(agent_.bridle({"set", id, "--pids", "11"}, owner_), IsRefusedFor("an operator has set"));
  EXPECT_EQ(agent_.control(id, "pids.max"), "10");
}

TEST_F(Access, OnlyOwnersAndOperatorsSuspendOrResumeAJob) {
  const std::string id = start_owners_job();
  expect_stranger_cannot({"suspend", id}, id);
  EXPECT_EQ(agent_.bridle({"suspend", id}, owner_).status, 0);
  expect_stranger_cannot({"resume", id}, id);

  EXPECT_EQ(agent_.bridle({"suspend", id}, operator_).status, 0);
  EXPECT_THAT(agent_.bridle({"resume", id}, owner_), IsRefusedFor("only an operator may resume"));
  EXPECT_EQ(agent_.control(id, "cgroup.freeze"), "1");
  EXPECT_EQ(agent_.bridle({"resume", id}, operator_).status, 0);
  EXPECT_EQ(agent_.control(id, "cgroup.freeze"), "0");
}

TEST_F(Access, OnlyOperatorsPassACeiling) {
  for (const Args& greed : std::vector<Args>{
           {"--mem", "257M"}, {"--mem", "unlimited"}, {"--wall-time", "2h"}, {"--grace", "1d"}}) {
    EXPECT_THAT(agent_.bridle(join(join({"run"}, greed), {"true"}), owner_), IsRefusedFor("ceiling"));
  }
  const std::string id = start_owners_job();
  EXPECT_THAT(agent_.bridle({"set", id, "--mem", "512M"}, owner_), IsRefusedFor("ceiling"));
  EXPECT_THAT(agent_.bridle({"set", id, "--wall-time", "unlimited"}, owner_), IsRefusedFor("ceiling"));
  EXPECT_EQ(agent_.record(id)["limits"]["memory_bytes"], 256 << 20);

  EXPECT_EQ(agent_.bridle({"set", id, "--mem", "512M"}, operator_).status, 0);
  EXPECT_EQ(agent_.record(id)["limits"]["memory_bytes"], 512 << 20);
}

TEST_F(Access, ExpediteNeedsAGrant) {
  const Args run = {"run", "--class", "expedite", "true"};
  EXPECT_THAT(agent_.bridle(run, owner_), IsRefusedFor("use --class expedite"));
  EXPECT_EQ(agent_.bridle(run, by_user(kGrantee)).status, 0);
  EXPECT_EQ(agent_.bridle(run, operator_).status, 0);
}

TEST_F(Access, OnlyOperatorsDrain) {
  EXPECT_THAT(agent_.bridle({"drain"}, owner_), IsRefusedFor("only an operator"));
  EXPECT_EQ(agent_.bridle({"run", "true"}, stranger_).status, 0);
  EXPECT_EQ(agent_.bridle({"drain"}, operator_).status, 0);
  EXPECT_THAT(agent_.bridle({"undrain"}, owner_), IsRefusedFor("only an operator"));
  EXPECT_THAT(agent_.bridle({"run", "true"}, stranger_), IsRefusedFor("drain"));
  EXPECT_EQ(agent_.bridle({"undrain"}, operator_).status, 0);
}

// Name, program, argument, directory, environment, output and the output's path all hold the word.
TEST_F(Access, NoVerbShowsAnothersWork) {
  output_of(agent_.shell("mkdir -m 700 secret && ln -s $(command -v payload) secret/secret", owner_));
  const RunOptions hidden{.user = User{kOwner}, .directory = "secret", .env = {{"WORD", "secret"}}};
  const Args job = {"--name", "secret", "--env",    "KEY=secret", "--output", "secret.out",
                    "--mem",  "32M",    "./secret", "say",        "secret"};
  const std::string ended = agent_.detach(join(job, {"touch", "99"}), hidden);
  agent_.await_end(ended);
  const std::string live = agent_.detach(join(job, {"hold"}), hidden);

  // A site may have made the folder itself.
  std::filesystem::permissions(agent_.state(), std::filesystem::perms{0755});
  const std::string script = R"(exec 2>&1
    bridle ls --all; bridle ls --all --json; bridle complete -- show ''
    bridle usage --by command; bridle usage --by command --json; bridle usage
    for id in $IDS; do
      for verb in show why; do bridle $verb $id; bridle $verb --json $id; done
    done)";
  const auto seen_by = [&](RunOptions reader, const std::string& more) {
    reader.env["IDS"] = ended + " " + live;
    return agent_.shell(script + more, reader).out;
  };
  const std::string seen = seen_by(stranger_, R"(
    for id in $IDS; do
      for verb in wait kill suspend resume left 'signal 1' 'set --pids 5'; do bridle $verb $id; done
    done
    cat ../state/*)");
  EXPECT_THAT(seen, Not(HasSubstr("secret")));
  EXPECT_THAT(seen, HasSubstr(std::to_string(kOwner)));
  EXPECT_EQ(agent_.json({"show", live}, stranger_)["redacted"], true);
  EXPECT_THAT(seen_by(owner_, ""), HasSubstr("./secret"));
  EXPECT_THAT(seen_by(operator_, ""), HasSubstr("./secret"));
}

}  // namespace
}  // namespace bridle::test
