// A submitted script runs as it does by hand.

#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

using testing::EndsWith;

constexpr std::string_view kSpawningScript = R"(#!/usr/bin/env python3
import multiprocessing, os, sys, time
import beside

def work(number):
    return number * beside.FACTOR

if __name__ == "__main__":
    print(os.path.basename(__file__), flush=True)
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.02)
    context = multiprocessing.get_context("spawn")
    worker = context.Process(target=work, args=(1,))
    worker.start()
    worker.join()
    print(worker.exitcode, work(6))
)";

TEST(Script, HasItsOwnPathAndIsNotHarmedByAnEdit) {
  const Lab lab({.nodes = 1});
  const std::string body =
      "echo \"$0\" \"$1\"\n. \"$(dirname \"$0\")/beside.sh\"\npayload mark started await go\n" +
      std::string(20'000, '#') + "\necho the end\nexit 3";
  lab.write("my dir/beside.sh", "echo beside\n");
  for (const std::string first_line : {"#!/bin/bash -eu\n", "#!/usr/bin/env bash\n", "#!/bin/sh -\n", ""}) {
    SCOPED_TRACE(first_line);
    lab.write("my dir/job.sh", first_line + body);
    const std::string id = lab.submit({"--output", "out", "./my dir/job.sh", "a b"}, lab.on("node1", kOwner));
    ASSERT_TRUE(eventually([&] { return lab.exists("started"); })) << lab.read("out");
    lab.write("my dir/job.sh", "echo edited\n");
    lab.write("go", "");
    EXPECT_EQ(lab.await_end(id)["exit_code"], 3);
    EXPECT_THAT(lab.lines("out"), ElementsAre(lab.path("my dir/job.sh") + " a b", "beside", "the end"));
    output_of(lab.run({"rm", "started", "go"}));
  }
}

TEST(Script, KnowsThatItIsTheMainOneFromAnyDirectory) {
  const Lab lab({.nodes = 1});
  lab.write("by-name", "#!/bin/bash\n[[ ${BASH_SOURCE[0]} == \"$0\" ]] && echo \"$0\"\n");
  lab.write("by-return", "#!/bin/bash\n(return 0 2>/dev/null) || basename \"$0\"\n");
  lab.must({"submit", "--wait", "--chdir", "/", "--output", "name.out", "by-name"});
  lab.must({"submit", "--wait", "--output", "return.out", "by-return"});
  EXPECT_THAT(lab.lines("name.out"), ElementsAre(lab.path("by-name")));
  EXPECT_THAT(lab.lines("return.out"), ElementsAre("by-return"));
}

TEST(Script, ThatWasEditedInTheQueueRunsItselfAgainAsSubmitted) {
  const Lab lab({.nodes = 1});
  lab.write("beside.txt", "beside\n");
  lab.write("job.sh", R"sh(#!/bin/sh
    [ "$1" != again ] || exec echo submitted
    echo "$0"; "$0" again
    cd "$(dirname "$0")"; cat beside.txt; touch doomed 2>/dev/null || echo refused)sh",
            0755);
  const std::string id = lab.submit({"--hold", "--output", "out", "job.sh"}, lab.on("node1", kOwner));
  lab.write("job.sh", "#!/bin/sh\necho edited\n", 0755);
  lab.must({"release", id});
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  ASSERT_THAT(lab.lines("out"), ElementsAre(EndsWith("/job.sh"), "submitted", "beside", "refused"));
  EXPECT_TRUE(eventually([&] { return std::filesystem::is_empty(lab.file("node1.scratch")); }));
  EXPECT_EQ(lab.read("beside.txt"), "beside\n");
}

TEST(Script, InPythonImportsItsNeighboursAndSpawnsWorkers) {
  const Lab lab({.nodes = 1});
  lab.write("code/beside.py", "FACTOR = 7\n");
  lab.write("go", "");
  for (const bool is_edited : {false, true}) {
    lab.write("code/job.py", kSpawningScript);
    const std::string id =
        lab.submit({"--hold", "--output", "out", "code/job.py", "go"}, lab.on("node1", kOwner));
    lab.write("code/job.py", is_edited ? "raise SystemExit(9)\n" : kSpawningScript);
    lab.must({"release", id});
    EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
    EXPECT_THAT(lab.lines("out"), ElementsAre("job.py", "0 42")) << is_edited;
  }
}

TEST(Script, GoesOnAfterItHasMovedToAnotherNode) {
  const Lab lab;
  lab.write("beside.py", "FACTOR = 7\n");
  const std::string shell_body = "basename \"$0\"\nuntil [ -e \"$1\" ]; do sleep 0.05; done\necho 0 42\n";
  const std::map<std::string, std::string> scripts{{"job.py", std::string(kSpawningScript)},
                                                   {"job.bash", "#!/bin/bash\n" + shell_body},
                                                   {"job.sh", "#!/bin/sh\n" + shell_body}};
  for (const auto& [name, text] : scripts) {
    SCOPED_TRACE(name);
    lab.write(name, text);
    const std::string out = name + ".out";
    const std::string id =
        lab.submit({"--hold", "--checkpoint", "criu", "--output", out, name, name + ".go"});
    // The shells run from copies, which stay behind on the first node.
    lab.write(name, name == "job.py" ? text : "exit 9\n");
    lab.must({"release", id});
    ASSERT_TRUE(eventually([&] { return !lab.lines(out).empty(); }));
    const Json first = lab.record(id)["nodes"];
    lab.must({"migrate", id});
    EXPECT_NE(lab.record(id)["nodes"], first);
    lab.write(name + ".go", "");
    EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
    EXPECT_THAT(lab.lines(out), ElementsAre(name, "0 42"));
  }
}

}  // namespace
}  // namespace bridle::test
