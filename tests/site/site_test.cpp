// Bridle on a node like a site's, as tests/site/start makes it. These run only by `tests/vm/run --site`.

#include "tests/vm/site.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/guide.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

class RealSite : public Site {
 protected:
  static Args shell_of(const std::string& user) { return session(user, "exec bash"); }

  void install() override {
    Site::install();
    Guide("docs/guides/slurm.md", [](const std::string& /*prompt*/) {
      return shell_of("admin");
    }).follow("Prepare the nodes");
    // Each test ends by removing the drop-ins.
    must("cat /etc/bridle/bridled.d/checkpoint.toml >>/etc/bridle/bridled.toml");
  }

  // Without a login, which takes seconds here.
  static Outcome try_as_ada(const std::string& script) {
    return run_command({"setpriv", "--reuid=ada", "--regid=science", "--init-groups", "--reset-env", "bash",
                        "-ec", "cd; " + script},
                       {.timeout = Seconds(120)});
  }
  static std::string as_ada(const std::string& script) { return output_of(try_as_ada(script)); }
  // On the server's side, where root may look.
  static std::string adas_file(const std::string& name) {
    return run_command({"cat", "/scratch/homes/ada/" + name}).out;
  }
  static bool comes_to_hold(const std::string& name, const std::string& text) {
    return eventually([&] { return adas_file(name).find(text) != std::string::npos; }, Seconds(60));
  }
  static bool slurm_falls_idle() {
    return eventually([] { return must("sleep 1; squeue --noheader").empty(); }, Seconds(60));
  }

  // Nothing of the first is left: not its agent's state, its cache of users, or its mount of the home.
  static void become_another_node() {
    must(R"(systemctl stop bridled sssd
      rm -r /var/lib/bridle/* /var/lib/sss/mc/*
      umount --lazy /home/ada
      mount -t nfs4 -o nosharecache 127.0.0.1:/scratch/homes/ada /home/ada
      systemctl start sssd bridled)");
  }
};

TEST_F(RealSite, AnOrdinaryUserFollowsTheGuideToSlurm) {
  ASSERT_NE(as_root("ls /home/ada").status, 0) << "root is not squashed";
  as_ada(
      R"(printf '#!/bin/sh\ncat /proc/self/cgroup >cgroups\nexec payload count 9 0 await go count 9 0\n' >ocean
    chmod 700 ocean)");
  Guide guide("docs/guides/slurm.md", [](const std::string& /*prompt*/) { return shell_of("ada"); });
  guide.follow("Write the batch script");
  guide.begin("Rehearse");
  guide.run_through("sbatch");
  ASSERT_TRUE(comes_to_hold("slurm.out", "goes on from its checkpoint")) << adas_file("slurm.out");
  as_ada("touch go");
  ASSERT_TRUE(slurm_falls_idle());
  guide.run_rest();
  EXPECT_EQ(adas_file("ocean.out"), try_as_ada("payload count 9 0 count 9 0").out);
  EXPECT_THAT(adas_file("cgroups"), testing::ContainsRegex("slurmstepd.scope/job_.*/bridle-"));
  EXPECT_EQ(as_ada("find images -type f"), "");
}

TEST_F(RealSite, AJobInAHomeOnNfsGoesOnAtAnotherNode) {
  as_ada(R"(mkdir nfs; cd nfs; umask 77; cp /usr/local/bin/payload waiter; cat >job.py <<'END'
import grp, mmap, os, pwd, subprocess, tempfile
def step(name):
    print(name, pwd.getpwuid(os.getuid()).pw_name, grp.getgrgid(os.getgid()).gr_name, flush=True)
    with open("rows", "a") as rows: print(name, file=rows)
    spool.write(name.encode())
    mapped[0] += 1
spool = tempfile.TemporaryFile(dir=".", buffering=0)
with open("array", "w+b", buffering=0) as array:
    array.write(b"\0")
    mapped = mmap.mmap(array.fileno(), 1)
waiter = subprocess.Popen(["./waiter", "await", "../nfs.end"])
os.unlink("waiter")
step("first")
subprocess.run(["payload", "await", "../nfs.go"])
step("second")
waiter.wait()
spool.seek(0)
print(spool.read(), mapped[0], open("rows").read().split(), pwd.getpwnam("admin").pw_uid)
END)");
  const std::string run =
      "cd nfs; bridle run --detach --resume nfs --checkpoint-dir ~/nfs.images --output out -- python3 -S "
      "job.py";
  std::string id = as_ada(run);
  ASSERT_TRUE(comes_to_hold("nfs/out", "first")) << adas_file("nfs/out");
  as_ada("bridle checkpoint " + id + "; touch nfs.go");
  ASSERT_TRUE(comes_to_hold("nfs/out", "second"));
  as_ada("bridle kill --grace 0 " + id + "; rm nfs.go");

  become_another_node();
  id = as_ada(run);
  EXPECT_EQ(as_ada("cat nfs/rows"), "first");
  as_ada(fmt::format(
      "bridle checkpoint --vacate {0}; bridle restore {0}; touch nfs.go nfs.end; bridle wait {0}", id));
  EXPECT_EQ(adas_file("nfs/out"),
            "first ada science\nsecond ada science\nb'firstsecond' 2 ['first', 'second'] 5002\n");
  EXPECT_EQ(as_ada("ls -A nfs | grep -v '^out'"), ".bridle-set-aside\narray\njob.py\nrows");
  EXPECT_EQ(must("find /scratch/homes/ada ! -user ada"), "");
}

