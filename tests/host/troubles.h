// Troubles that a site has, for the tests of lone agents and of clusters alike.
#pragma once

#include <sys/mount.h>

#include <filesystem>

#include "common/util/files.h"
#include "tests/support/agent.h"
#include "tests/support/checked.h"
#include "tests/support/leftovers.h"

namespace bridle::test {

// The sandbox unmounts it.
inline void mount_small_disk(const std::string& directory, int mebibytes, const char* mode = "700") {
  std::filesystem::create_directories(directory);
  checked(
      mount("none", directory.c_str(), "tmpfs", 0, fmt::format("size={}m,mode={}", mebibytes, mode).c_str()),
      "mount");
}

// Only for a disk of mount_small_disk. Returns the file to remove.
inline std::string fill_disk(const Sandbox& box, const std::string& directory) {
  std::string filler = directory + "/filler";
  if (box.run({"dd", "if=/dev/zero", "of=" + filler, "bs=1M", "count=128"}).status == 0) {
    throw std::runtime_error(directory + " is no small disk");
  }
  return filler;
}

// A wrapper for a daemon that sees `ours` in place of the system's file.
inline Args with_file(const std::string& ours, const std::string& system, const Args& inner = {}) {
  return join(
      {"unshare", "--mount", "sh", "-c", R"(mount --bind "$0" "$1" && shift && exec "$@")", ours, system},
      inner);
}

// What a reboot does to an agent that has gone. Returns the wrapper for its next start.
inline Args as_after_reboot(const Sandbox& box, const std::string& state) {
  remove_kernel_leftovers(std::string(trim(box.read(state + "/instance"))));
  for (const std::string& mounted : mounts_beneath(state)) {
    checked(umount2(mounted.c_str(), MNT_DETACH), "umount");
  }
  const std::string id = box.read("/proc/sys/kernel/random/uuid");
  const std::string file = box.root() / trim(id);
  box.write(file, id);
  return with_file(file, "/proc/sys/kernel/random/boot_id");
}

inline void cut_power(Agent& agent) {
  agent.crash();
  agent.options().wrapper = as_after_reboot(agent, agent.state());
  agent.start();
}

inline std::string hook_setting(const Sandbox& box, const std::string& hook, const std::string& script) {
  box.write(hook, fmt::format("#!/bin/sh\ncd '{}'\n{}\n", box.path(), script), 0755);
  return fmt::format("{} = [\"{}\"]\n", hook, box.path(hook));
}

}  // namespace bridle::test
