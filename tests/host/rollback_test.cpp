// A job's files go back with it.
#include <csignal>

#include "tests/host/checkpoint_fixture.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

// A job that does `before`, is saved, and does `after` once it may. It prints `report` at its end.
class Rollback : public testing::Test {
 protected:
  void save_between(const std::string& before, const std::string& after, const std::string& report = "true",
                    const Args& options = {}) {
    output_of(agent.shell("mkdir -p job", saver()));
    const std::string script =
        fmt::format("set -e; {}; payload say saved await ../go; {}; payload say done await ../end; {}",
                    before, after, report);
    id = agent.detach(join(options, {"--checkpoint", "criu", "--chdir", "job", "-o", agent.path("out"),
                                     "bash", "-c", script}),
                      saver());
    await_line("saved");
    must_do(agent, {"checkpoint", id});
  }

  void await_line(const std::string& word) const {
    ASSERT_TRUE(eventually([&] { return agent.read("out").find(word + "\n") != std::string::npos; }))
        << agent.read("out");
  }

  void run_on() const {
    agent.write("go", "");
    await_line("done");
  }

  void kill_it() const { must_do(agent, {"kill", "--grace", "0", id}); }

  // What it reports.
  [[nodiscard]] std::string finish(const Args& options = {}) {
    notices = agent.bridle(join(join({"restore"}, options), {id}), saver()).err;
    agent.write("go", "");
    agent.write("end", "");
    EXPECT_EQ(agent.await_end(id)["exit_code"], 0) << notices << agent.read("out");
    const std::string out = agent.read("out");
    return out.substr(std::min(out.size(), out.find("done\n") + 5));
  }

  [[nodiscard]] std::string set_aside(const std::string& name) const {
    return agent.shell(fmt::format("cat job/.bridle-set-aside/*{}", agent.path("job/" + name))).out;
  }

  Agent agent;
  std::string id;
  std::string notices;
};

TEST_F(Rollback, UndoesWhatWasAddedChangedMadeDeletedAndRenamed) {
  save_between("echo 1 >rows; echo 1 >counter; echo 1 >doomed; echo 1 >draft; mv draft kept; mkdir empty",
               R"(echo 2 >>rows; echo $(($(<counter) + 1)) >counter; rm doomed; mv kept moved
                 mkdir -p new/deep; echo 2 >>new/file; echo 2 >>empty/t; mv empty/t empty/u)",
               "cat rows counter moved new/file empty/*; ls");
  run_on();
  kill_it();
  EXPECT_EQ(finish(), "1\n2\n2\n1\n2\n2\ncounter\nempty\nmoved\nnew\nrows\n");
  EXPECT_THAT(notices, HasSubstr(agent.path("job/counter")));
  for (const char* name : {"rows", "counter", "new/file", "empty/u"}) {
    EXPECT_EQ(set_aside(name), "2\n") << name;
  }
}

TEST_F(Rollback, UndoesWhatItDidWithoutWritingAndLeavesAnothersDoings) {
  output_of(agent.shell(
      R"(mkdir job; cd job; mkdir in done other empty; echo a >in/a; echo b >other/a; echo c >small
    echo old >results; ln -s in/a link)",
      saver()));
  const std::string work =
      R"(mv in/a done; mkdir new; ln -s done/a next; ln small twin; rmdir empty; cat small >>results
    rm small link; mkfifo fifo)";
  save_between("true", work, "cat done/a results; ls -A | grep -v set-aside | xargs");
  run_on();
  output_of(agent.shell("cd job/other; mv a b; mkdir new; touch twin", saver()));
  kill_it();
  EXPECT_EQ(finish(), "a\nold\nc\ndone fifo in new next other results twin\n");
  EXPECT_EQ(output_of(agent.shell("ls job/other | xargs")), "b new twin");
}

TEST_F(Rollback, RefusesAnInputThatTheJobHasDeletedAndThenChangesNothing) {
  output_of(agent.shell("mkdir -p job/in; touch job/in/a job/in/b", saver()));
  save_between("true", "rm in/a; mv in/b in/c");
  run_on();
  kill_it();
  EXPECT_THAT(agent.bridle({"restore", id}, saver()), IsRefusedFor("the job has deleted it"));
  EXPECT_EQ(output_of(agent.shell("ls job/in")), "c");
}