TEST_F(RealSite, FollowingAJobsFilesKeepsNoDirectoryOnNfsFromBeingRemoved) {
  EXPECT_EQ(as_ada(R"(bridle run --checkpoint criu -- python3 -Sc '
import os, shutil
for _ in range(100):
    os.mkdir("tree")
    open("tree/file", "w").write("text")
    shutil.rmtree("tree")
print("removed")')"),
            "removed");
}

TEST_F(RealSite, ATaskOfAnArrayLearnsItsLimitAndIsRequeuedAlone) {
  // The last task has the array's own id.
  as_ada(R"(mkdir array; cd array; SQUEUE_PARTITION=other sbatch --array 0-1 --time 60 --output %a.out <<'END'
#!/bin/sh
echo $SLURM_ARRAY_TASK_ID >>starts
exec bridle run --requeue --checkpoint-dir images --name task$SLURM_ARRAY_TASK_ID -- payload mark up.$SLURM_ARRAY_TASK_ID await go
END)");
  ASSERT_TRUE(comes_to_hold("array/up.0", "\n") && comes_to_hold("array/up.1", "\n"))
      << adas_file("array/1.out");
  for (const Json& job : Json::parse(must("bridle ls --json"))) {
    EXPECT_FALSE(job["limits"]["stop_at"].is_null()) << job;
    if (job["name"] == "task1") {
      as_ada("bridle checkpoint --vacate " + job["id"].get<std::string>());
    }
  }
  ASSERT_TRUE(comes_to_hold("array/1.out", "goes on from its checkpoint")) << adas_file("array/1.out");
  as_ada("touch array/go");
  ASSERT_TRUE(slurm_falls_idle());
  EXPECT_EQ(as_ada("sort array/starts"), "0\n1\n1");
}

TEST_F(RealSite, AJobKeepsSlurmsLimitsAndItsGrantOfAGpu) {
  must(
      R"(printf '%s\n' [defaults] "mem = '2G'" [[limits]] "mem = '2G'" [devices] "gpus = ['/dev/gpu0', '/dev/gpu1']" \
    >/etc/bridle/bridled.d/site.toml; systemctl reload bridled)");
  const Outcome outcome = try_as_ada(R"(srun --gres gpu:1 --mem 100M bridle run -- sh -c '
    echo $CUDA_VISIBLE_DEVICES; for gpu in 0 1; do head -c1 /dev/gpu$gpu >/dev/null && echo opened $gpu; done
    grep -o slurmstepd /proc/self/cgroup')");
  EXPECT_EQ(outcome.out, "0\nopened 0\nslurmstepd\n") << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("Slurm's own limit holds"));
}

TEST_F(RealSite, ASilentFileServerKeepsNoOtherJobFromStarting) {
  must(R"(mount -t nfs4 -o noac,nosharecache 127.0.0.1:/scratch/homes/admin /mnt
    nft 'add table inet silent; add chain inet silent in { type filter hook input priority 0; }
      add rule inet silent in tcp dport 2049 drop')");
  const Outcome outcome = as_root("cd /; timeout -s KILL 60 bridle run --checkpoint criu -- echo started");
  must("nft delete table inet silent; umount --lazy /mnt");
  EXPECT_EQ(outcome.out, "started\n") << outcome;
}

class RealSitePrograms : public RealSite, public testing::WithParamInterface<std::string> {};

TEST_P(RealSitePrograms, GiveTheUninterruptedResultOnNfs) {
  const std::string command = GetParam() == "pool"
                                  ? "python3 /opt/build/programs/pool.py spawn"
                                  : fmt::format("bash /opt/build/programs/{}.sh", GetParam());
  const std::string enter =
      fmt::format("umask 77; mkdir -p {0}/alone {0}/job; cd {0}; export TMPDIR=$PWD/job; ", GetParam());
  const std::string interrupted = fmt::format(R"sh(
    id=$(bridle run --detach --checkpoint-dir images --chdir job --output $PWD/out -- sh -c '{} && payload await ../end')
    bridle checkpoint --vacate $id; bridle restore $id; bridle checkpoint $id
    bridle kill --grace 0 $id; bridle restore $id
    touch end; bridle wait $id || bridle show $id; cat out)sh",
                                              command);
  EXPECT_EQ(as_ada(enter + interrupted), as_ada(enter + "cd alone; " + command));
}

INSTANTIATE_TEST_SUITE_P(, RealSitePrograms, testing::Values("bash", "sort", "pool"),
                         [](const testing::TestParamInfo<std::string>& program) { return program.param; });

}  // namespace
}  // namespace bridle::test
