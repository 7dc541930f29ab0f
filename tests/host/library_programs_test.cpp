#include <gmock/gmock.h>

#include <csignal>
#include <sstream>

#include "tests/host/library_fixture.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;
using testing::UnorderedElementsAre;

Args lines_of(const Sandbox& box, const std::string& script) {
  Args lines;
  std::istringstream text(output_of(box.shell("set -o pipefail; " + script)));
  for (std::string line; std::getline(text, line);) {
    lines.push_back(line);
  }
  return lines;
}

TEST(LibraryFiles, ExportOnlyVersionedCallsAndNeedOnlyLibcAndProtobufC) {
  const Sandbox box;
  for (const std::string name : {"bridle", "lrm", "pcs"}) {
    SCOPED_TRACE(name);
    const std::string file = build_directory() / "lib" / ("lib" + name + ".so");
    EXPECT_THAT(lines_of(box, fmt::format("objdump -p '{}' | awk '/NEEDED|SONAME/ {{print $2}}'", file)),
                UnorderedElementsAre("libc.so.6", "libprotobuf-c.so.1", "lib" + name + ".so.1"));

    const bool own = name == "bridle";
    const std::string version = own ? "BRIDLE_1" : "LRM_1";
    Args expected = lines_of(box, fmt::format(R"(grep -oP '^(int|const char\*) \K\w+(?=\()' '{}/include/{}')",
                                              build_directory().string(), own ? "bridle.h" : "liblrm.h"));
    if (!own) {
      expected = join(expected, {"ipcsgetresource_", "ipcgetresource_", "ipcsgettime_", "ipcssig_register_",
                                 "ipcswarn_", "ipcwarn_"});
    }
    for (std::string& call : expected) {
      call += "@@" + version;
    }
    EXPECT_THAT(lines_of(box, fmt::format("nm -Dj --defined-only '{}'", file)),
                testing::UnorderedElementsAreArray(join(expected, {version})));
  }
}

// A job to build programs for, with $flags to reach the build folder's libraries.
class LibraryPrograms : public testing::Test {
 protected:
  LibraryPrograms() {
    agent.set_env("build", build_directory());
    agent.set_env("flags", "-Iinclude -Llib -Wl,-rpath,$ORIGIN/lib");
    shell(R"(cp -r "$build"/{include,lib,python} "$build"/examples/* .)");
  }

  std::string shell(const std::string& script) const { return output_of(agent.shell("set -e; " + script)); }

  // The examples want 30 seconds of warning.
  [[nodiscard]] std::string run_near(const std::string& limit, const std::string& command) const {
    return shell(fmt::format("bridle run --{} 30200ms -- {}", limit, command));
  }

  Agent agent;
};

TEST_F(LibraryPrograms, TheExamplesInCAreWarned) {
  shell("cc -Wall -Wextra -Werror descriptor.c $flags -lbridle -o descriptor");
  shell("cc -O2 -Wall -Wextra -Werror lrmwarn.c $flags -llrm -o lrmwarn");
  EXPECT_THAT(run_near("wall-time", "./descriptor"), HasSubstr("warned of: time\njob "));
  EXPECT_EQ(run_near("cpu-time", "./lrmwarn"), "warned of: time");
}

TEST_F(LibraryPrograms, TheTrainingLoopSavesItselfAndComesToTheSameResult) {
  agent.set_env("PYTHONPATH", agent.path("python"));
  const Outcome warned = agent.shell("bridle run --wall-time 29s -- python3 train.py");
  EXPECT_EQ(warned.status, 75) << warned;
  EXPECT_THAT(warned.out, HasSubstr("warned of: time\nsaved with "));
  const int saved = Json::parse(agent.read("model.json")).at(1);
  const std::string training = fmt::format("bridle run -- python3 train.py {}", saved + 20);
  const std::string continued = shell(training);
  EXPECT_EQ(continued, fmt::format("starting at step {}\n{}", saved,
                                   shell("rm model.json; " + training + " | tail -1")));
}

TEST_F(LibraryPrograms, ThePythonModuleHasEachCall) {
  agent.set_env("PYTHONPATH", agent.path("python"));
  agent.write("calls.py", R"(
import bridle, math, os, signal, sys, time
used = bridle.usage()
assert used.id == os.environ["BRIDLE_JOB_ID"] and used.restarts == 0, used
assert used.cpu_seconds > 0 and used.memory_bytes > 0 and used.memory_bytes_limit == 200 << 20, used
assert used.wall_seconds_limit is None and bridle.time_left() == math.inf
saves = []
signal.signal(signal.SIGUSR2, lambda *_: saves.append(bridle.checkpoint_done()))
bridle.checkpoint()
while not saves:
    time.sleep(0.01)
bridle.on_warning(lambda: sys.exit(42), 3600)
print("ready", flush=True)
time.sleep(600)
)");
  Process job = agent.background(
      {"bridle", "run", "--mem", "200M", "--checkpoint", "signal", "--", "python3", "calls.py"});
  job.await_output("ready");
  EXPECT_TRUE(eventually([&] { return agent.last_record()["checkpoint"]["generation"] == 1; }));
  output_of(agent.bridle({"drain", "--at", "+30m"}));
  EXPECT_EQ(job.wait().status, 42);
  EXPECT_THAT(agent.shell("python3 -c 'import bridle; bridle.time_left()'").err,
              HasSubstr("bridle.Error: [Errno 3]"));
}

