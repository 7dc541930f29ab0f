#include "checkpoint/isolation/embedded.h"

#include <sys/mman.h>

#include "common/util/files.h"

#define BRIDLE_EMBED(name)                                                                            \
  asm(".pushsection .rodata." #name ", \"a\"\n" #name "_begin: .incbin \"" BRIDLE_GENERATED "/" #name \
      "\"\n" #name "_end: .popsection\n");                                                            \
  extern "C" const char name##_begin[];                                                               \
  extern "C" const char name##_end[]

BRIDLE_EMBED(bridle_init);
BRIDLE_EMBED(bridle_owner_plugin);

namespace bridle::checkpoint {
namespace {

constexpr unsigned kExecutableMemory = 0x10;  // MFD_EXEC, which Linux 6.3 added

Result<Fd> in_memory(const char* name, std::string_view bytes) {
  Fd file(memfd_create(name, kExecutableMemory));
  if (!file) {
    file.reset(memfd_create(name, 0));
  }
  TRY(file ? write_all(file.get(), bytes) : fail_errno("cannot make {}", name));
  return file;
}

}  // namespace

Result<Fd> init_program() { return in_memory("bridle-init", {bridle_init_begin, bridle_init_end}); }

Result<Fd> owner_plugin() {
  return in_memory("bridle-owner-plugin", {bridle_owner_plugin_begin, bridle_owner_plugin_end});
}

}  // namespace bridle::checkpoint