TEST_F(Rollback, UndoesRotationsAndKeepsLinksTogether) {
  save_between("echo 0 >now; echo 1 >before; echo 1 >a; ln a b; mkdir z; echo 1 >z/q", R"(
    cat now before z/q >>seen; for n in 2 3; do mv now before; echo $n >now; sleep 0.1; done; touch -c now
    echo 2 >>a; cat b >>seen; rm -r a b z; echo file >z)",
               "xargs <seen");
  run_on();
  kill_it();
  EXPECT_EQ(finish(), "0 1 1 1 2\n");
}

TEST_F(Rollback, TakesAwayNoInputThatTheJobHasMovedIn) {
  output_of(agent.shell("mkdir -p job/far/inbox; echo task >job/far/inbox/task", saver()));
  // What is newer than the job is followed.
  ASSERT_TRUE(
      eventually([&] { return agent.shell("find job/far/inbox -newermt '2 seconds ago'").out.empty(); }));
  save_between("true", "mv far/inbox/task .");
  run_on();
  kill_it();
  EXPECT_THAT(agent.bridle({"restore", id}, saver()), IsRefusedFor("has moved it here"));
  EXPECT_EQ(agent.read("job/task"), "task\n");
}

TEST_F(Rollback, ByForceSetsAsideWhatTheJobWillWriteOver) {
  save_between("exec 5>result; echo 1 >&5", "echo 2 >&5");
  vacate(agent, id);
  output_of(agent.shell("echo another >job/result", saver()));
  EXPECT_EQ(finish({"--force"}), "");
  EXPECT_EQ(set_aside("result"), "another\n");
}

TEST_F(Rollback, LeavesAnotherJobsFilesInTheSameDirectory) {
  save_between("echo 1 >mine", "echo 2 >>mine", "cat mine");
  run_on();
  output_of(agent.bridle(
      {"run", "--checkpoint", "criu", "--chdir", "job", "sh", "-c", "mkdir theirs; echo 1 >too"}, saver()));
  kill_it();
  EXPECT_EQ(finish(), "1\n2\n");
  EXPECT_TRUE(agent.exists("job/theirs") && agent.exists("job/too"));
}

TEST_F(Rollback, FollowsAJobWhileTheAgentIsAwayAndOverSeveralImages) {
  save_between("echo 1 >rows", "echo 2 >>rows; echo 2 >>late", "cat rows late");
  must_do(agent, {"checkpoint", id});
  for (int round = 0; round < 2; ++round) {
    agent.crash();
    run_on();
    agent.start();
    kill_it();
    std::filesystem::remove(agent.path("go"));
    restore(agent, id);
    EXPECT_EQ(agent.read("job/rows"), "1\n");
  }
  vacate(agent, id);
  EXPECT_EQ(finish(), "1\n2\n2\n");
}

TEST_F(Rollback, TakesAlongWhatIsInTheNodesOwnPlaces) {
  const std::string place = fmt::format("/dev/shm/{}", agent.root().filename().string());
  save_between(
      fmt::format("mkdir {0} {0}/empty; mkfifo {0}/fifo; echo 1 >{0}/closed; exec 5<>{0}/open; echo 2 >&5",
                  place),
      "echo 3 >&5", fmt::format("cd {0}; cat closed open; ls -F; rm -r {0}", place));
  vacate(agent, id);
  std::filesystem::remove_all(place);
  EXPECT_EQ(finish(), "1\n2\n3\nclosed\nempty/\nfifo|\nopen\n");
}

TEST_F(Rollback, RefusesAFileThatAnotherHasAlsoWritten) {
  save_between("echo 1 >>shared; echo 1 >own",
               "echo 2 >>shared; echo 2 >>own; payload await ../again; echo 3 >>shared", "cat own");
  agent.write("go", "");
  ASSERT_TRUE(eventually([&] { return agent.read("job/own") == "1\n2\n"; }));
  output_of(agent.shell("echo other >>job/shared; touch again"));
  await_line("done");
  kill_it();
  EXPECT_THAT(agent.bridle({"restore", id}, saver()), IsRefusedFor("job/shared has changed"));
  EXPECT_EQ(agent.read("job/own"), "1\n2\n");
  EXPECT_EQ(finish({"--force"}), "1\n2\n");
  EXPECT_THAT(notices, HasSubstr("by --force"));
  EXPECT_EQ(agent.read("job/shared"), "1\n2\nother\n3\n2\n3\n");
}

