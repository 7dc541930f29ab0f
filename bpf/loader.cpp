#include "bpf/loader.h"

#include <bpf/libbpf.h>
#include <malloc.h>
#include <sampler.skel.h>
#include <sys/stat.h>

#include <filesystem>

#include "common/util/files.h"

namespace bridle {
namespace {

// The one hook that can be turned off. Its program is pinned as well as its link, for attaching it again.
constexpr std::string_view kMemoryHook = "on_run";

std::string_view remedy_for(int code) {
  if (code == EPERM) {
    return "the agent must be the host's root, with CAP_BPF and CAP_PERFMON, on a kernel that is not locked "
           "down";
  }
  return "they need Linux 5.15 or later with CONFIG_DEBUG_INFO_BTF, CONFIG_BPF_EVENTS, CONFIG_MEMCG and "
         "CONFIG_TASK_IO_ACCOUNTING";
}

Failure cannot_load(std::string_view attempt) {
  const int code = errno;
  Failure failure = fail_with_code(code, attempt);
  failure.value().message += fmt::format("; {}", remedy_for(code));
  return failure;
}

uint64_t programs_hash() {
  size_t size = 0;
  const void* bytes = sampler_bpf__elf_bytes(&size);
  return std::hash<std::string_view>{}({static_cast<const char*>(bytes), size});
}

Status pin(int fd, const std::string& directory, std::string_view name) {
  const std::string path = fmt::format("{}/{}", directory, name);
  if (bpf_obj_pin(fd, path.c_str()) != 0) {
    return fail_errno("cannot pin {}", path);
  }
  return {};
}

Result<Fd> open_pin(const std::string& directory, std::string_view name) {
  const std::string path = fmt::format("{}/{}", directory, name);
  Fd fd(bpf_obj_get(path.c_str()));
  if (!fd) {
    return fail_errno("cannot open the BPF pin {}", path);
  }
  return fd;
}

Status pin_program(const bpf_program* program, const std::string& directory) {
  if (!bpf_program__autoload(program)) {
    return {};
  }
  std::string_view name = bpf_program__name(program);
  name = name == "list_plainly" ? "list_tasks" : name;
  if (name == kMemoryHook) {
    return pin(bpf_program__fd(program), directory, fmt::format("{}_program", name));
  }
  const Handle<bpf_link, bpf_link__destroy> link(bpf_program__attach(program));
  if (!link) {
    return cannot_load(fmt::format("cannot attach the BPF program {}", name));
  }
  return pin(bpf_link__fd(link.get()), directory, name);
}

using Skeleton = Handle<sampler_bpf, sampler_bpf__destroy>;

Result<Skeleton> load_programs(bool reading_ahead) {
  Skeleton skeleton(sampler_bpf__open());
  if (!skeleton || bpf_map__set_max_entries(skeleton->maps.stray_alarm, getpagesize()) != 0 ||
      bpf_program__set_autoload(reading_ahead ? skeleton->progs.list_plainly : skeleton->progs.list_tasks,
                                false) != 0 ||
      sampler_bpf__load(skeleton.get()) != 0) {
    return cannot_load("cannot load the BPF programs");
  }
  return skeleton;
}

Status load_into(const std::string& directory) {
  auto loaded = load_programs(true);
  if (!loaded && loaded.error().code != EPERM) {
    loaded = load_programs(false);
  }
  const Skeleton skeleton = TRY(std::move(loaded));
  if (mkdir(directory.c_str(), S_IRWXU) != 0) {
    return fail_errno("cannot make {}", directory);
  }
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, skeleton->obj) { TRY(pin(bpf_map__fd(map), directory, bpf_map__name(map))); }
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, skeleton->obj) { TRY(pin_program(program, directory)); }
  return {};
}

// The pins appear by one rename, so an agent that is killed here leaves none that look whole.
Status replace_pins(const std::string& instance_directory, const std::string& directory) {
  const std::string staging = instance_directory + "/loading";
  std::error_code ignored;
  std::filesystem::remove_all(staging, ignored);
  const Status loaded = load_into(staging);
  malloc_trim(0);  // libbpf has parsed megabytes of the kernel's types
  if (!loaded) {
    std::filesystem::remove_all(staging, ignored);
    return loaded;
  }
  for (const std::string& name : TRY(list_directories(instance_directory))) {
    if (name != "loading") {
      std::filesystem::remove_all(fmt::format("{}/{}", instance_directory, name), ignored);
    }
  }
  if (rename(staging.c_str(), directory.c_str()) != 0) {
    return fail_errno("cannot rename {}", staging);
  }
  return {};
}

