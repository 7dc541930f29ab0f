#include "controller/setup/this_host.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>

namespace bridle::setup {
namespace {

bool succeeds(const std::string& command, const std::string& folder = "/") {
  const std::array<const char*, 6> words{
      "sh",   "-c", R"(PATH=$PATH:/usr/sbin:/sbin; cd "$0" && eval "$1")", folder.c_str(), command.c_str(),
      nullptr};
  pid_t pid = 0;
  int status = 0;
  return posix_spawn(&pid, "/bin/sh", nullptr, nullptr, const_cast<char* const*>(words.data()), environ) ==
             0 &&
         waitpid(pid, &status, 0) == pid && status == 0;
}

}  // namespace

Status check_this_host() {
  if (geteuid() != 0) {
    return fail("init --here installs settings and starts services; run it with sudo");
  }
  if (access("/run/systemd/system", F_OK) != 0) {
    return fail(
        "init --here needs systemd; without it, `tools/cluster up DIR --nodes 1` in Bridle's source runs a "
        "cluster");
  }
  for (const auto& [unit, package] : {std::pair("bridled", "bridle"),
                                      {"bridle-controller", "bridle-controller"},
                                      {"nats-server", "nats-server"}}) {
    if (!succeeds(fmt::format("systemctl cat {}.service >/dev/null 2>&1", unit))) {
      return fail("there is no {}.service; install the package {}", unit, package);
    }
  }
  if (succeeds("test -e /etc/bridle/controller.toml || grep -qs '^ *\\[cluster\\]' /etc/bridle/bridled.toml "
               "/etc/bridle/bridled.d/*.toml")) {
    return fail("this host is in a cluster already, by its settings in /etc/bridle; `bridle nodes` shows it");
  }
  // dpkg names the files that differ from the package's.
  if (succeeds("! grep -qs bridle-broker /etc/nats-server.conf && dpkg --verify nats-server 2>/dev/null | "
               "grep -q '^..5.* /etc/nats-server.conf'")) {
    return fail(
        "/etc/nats-server.conf has been changed, so the broker may have other users; set the cluster up with "
        "`init DIR --server HOST`");
  }
  return {};
}

Result<std::string> own_node_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (gethostname(name.data(), HOST_NAME_MAX) != 0) {
    return fail_errno("cannot tell this host's name");
  }
  const std::string whole = name.data();
  return whole.substr(0, whole.find('.'));
}

Status run_in(const std::string& folder, const std::vector<std::string>& commands) {
  for (const std::string& command : commands) {
    if (!succeeds(command, folder)) {
      return fail("this failed in {}: {}", folder, command);
    }
  }
  return {};
}

}  // namespace bridle::setup
