// What Slurm's and PBS's commands do where there is no real one to compare them with, or it would take
// minutes.
#include <csignal>

#include "tests/cluster/compat_lab.h"

namespace bridle::test {
namespace {

TEST(SlurmCommands, LimitsEndAJobWithSlurmsStates) {
  const CompatLab lab({.nodes = 1});
  EXPECT_EQ(lab.as_user("sbatch -W -t 0:01 --wrap 'payload hold'").status, 1);
  EXPECT_EQ(lab.as_user("sbatch -W --mem 30M --wrap 'payload touch 200 hold'").status, 1);
  EXPECT_EQ(lab.says("sacct -nXP -o JobID,State,Partition"), "1|TIMEOUT|main\n2|OUT_OF_MEMORY|main");
  lab.says("sbatch -W -p main --wrap 'srun -t 0:01 payload hold || echo ended'");
  EXPECT_THAT(lab.lines("slurm-3.out"), testing::Contains("ended"));
}

TEST(SlurmCommands, AWarningGoesToTheStepsOnEveryNodeAndNotToTheScript) {
  const CompatLab lab;
  lab.write("task",
            "#!/bin/sh\ntrap 'echo $SLURMD_NODENAME; exit' USR1; touch ready$SLURM_PROCID; while sleep 0.1; "
            "do :; done\n",
            0755);
  lab.says("sbatch -N 2 -t 120 --signal USR1@3600 --wrap 'srun ./task; echo after'");
  EXPECT_TRUE(eventually([&] { return lab.exists("ready0") && lab.exists("ready1"); }));
  lab.says("scontrol update JobId=1 TimeLimit-=70");
  EXPECT_EQ(lab.await_end("c1")["exit_code"], 0);
  EXPECT_THAT(lab.lines("slurm-1.out"), UnorderedElementsAre("node1", "node2", "after"));
}

// The long directory makes the answer take several pages, and the first ends before job 100.
TEST(SlurmCommands, ALongQueueIsListedWhole) {
  const CompatLab lab({.nodes = 1});
  lab.says(R"(deep=$(printf '%0200d/' $(seq 15)); mkdir -p $deep; cd $deep
    for job in $(seq 110); do sbatch -Q --hold --wrap true; done)");
  EXPECT_EQ(lab.says("squeue -h -o %i | sort -u | wc -l"), "110");
  EXPECT_EQ(lab.says("squeue -h -o %i -j $(seq -s, 110) | sort -u | wc -l"), "110");
}

TEST(SlurmCommands, OneTaskRequeuesOnlyItselfEvenIfItExitsAtOnce) {
  const CompatLab lab({.nodes = 1});
  lab.says(R"(sbatch -W -a 1-2 -o log --wrap 'echo $SLURM_ARRAY_TASK_ID.${SLURM_RESTART_COUNT-0} >>runs
    test $SLURM_ARRAY_TASK_ID.${SLURM_RESTART_COUNT-0} != 2.0 || { scontrol requeue $SLURM_JOB_ID; exit 1; }')");
  EXPECT_THAT(lab.lines("runs"), UnorderedElementsAre("1.0", "2.0", "2.1"));
  lab.says("sbatch --wrap 'payload hold'");
  EXPECT_TRUE(lab.comes_to("c2", "running"));
  lab.says("scontrol requeuehold 2");
  EXPECT_TRUE(lab.comes_to("c2", "held"));
}

TEST(SlurmCommands, AnAllocationEndsWithItsCommandHoweverThatEnds) {
  const CompatLab lab;
  for (const auto& [command, signal] : {std::pair<Args, int>({"salloc", "-N2", "srun"}, SIGKILL),
                                        {{"srun", "-N2"}, SIGKILL},
                                        {{"srun", "-N2"}, SIGINT}}) {
    Process holder = lab.background(join(command, {"sh", "-c", "echo in $SLURM_JOB_ID; exec payload hold"}),
                                    lab.on("node2", kOwner));
    holder.await_output("in ");
    holder.signal(signal);
    EXPECT_EQ(holder.wait().status, 128 + signal);
    EXPECT_TRUE(eventually([&] { return lab.says("squeue -h").empty(); })) << command.front();
  }
  Process revoked = lab.background({"salloc", "payload", "hold"}, lab.on("node1", kOwner));
  revoked.await_output("Granted job allocation 4");
  lab.says("scancel 4");
  EXPECT_THAT(revoked.wait().err, HasSubstr("Job allocation 4 has been revoked"));
}

TEST(SlurmCommands, StepsSideBySideHaveGpusOfTheirOwn) {
  const CompatLab lab(
      {.nodes = 1,
       .settings = {
           {"nodes", "[devices]\ngpus = ['/dev/full', '/dev/random']\n[access]\ndevices = 61001\n"}}});
  lab.write(
      "task",
      "#!/bin/sh\necho $CUDA_VISIBLE_DEVICES >>seen; until [ $(wc -l <seen) -ge 2 ]; do sleep 0.1; done\n",
      0755);
  lab.says("sbatch -W -n 2 --gres gpu:2 --wrap 'srun -n1 --gres gpu:1 ./task & srun -n1 -G1 ./task; wait'");
  EXPECT_THAT(lab.lines("seen"), UnorderedElementsAre("0", "1"));
}

TEST(SlurmCommands, ShowOthersOnlyWhatBridleWouldAndKeepTextAsText) {
  const CompatLab lab({.nodes = 1});
  lab.says("sbatch -H -J secret --comment $'\\e[2J\\nx' --wrap true");
  EXPECT_EQ(lab.says("squeue -h -o %k | wc -l; squeue -o %k | grep -c $'\\e' || true"), "1\n0");
  const std::string seen = output_of(lab.shell(
      "squeue -o %all; scontrol show job 1; sacct -a -o all -P; qstat -f", lab.on("node1", kStranger)));
  EXPECT_THAT(seen,
              AllOf(HasSubstr("PENDING"), testing::Not(HasSubstr("secret")), testing::Not(HasSubstr("[2J"))));
  EXPECT_EQ(lab.shell("scancel 1", lab.on("node1", kStranger)).status, 1);
  EXPECT_EQ(lab.as_user("scancel -n ''").status, 1);
  EXPECT_EQ(lab.record("c1")["state"], "held");
}

TEST(SlurmCommands, AStepThatRunsOutOfMemorySaysSo) {
  const CompatLab lab({.nodes = 1});
  lab.says(
      "sbatch -W --mem 300 --wrap 'srun --mem 20 payload touch 90; echo $?; srun --mem 1G true; echo $?'");
  EXPECT_THAT(lab.read("slurm-1.out"),
              testing::ContainsRegex("out of memory.*\n253\n.*where the job has 300M\n1\n"));
  EXPECT_EQ(lab.says("sacct -nP -j 1.0 -o State"), "OUT_OF_MEMORY");
}

TEST(SlurmCommands, ADirectiveWithAPastedCharacterIsRefusedByItsName) {
  const CompatLab lab({.nodes = 1});
  for (const auto& [line, cause] : {std::pair("#SBATCH -J a\u00a0--time=5", "non-breaking space"),
                                    {"#SBATCH -\u2013time=5", "typographic dash"},
                                    {"#SBATCH -o \u201cout\u201d", "curly quotes"},
                                    {"\u200b#SBATCH -t 5", "no width"}}) {
    lab.write("job", fmt::format("#!/bin/sh\n{}\ntrue\n", line));
    EXPECT_THAT(refusal(lab.as_user("sbatch job")), AllOf(HasSubstr("job:2"), HasSubstr(cause)));
  }
}

TEST(SlurmCommands, RunDoesNotTakeOurVariablesForARealSlurm) {
  const CompatLab lab({.nodes = 1});
  lab.says(
      "sbatch -W -t 10 --wrap 'bridle run --requeue true; bridle submit --wait -o inner -- printenv "
      "SLURM_JOB_ID || echo none'");
  EXPECT_THAT(lab.read("slurm-1.out"), AllOf(HasSubstr("for a batch job of Slurm's"), HasSubstr("none\n")));
}

// Their command lines are from their sources, since no package has them.
TEST(SlurmCommands, AnswerWhatNextflowAndSnakemakesPluginAsk) {
  const CompatLab lab({.nodes = 1});
  lab.must({"bank", "add", "lab"});
  lab.must({"bank", "grant", "lab", std::to_string(kOwner)});
  lab.write("run",
            "#!/bin/bash\n#SBATCH -J nf-one\n#SBATCH -o log\n#SBATCH --no-requeue\n#SBATCH --signal "
            "B:USR2@30\n#SBATCH -c 1\n#SBATCH -t 01:00:00\n#SBATCH --mem 100M\npayload await go\n");
  EXPECT_EQ(lab.says("sbatch run"), "Submitted batch job 1");
  EXPECT_TRUE(lab.comes_to("c1", "running"));
  EXPECT_EQ(lab.says("squeue --noheader -o '%i %t' -t all -u $USER; touch go; bridle wait c1; squeue "
                     "--noheader -o '%i %t' -t all -u $USER"),
            "1 R\n1 CD");

  EXPECT_EQ(lab.says("sinfo -o %P; sacctmgr -n -s list user $USER format=account%256 | xargs; sshare -U "
                     "--format Account%256 --noheader | xargs"),
            "PARTITION\nmain*\nlab\nlab");
  EXPECT_THAT(lab.says("scontrol show config; scontrol show partition"),
              AllOf(HasSubstr("MinJobAge "), HasSubstr("PartitionName=main")));
  EXPECT_EQ(
      lab.says(
          "printf '#!/bin/sh\\nsrun -n1 --cpu-bind=q echo done' | sbatch --parsable --job-name uuid --output "
          "logs/rule/%j.log --export=ALL --comment rule_a "
          "-A lab -p main -t 5 --mem 100 --ntasks=1 -D $PWD /dev/stdin; bridle wait c2; cat logs/rule/2.log"),
      "2\ndone");
  EXPECT_EQ(lab.says("sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State --starttime "
                     "$(date -d '2 days ago' +%FT%H:00) --endtime now --name uuid;"
                     "squeue --format='%i|%T' --states=all --noheader --name uuid"),
            "2|COMPLETED\n2|COMPLETED");
  EXPECT_THAT(lab.says("sacct -nP -j 2 --format=JobID,Elapsed,TotalCPU,MaxRSS,ReqMem"),
              testing::MatchesRegex("2\\|00:00:..\\|00:0.*\\|\\|100M\n2.batch\\|.*K\\|\n2.0\\|.*"));
}

TEST(PbsCommands, FollowAJobAndAnArrayThroughTheirStates) {
  const CompatLab lab({.nodes = 1});
  lab.write("job",
            "#PBS -V -j oe -o logs/\ncd $PBS_O_WORKDIR; payload await go; echo $PBS_JOBID $WORD; exit 3\n");
  EXPECT_THAT(refusal(lab.as_user("qsub job")), HasSubstr("there is no directory"));
  EXPECT_EQ(
      lab.says("mkdir logs; qsub -h -v WORD='a b' job; qsub -W depend=afterany:1.server -J 1-3 -N many job"),
      "1\n2[]");
  EXPECT_THAT(lab.says("qstat"),
              testing::ContainsRegex("\n1 +job +61001 +0 H main +\n2\\[\\] +many +61001 +0 H main"));
  lab.says("qrls 1; qdel '2[2]'");
  EXPECT_TRUE(lab.comes_to("c1", "running"));
  EXPECT_EQ(lab.says("qselect -u $USER -s R; qstat -f 1 | grep -E 'Job Id|job_state|exec_host'; qstat -t | "
                     "grep -c '^2\\[[13]\\]'"),
            "1\nJob Id: 1\n    job_state = R\n    exec_host = node1/0\n2");
  lab.says("touch go; bridle wait c2 || true");
  EXPECT_EQ(lab.read("logs/job.o1"), "1 a b\n");
  EXPECT_EQ(lab.read("logs/many.o2.3"), "2[3]\n");
  EXPECT_THAT(lab.says("qstat -x '2[2]'"), HasSubstr(" X "));
  EXPECT_EQ(Json::parse(lab.says("qstat -x -f -F json 1"))["Jobs"]["1"]["Exit_status"], 3);
  EXPECT_EQ(lab.says("qstat; qstat 1 || echo $?; qstat 9 || echo $?; qdel 9 || echo $?; qsub -W block=true "
                     "-z job || echo $?; qsub -y || echo $?"),
            "35\n153\n153\n3\n2");
  EXPECT_THAT(lab.says("echo 'echo $PBS_ENVIRONMENT' | qsub -I"), HasSubstr("PBS_INTERACTIVE"));
}

TEST(PbsCommands, AJobHasTheEnvironmentOfALogin) {
  const CompatLab lab({.nodes = 1});
  lab.write(".profile", "echo Welcome; export FROM_PROFILE=yes\n");
  EXPECT_EQ(lab.says("echo 'echo $FROM_PROFILE ${OWN-unset}; test $TMPDIR = $BRIDLE_SCRATCH && qselect' | "
                     "OWN=1 qsub -W block=true; cat STDIN.o1"),
            "1\nyes unset\n1");
}

class MpiInScripts : public testing::TestWithParam<std::string> {};

TEST_P(MpiInScripts, UsesEveryNodeAndAsManyRanksAsWereAskedFor) {
  const CompatLab lab({.nodes = 3, .wrapper = kOwnNetwork});
  output_of(lab.run({"mpicc." + GetParam(), "-o", "ranks", build_directory() / "tests/data/ranks.c"}));
  // The host's name may stand for an address outside the lab's network.
  const std::string launch = fmt::format("HYDRA_IFACE=eth0 mpiexec.{} {}", GetParam(), lab.path("ranks"));
  const auto count = [&](const std::string& command, std::string_view line) {
    return lab.says(fmt::format("{} >/dev/null || cat out >&2; grep -c '{}' out", command, line));
  };
  EXPECT_EQ(count(fmt::format("sbatch -W -o out -n 6 --wrap '{}'", launch), "6 ranks, sum 15, 2 here"), "6");
  EXPECT_EQ(count(fmt::format("sbatch -W -o out -N 3 -c 2 --wrap '{}'", launch), "3 ranks, sum 3, 1 here"),
            "3");
  EXPECT_EQ(
      count("sbatch -W -o out -N 3 --ntasks-per-node 2 --wrap 'srun ./ranks'", "6 ranks, sum 15, 2 here"),
      "6");
  EXPECT_EQ(
      count(fmt::format("echo '{}' | qsub -W block=true -j oe -o out -l select=3:ncpus=2:mpiprocs=2", launch),
            "6 ranks, sum 15, 2 here"),
      "6");
  EXPECT_EQ(count("sbatch -W -o out -n 6 --wrap 'bridle launch ./ranks'", "6 ranks, sum 15, 2 here"), "6");
  // The launcher's own way under Slurm, through srun.
  EXPECT_EQ(
      count(fmt::format("sbatch -W -o out -n 6 --wrap 'unset $(env | grep -oE \"^(OMPI|HYDRA)_\\w+\"); {}'",
                        launch),
            "6 ranks, sum 15, 2 here"),
      "6");
  EXPECT_EQ(lab.as_user("srun -N 2 ./ranks abort").status, 7);
}

INSTANTIATE_TEST_SUITE_P(Libraries, MpiInScripts, testing::Values("openmpi", "mpich"),
                         [](const testing::TestParamInfo<std::string>& library) { return library.param; });

}  // namespace
}  // namespace bridle::test