Result<Pins> open_existing(const std::string& directory) {
  Pins pins{.directory = directory};
  pins.jobs = decltype(pins.jobs)(TRY(open_pin(directory, "jobs")));
  pins.exits = decltype(pins.exits)(TRY(open_pin(directory, "exits")));
  pins.leaders = decltype(pins.leaders)(TRY(open_pin(directory, "leaders")));
  pins.nested_memory = decltype(pins.nested_memory)(TRY(open_pin(directory, "nested_memory")));
  pins.tags = decltype(pins.tags)(TRY(open_pin(directory, "tags")));
  pins.settings = decltype(pins.settings)(TRY(open_pin(directory, "settings")));
  pins.stray_alarm = TRY(open_pin(directory, "stray_alarm"));
  pins.list_tasks = TRY(open_pin(directory, "list_tasks"));
  pins.list_strays = TRY(open_pin(directory, "list_strays"));
  return pins;
}

SharedSettings settings_of(const Pins& pins) { return pins.settings.find(0).value_or(SharedSettings{}); }

Status store(const Pins& pins, const SharedSettings& settings) {
  if (!pins.settings.set(0, settings)) {
    return fail_errno("cannot change the settings in {}", pins.directory);
  }
  return {};
}

// A kernel without NUMA has one node, and no such file.
uint32_t count_numa_nodes() {
  const std::string possible = read_file("/sys/devices/system/node/possible").value_or("0");
  const auto numbers = split(possible, ",-\n");
  return numbers.empty() ? 1 : to_number<uint32_t>(numbers.back()).value_or(0) + 1;
}

Status describe_agent(const Pins& pins, SharedSettings settings) {
  struct stat pid_namespace {};
  if (stat("/proc/self/ns/pid", &pid_namespace) != 0) {
    return fail_errno("cannot find the agent's PID namespace");
  }
  settings.pid_namespace = static_cast<uint32_t>(pid_namespace.st_ino);
  settings.numa_nodes = count_numa_nodes();
  return store(pins, settings);
}

// Another release's programs stay while they measure jobs, since swapping them would miss or repeat events.
bool is_worth_keeping(const Pins& pins) {
  return settings_of(pins).programs_hash == programs_hash() || !pins.jobs.keys().empty();
}

}  // namespace

Result<Pins> open_pins(const std::string& instance_directory) {
  const std::string directory = fmt::format("{}/v{}", instance_directory, int{kLayoutVersion});
  if (access(directory.c_str(), F_OK) == 0) {
    auto earlier = open_existing(directory);
    if (earlier && is_worth_keeping(*earlier)) {
      TRY(describe_agent(*earlier, settings_of(*earlier)));
      return earlier;
    }
    if (!earlier && earlier.error().code != ENOENT) {
      return earlier;
    }
  }
  TRY(replace_pins(instance_directory, directory));
  Pins pins = TRY(open_existing(directory));
  TRY(set_memory_sampling(pins, true));
  SharedSettings settings = settings_of(pins);
  settings.programs_hash = programs_hash();
  TRY(describe_agent(pins, settings));
  return pins;
}

Status set_memory_sampling(const Pins& pins, bool on) {
  const std::string link_path = fmt::format("{}/{}", pins.directory, kMemoryHook);
  SharedSettings settings = settings_of(pins);
  if (!on) {
    settings.sampling_since_ns = 0;
    TRY(store(pins, settings));
    unlink(link_path.c_str());
    return {};
  }
  if (access(link_path.c_str(), F_OK) != 0) {
    const Fd program = TRY(open_pin(pins.directory, fmt::format("{}_program", kMemoryHook)));
    const Fd link(bpf_raw_tracepoint_open(nullptr, program.get()));
    if (!link) {
      return cannot_load("cannot attach the BPF program that samples memory");
    }
    TRY(pin(link.get(), pins.directory, kMemoryHook));
    settings.sampling_since_ns = 0;
  }
  if (settings.sampling_since_ns == 0) {
    settings.sampling_since_ns = std::chrono::nanoseconds(instant_now().time_since_epoch()).count();
  }
  return store(pins, settings);
}

}  // namespace bridle
