// Real workflow tools, unmodified. Their workflows are in tests/compat/clients.
#include "tests/cluster/compat_lab.h"

namespace bridle::test {
namespace {

constexpr Seconds kWorkflowPatience{300};

// tools/setup puts it there.
std::string conda_python() {
  const char* cache = std::getenv("BRIDLE_TEST_CACHE");
  return fmt::format("{}/clients/bin/python", cache != nullptr ? cache : "/var/cache/bridle-tests");
}

TEST(CondaTools, DaskRunsOnWorkersFromSlurmAndFromPbs) {
  const CompatLab lab;
  lab.copy_in("clients/dask_sum.py");
  for (const char* system : {"slurm", "pbs"}) {
    EXPECT_EQ(lab.says(fmt::format("{} dask_sum.py {}", conda_python(), system), kWorkflowPatience),
              "328350 from 2 jobs")
        << system;
    EXPECT_TRUE(eventually([&] { return lab.says("squeue -h").empty(); }));
  }
}

TEST(CondaTools, SubmititRunsAnArraySeesAFailureAndRequeuesAtItsTimeLimit) {
  const CompatLab lab;
  lab.copy_in("clients/submitit_jobs.py");
  EXPECT_EQ(lab.says(conda_python() + " submitit_jobs.py", kWorkflowPatience),
            "[1, 4, 9, 16]\nFAILED with ValueError\n[0, 1]\nrun 2 finished, COMPLETED");
}

TEST(DebianTools, BatchtoolsMapsAFunctionOverJobs) {
  const CompatLab lab;
  lab.copy_in("clients/squares.R");
  lab.copy_in("clients/batchtools.tmpl");
  EXPECT_EQ(lab.says("Rscript squares.R", kWorkflowPatience), "sum 14, errors 1, queued 1, left 0");
}

TEST(DebianTools, SnakemakeRunsAWorkflowThroughSbatch) {
  const CompatLab lab;
  lab.copy_in("clients/Snakefile");
  lab.says(
      "snakemake --jobs 4 --cluster 'sbatch --parsable -c {threads} -t 10 --mem 500' --cluster-cancel "
      "scancel",
      kWorkflowPatience);
  EXPECT_EQ(lab.read("all.txt"), "a\nb\n");
  EXPECT_TRUE(
      eventually([&] { return lab.says("sacct -nXP -o State") == "COMPLETED\nCOMPLETED\nCOMPLETED"; }));
}

}  // namespace
}  // namespace bridle::test
