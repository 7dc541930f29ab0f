#include "tests/support/sandbox.h"

#include <fmt/format.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "common/util/files.h"
#include "tests/support/checked.h"
#include "tests/support/leftovers.h"

namespace bridle::test {
namespace {

namespace fs = std::filesystem;

fs::path make_root() {
  std::string name = "/var/tmp/bridle-test.XXXXXX";
  checked(mkdtemp(name.data()) != nullptr ? 0 : -1, "mkdtemp");
  fs::permissions(name, fs::perms{0755});
  return fs::canonical(name);
}

void make_directory(const fs::path& path, fs::perms mode) {
  fs::create_directory(path);
  fs::permissions(path, mode);
}

void link_or_copy(const fs::path& program, const fs::path& copy) {
  if (fs::status(program).permissions() != fs::perms{0755} || link(program.c_str(), copy.c_str()) != 0) {
    fs::copy_file(program, copy);
    fs::permissions(copy, fs::perms{0755});
  }
}

// Made once for all sandboxes, and as links where the file system allows, since under the sanitizers they are
// hundreds of megabytes.
class ProgramCopies {
 public:
  ProgramCopies() : folder_(make_root()) {
    for (const char* name :
         {"bin/bridle", "bin/bridled", "bin/bridle-helper", "bin/bridle-checkpoint", "bin/bridle-criu",
          "bin/bridle-gateway", "bin/bridle-step", "bin/bridle-controller", "tests/bin/payload"}) {
      const fs::path program = build_directory() / name;
      if (fs::exists(program)) {
        link_or_copy(program, folder_ / program.filename());
      }
    }
  }
  ProgramCopies(const ProgramCopies&) = delete;
  ProgramCopies& operator=(const ProgramCopies&) = delete;
  ~ProgramCopies() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  void link_into(const fs::path& bin) const {
    for (const auto& program : fs::directory_iterator(folder_)) {
      fs::create_hard_link(program, bin / program.path().filename());
    }
  }

 private:
  fs::path folder_;
};

}  // namespace

fs::path build_directory() {
  return fs::canonical("/proc/self/exe").parent_path().parent_path().parent_path();
}

Sandbox::Sandbox() : root_(make_root()) {
  make_directory(root_ / "bin", fs::perms{0755});
  make_directory(root_ / "work", fs::perms{0777});
  static const ProgramCopies kPrograms;
  kPrograms.link_into(root_ / "bin");
  env_["PATH"] = (root_ / "bin").string() + ":/usr/sbin:/usr/bin:/sbin:/bin";
  env_["HOME"] = root_ / "work";
}

Sandbox::~Sandbox() {
  for (const pid_t pid : processes_in(root_)) {
    kill(pid, SIGKILL);
  }
  for (const std::string& mount : mounts_beneath(root_)) {
    umount2(mount.c_str(), MNT_DETACH);
  }
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

std::string Sandbox::path(std::string_view name) const {
  return name == "." ? root_ / "work" : root_ / "work" / name;
}

bool Sandbox::exists(std::string_view name) const { return fs::exists(fs::symlink_status(path(name))); }

std::string Sandbox::read(std::string_view name) const { return checked(read_file(path(name))); }

void Sandbox::write(std::string_view name, std::string_view text, mode_t mode) const {
  fs::create_directories(fs::path(path(name)).parent_path());
  const Fd file = checked(open_file(path(name), O_WRONLY | O_CREAT | O_TRUNC, mode));
  checked(fchmod(file.get(), mode), "fchmod");
  checked(write_all(file.get(), text));
}

pid_t Sandbox::await_pid(std::string_view name) const {
  if (!eventually([&] { return exists(name) && read(name).ends_with('\n'); })) {
    throw std::runtime_error(fmt::format("no process wrote its id to {}", name));
  }
  return std::stoi(read(name));
}

RunOptions Sandbox::complete(RunOptions options) const {
  options.directory = options.directory.empty() ? path() : path(options.directory);
  options.env.insert(env_.begin(), env_.end());
  return options;
}

Outcome Sandbox::run(const Args& command, const RunOptions& options) const {
  return run_command(command, complete(options));
}

Outcome Sandbox::shell(const std::string& script, const RunOptions& options) const {
  return run({"bash", "-c", script}, options);
}

Process Sandbox::background(const Args& command, const RunOptions& options) const {
  return Process(command, complete(options));
}

}  // namespace bridle::test
