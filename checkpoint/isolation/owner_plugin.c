// A plugin that has CRIU reach files under the job's owner's name. CRIU looks at and opens a job's files
// before it gives the processes their credentials, and a file server that squashes root would refuse it. Only
// the ids for files change. CRIU keeps its capabilities, and the owner can still neither signal nor trace it.
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

// BRIDLE_OWNER is "UID GID GROUP...".
static int take_owners_name(int stage) {
  static gid_t groups[NGROUPS_MAX];
  (void)stage;
  char* next = getenv("BRIDLE_OWNER");
  if (next == NULL) {
    return -1;
  }
  const uid_t uid = strtoul(next, &next, 10);
  const gid_t gid = strtoul(next, &next, 10);
  size_t count = 0;
  while (*next == ' ' && count < NGROUPS_MAX) {
    groups[count++] = strtoul(next + 1, &next, 10);
  }
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
  if (syscall(SYS_capget, &header, capabilities) != 0 || setgroups(count, groups) != 0) {
    return -1;
  }
  setfsgid(gid);
  setfsuid(uid);
  return (int)syscall(SYS_capset, &header, capabilities);
}

// As in criu-plugin.h, version 0.2.0.
const struct {
  const char* name;
  int (*init)(int stage);
  void (*exit)(int stage, int result);
  unsigned version;
  unsigned hooks;
} CR_PLUGIN_DESC = {"bridle-owner", take_owners_name, NULL, 0x200,
                    0};  // NOLINT(readability-identifier-naming)