TEST_F(Rollback, LeavesWhatItsOwnerChangedWhileItWasVacated) {
  save_between("echo 1 >notes; exec 5>>log; echo 1 >&5", "echo 3 >&5", "cat notes log");
  vacate(agent, id);
  output_of(agent.shell("echo mine >job/notes; echo 2 >>job/log; echo >job/unrelated", saver()));
  EXPECT_EQ(finish(), "mine\n1\n2\n3\n");
  EXPECT_TRUE(agent.exists("job/unrelated"));
}

TEST_F(Rollback, RefusesAnOlderFileThatTheJobFirstWroteAfterTheImage) {
  output_of(agent.shell("mkdir -p job/old; echo old >job/old/results", saver()));
  save_between("true", "echo new >>old/results");
  run_on();
  kill_it();
  EXPECT_THAT(agent.bridle({"restore", id}, saver()), IsRefusedFor("first wrote it after the checkpoint"));
  EXPECT_EQ(agent.read("job/old/results"), "old\nnew\n");
}

TEST_F(Rollback, WarnsAtTheFirstSaveOfAJobOverTheLimit) {
  agent.reload("[checkpoint]\nfiles = '1M'");
  save_between("head -c 2M /dev/zero >large; head -c 2M /dev/zero >growing",
               "echo x | dd of=large conv=notrunc status=none; echo x >>growing", "wc -c <growing");
  ASSERT_TRUE(eventually(
      [&] { return agent.read("out").find("keeps at most 1M of its files") != std::string::npos; }));
  run_on();
  kill_it();
  const Outcome refused = agent.bridle({"restore", id}, saver());
  EXPECT_THAT(refused, IsRefusedFor("job/large has changed"));
  EXPECT_THAT(refused.err, testing::Not(HasSubstr("growing")));
  EXPECT_EQ(finish({"--force"}), "2097154\n");
}

TEST_F(Rollback, ByForceDoesWithoutAnInputThatHasGone) {
  output_of(agent.shell("mkdir job; echo data >input", saver()));
  save_between("exec 5</etc/passwd 6<../input", "true", "cat <&6; echo end");
  vacate(agent, id);
  output_of(agent.shell("rm input; mkfifo input", saver()));
  EXPECT_THAT(agent.bridle({"restore", id}, saver()), IsRefusedFor("--force"));
  output_of(agent.shell("rm input"));
  EXPECT_THAT(finish({"--force"}), testing::EndsWith("end\n"));
}

// The kernel allows one user only 128 of the groups by which files are followed.
TEST_F(Rollback, WorksOnANodeWithManyJobs) {
  for (int count = 0; count < 65; ++count) {
    agent.detach({"--checkpoint", "criu", "payload", "hold"}, saver());
  }
  save_between("echo 1 >rows", "echo 2 >>rows", "cat rows");
  run_on();
  kill_it();
  EXPECT_EQ(finish(), "1\n2\n");
}

TEST_F(Rollback, HasOnlyItsOwnersRights) {
  if (!in_vm()) {
    GTEST_SKIP() << "it needs an ordinary user's checkpoint";
  }
  output_of(agent.shell("mkdir roots; echo secret >roots/file; echo secret >roots/named"));
  save_between("mkdir sub; echo 1 >sub/file; echo 1 >link", "echo 2 >sub/file; echo 2 >link", "true",
               {"--checkpoint-dir", agent.path("images")});
  run_on();
  kill_it();
  // The owner can write the journal too.
  output_of(agent.shell(R"(cd job; rm -r sub link; ln -s ../roots sub; ln -s ../roots/file link
    printf 'W %s 0 9000000000000000000 7 %s\0' $(stat -c %i ../roots/named) $HOME/roots/named >>../images/*/*/journal-1)",
                        saver()));
  EXPECT_THAT(agent.bridle({"restore", id}, saver()), IsRefusedFor("symbolic link"));
  agent.bridle({"restore", "--force", id}, saver());
  EXPECT_EQ(output_of(agent.shell("cat roots/*")), "secret\nsecret");
  EXPECT_EQ(agent.shell("find job images -user root").out, "");
}

}  // namespace
}  // namespace bridle::test