// As they were written: C89, long for time_t, no stdio.h, and either library with either name.
TEST_F(LibraryPrograms, OldCProgramsBuildUnchanged) {
  agent.write("old.c", R"(
    #include <signal.h>
    #include <liblrm.h>
    #include <lrmerrno.h>
    #include <libpcs.h>
    #include <pcserrno.h>
    static volatile long seen = -2;
    static void handler(int sig) {
      long n[7], avail, most;
      int status;
      if (sig == SIGTSTP && !lrmgetresource(n, n + 1, &most, &avail, n + 2, n + 3, n + 4, n + 5, n + 6, &status))
        seen = most;
    }
    int main(void) {
      int status;
      signal(SIGTSTP, handler);
      if (pcssig_register(SIGTSTP, 60, &status)) exit(status == LRM_ENOSID && status == PCS_ENOSID ? 3 : 4);
      while (seen == -2) {}
      printf("%ld\n", seen);
      return 0;
    })");
  for (const char* library : {"lrm", "pcs"}) {
    shell(fmt::format("cc -ansi -pedantic -Wall -Werror old.c $flags -l{} -o old", library));
    EXPECT_EQ(run_near("cpu-time", "./old"), "30");
    EXPECT_EQ(agent.run({"./old"}).status, 3);
  }
}

TEST_F(LibraryPrograms, FortranUsesTheModuleOrTheOldCalls) {
  if (in_vm()) {
    GTEST_SKIP() << "the VM has no Fortran compiler";
  }
  shell("gfortran -std=f2008 -Wall -Werror include/bridle.f90 steps.f90 $flags -lbridle -o steps");
  EXPECT_THAT(run_near("cpu-time", "./steps"),
              testing::ContainsRegex("warned of: time\nsaving with [23].\\."));

  // ARUS to MAXMEM are typed by their first letters, as in LCRM's manual. GUARD would show an overrun.
  agent.write("old.f", R"(
      USE BRIDLE
      TYPE(BRIDLE_STATUS) JOB
      INTEGER TOTAL, USED, AVAIL, STOPT, WARN, GUARD
      VOLATILE WARN
      COMMON ARUS, MAXARU, MEMINT, MAXMEM, STOPT, GUARD
      GUARD = 7
      IF (IPCSSIG_REGISTER(9, 60) .NE. 5001) STOP 1
      IF (IPCSWARN(10, 60, WARN, STOPT) .NE. 0) STOP 2
   10 IF (WARN .EQ. 0) GOTO 10
      IERR = IPCSGETRESOURCE(TOTAL, USED, MAXT, AVAIL, STOPT,
     &                       ARUS, MAXARU, MEMINT, MAXMEM)
      PRINT '(7I3, F4.1)', IERR, MAXT, AVAIL / 20, STOPT, MAXARU,
     &                     MAXMEM, GUARD, ARUS
      IERR = IPCSGETTIME(TOTAL, USED, MAXT, AVAIL)
      PRINT '(3I3)', IERR, MAXT, AVAIL / 20
      IF (BRIDLE_GET_STATUS(JOB) .NE. 0) STOP 3
      IF (JOB%IO_RATE_BYTES_LIMIT .NE. BRIDLE_UNLIMITED) STOP 4
      PRINT '(F5.1, I3)', JOB%CPU_SECONDS_LIMIT, JOB%PIDS_LIMIT
      END
)");
  shell("gfortran include/bridle.f90 old.f $flags -lpcs -lbridle -o old");
  EXPECT_EQ(run_near("pids 50 --cpu-time", "./old"), "0 30  1  0 -1 -1  7 0.0\n  0 30  1\n 30.2 50");
}

TEST_F(LibraryPrograms, BuildWithPkgConfigAndCMake) {
  if (in_vm()) {
    GTEST_SKIP() << "the VM has no build tools; it tests the package instead";
  }
  agent.write("CMakeLists.txt", R"(
    cmake_minimum_required(VERSION 3.25)
    project(user C)
    find_package(Bridle 0.1 REQUIRED)
    file(SIZE ${Bridle_FORTRAN_MODULE} size)
    add_executable(descriptor descriptor.c)
    target_link_libraries(descriptor Bridle::bridle)
    add_executable(lrmwarn lrmwarn.c)
    target_link_libraries(lrmwarn Bridle::pcs))");
  shell(R"sh(
    rm -r include lib
    cc lrmwarn.c $(PKG_CONFIG_PATH=$build/lib/pkgconfig pkg-config --cflags --libs lrm) -o uninstalled
    cmake --install "$build" --prefix first
    mv first moved
    export PKG_CONFIG_PATH=$(echo "$PWD"/moved/lib*/pkgconfig)
    test -f "$(pkg-config --variable=fortran_module bridle)"
    test -f moved/share/man/man3/libbridle.3.gz
    cc descriptor.c $(pkg-config --cflags --libs bridle) -Wl,-rpath,$(pkg-config --variable=libdir bridle) -o installed
    cmake -G Ninja -B out -DCMAKE_PREFIX_PATH="$PWD/moved"
    cmake --build out)sh");
  for (const char* program : {"./uninstalled", "./installed", "out/descriptor", "out/lrmwarn"}) {
    EXPECT_THAT(run_near("wall-time", program), HasSubstr("warned of: time")) << program;
  }
}

}  // namespace
}  // namespace bridle::test
