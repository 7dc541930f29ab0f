// Scripts for other systems, through `bridle submit`.
#include "tests/cluster/compat_lab.h"
#include "tests/support/guide.h"

namespace bridle::test {
namespace {

class Directives : public testing::Test {
 protected:
  Outcome submit(const std::string& script, const std::string& options = "") const {
    lab_.write("job.sh", script);
    return lab_.as_user(
        fmt::format("mkdir -p home; HOME=$PWD/home SECRET=1 bridle submit {} job.sh", options));
  }
  [[nodiscard]] Json held(const std::string& script, const std::string& options = "") const {
    return lab_.record(output_of(submit(script, "--hold " + options)));
  }

  CompatLab lab_;
};

TEST_F(Directives, EachSystemHasItsOwnUnits) {
  const std::vector<std::tuple<std::string, int, int>> scripts{
      {"#SBATCH --time=00:00:02 --mem=50M", 2, 50},
      {"#SBATCH -t 90 --mem 500", 5400, 500},
      {"#SBATCH -t 10:00 -c 2 --mem-per-cpu=50", 600, 100},
      {"#PBS -l walltime=90,mem=52428800", 90, 50},
      {"#PBS -l select=1:ncpus=2:mem=1gb -l walltime=10:00", 600, 1024},
      {"#PBS -l nodes=1:ppn=2,pmem=50mb,walltime=1:00:00:00", 86400, 100},
      {"#BSUB -W 10:00 -M 102400", 36000, 100},
      {"#BSUB -W 5 -R \"rusage[mem=300] span[hosts=1]\"", 300, 300},
      {"#PSUB -tM 60:00\n#BRIDLE --mem 1G", 216000, 1024}};
  for (const auto& [lines, seconds, megabytes] : scripts) {
    const Json limits = held(lines + "\ntrue\n")["limits"];
    EXPECT_EQ(limits["wall_time_seconds"], seconds) << lines;
    EXPECT_EQ(limits["memory_bytes"], int64_t{megabytes} << 20) << lines;
  }
}

TEST_F(Directives, EachSystemHasItsOwnDirectoryFilesAndVariables) {
  const std::string tail = "echo ${PWD##*/} ${SECRET-none}; echo oh >&2\n";
  output_of(submit("#SBATCH -a 3 -J s\necho $SLURM_JOB_NAME $SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_ID;" + tail,
                   "--wait"));
  EXPECT_EQ(lab_.read("slurm-1_3.out"), "s 1 3\nwork 1\noh\n");
  output_of(
      submit("#PBS -N p -l select=2:ncpus=2:mpiprocs=2\necho $PBS_JOBID ${PBS_O_WORKDIR##*/} "
             "$OMP_NUM_THREADS $(cat $PBS_NODEFILE);" +
                 tail,
             "--wait"));
  EXPECT_EQ(lab_.read("p.o2"), "2 work 1 node1 node1 node2 node2\nhome none\n");
  EXPECT_EQ(lab_.read("p.e2"), "oh\n");
  lab_.write("l.3.4", "kept\n", 0666);
  output_of(submit(
      "#BSUB -J \"l[4]\" -n 3 -o l.%J.%I\necho $LSB_JOBID $LSB_JOBINDEX $LSB_HOSTS, $LSB_MCPU_HOSTS;" + tail,
      "--wait"));
  EXPECT_EQ(lab_.read("l.3.4"), "kept\n3 4 node1 node1 node2, node1 2 node2 1\nwork 1\noh\n");
  output_of(submit(
      "#PSUB -r r # request name\n#PSUB -nr\n#PSUB -eo\necho $PSUB_JOBID $PSUB_REQNAME ${PSUB_SUBDIR##*/};" +
          tail,
      "--wait"));
  EXPECT_EQ(lab_.read("r.o4"), "4 r work\nhome none\noh\n");
}

TEST_F(Directives, OurOwnLinesAndOptionsHaveTheLastWord) {
  const std::string script =
      "#!/bin/sh\n#BRIDLE --checkpoint signal --wall-time 1h\n#SBATCH -t 5 -J theirs --mem-per-cpu 1G -a "
      "1-2\n#BRIDLE -o mine.%a\ntrue\n";
  const Json record = held(script, "--mem 100M");
  EXPECT_EQ(record["name"], "theirs");
  EXPECT_EQ(record["checkpoint"]["by"], "signal");
  EXPECT_EQ(record["limits"]["wall_time_seconds"], 3600);
  EXPECT_EQ(record["limits"]["memory_bytes"], 100 << 20);
  EXPECT_EQ(record["output"], lab_.path("mine.%a"));
  EXPECT_EQ(lab_.record("c" + lab_.says("sbatch --parsable -H -t 7 job.sh"))["limits"]["wall_time_seconds"],
            420);
}

TEST_F(Directives, AScriptIsTheSameHoweverItWasSaved) {
  for (const char* script : {"#!/bin/sh\r\n#SBATCH -J 'a b'\r\n#SBATCH --time=5\r\ntrue\r\n",
                             "\xef\xbb\xbf#!/bin/sh\n#SBATCH --job-name=\"a b\" -t5 # why\ntrue",
                             "#SBATCH\t-J a\\ b\n\n# note\n#SBATCH --time 5#why\ntrue\n",
                             ":\n  #PBS -N 'a b' \\\n -l walltime=300\ntrue\n"}) {
    const Json record = held(script);
    EXPECT_EQ(record["name"], "a b") << script;
    EXPECT_EQ(record["limits"]["wall_time_seconds"], 300) << script;
  }
}

TEST_F(Directives, NoneIsDroppedInSilence) {
  for (const auto& [script, words] : std::vector<std::pair<std::string, std::string>>{
           {"#SBATCH --licenses=matlab", "job.sh:1: --licenses is not supported"},
           {"#!/bin/sh\n#SBATCH --tim3=5", "job.sh:2: there is no option --tim3"},
           {"#SBATCH --time = 5", "job.sh:1: '5' is no option"},
           {"#SBATCH \xe2\x80\x93-time=5", "a typographic dash"},
           {"#SBATCH -J 'open", "job.sh:1: a quote is not closed"},
           {"#SBATCH -t", "-t needs a value"},
           {"#PBS -l colour=red", "there is no resource 'colour'"},
           {"#PBS -l select=1:ncpus=1+1:ncpus=2", "one kind of chunk"},
           {"#PBS -l mem=4000", "in bytes"},
           {"#BSUB -extsched x", "there is no option -extsched"},
           {"#SBATCH -t 5\n#PBS -N x", "both #SBATCH and #PBS"},
           {"#SBATCH -n 5", "5 tasks of that size do not fit"}}) {
    EXPECT_THAT(refusal(submit(script + "\ntrue\n")), HasSubstr(words));
  }
  EXPECT_EQ(lab_.json({"ls"}).size(), 0);
  for (const auto& [script, words] : std::vector<std::pair<std::string, std::string>>{
           {"#SBATCH --mail-user=a@b\ntrue", "job.sh:1: --mail-user has no effect"},
           {"#SBATCH -t 5\ntrue\n#SBATCH -c 2", "job.sh:3: a directive comes after"},
           {"true\n#PBS -N late", "job.sh:2: a directive comes after"},
           {"#PBS -V -l vmem=1gb\ntrue", "vmem has no effect"}}) {
    const Outcome taken = submit(script, "--hold");
    EXPECT_EQ(taken.status, 0) << taken;
    EXPECT_THAT(taken.err, HasSubstr(words));
  }
}

TEST_F(Directives, SbatchAndQsubEachReadTheirOwn) {
  lab_.write("both.sh", "#!/bin/sh\n#SBATCH -J slurms\n#PBS -N pbss -V\ntrue\n");
  EXPECT_THAT(lab_.as_user("sbatch -H both.sh").err, HasSubstr("#PBS lines are left unread"));
  EXPECT_EQ(lab_.says("qsub -h both.sh; squeue -h -o %j"), "2\nslurms\npbss");
}

TEST(OptionsPage, HasWhatTheTablesSay) {
  const Sandbox box;
  const std::string tables = output_of(box.run({build_directory() / "compat/bridle-compat"}));
  EXPECT_THAT(tables, HasSubstr("| `-t, --time TIME` | translated |"));
  EXPECT_TRUE(box.read((manual_directory() / "docs/compat-options.md").string()).ends_with(tables + "\n"))
      << "replace its tables with what build/compat/bridle-compat prints";
}

}  // namespace
}  // namespace bridle::test
