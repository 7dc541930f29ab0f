#include "checkpoint/formats/cpu_features.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

// The other flags of x86 concern only the kernel, and differ with its version and settings.
constexpr auto kInstructionSets = std::to_array<std::string_view>(
    {"abm",    "adx",   "aes",        "amx",     "avx",    "bmi",   "clflushopt", "clwb",      "cx16",
     "f16c",   "fma",   "fsgsbase",   "gfni",    "hle",    "movbe", "movdir",     "pclmulqdq", "pni",
     "popcnt", "rdpid", "rdrand",     "rdseed",  "rdtscp", "rtm",   "serialize",  "sha",       "sse",
     "ssse",   "vaes",  "vpclmulqdq", "waitpkg", "xsave",  "xop"});

}  // namespace

std::vector<std::string> cpu_features() {
  const std::string text = read_file("/proc/cpuinfo").value_or("");
  std::vector<std::string> features;
  for (const auto word : split(keyed_text(text, "Features").value_or(""), ": \t")) {
    features.emplace_back(word);
  }
  for (const auto word : split(keyed_text(text, "flags").value_or(""), ": \t")) {
    if (std::ranges::any_of(kInstructionSets, [&](auto prefix) { return word.starts_with(prefix); })) {
      features.emplace_back(word);
    }
  }
  return features;
}

Status check_cpu_has(std::span<const std::string> features) {
  const auto present = cpu_features();
  std::vector<std::string> lacking;
  std::ranges::copy_if(features, std::back_inserter(lacking),
                       [&](const auto& feature) { return std::ranges::count(present, feature) == 0; });
  if (!lacking.empty()) {
    return fail("this node's CPU lacks {}, which the job had; continue it on a node that has the same",
                fmt::join(lacking, ", "));
  }
  return {};
}

// Where the kernel tracks writes, it marks a page that has just been written.
bool has_soft_dirty() {
  constexpr uint64_t kSoftDirty = uint64_t{1} << 55;
  volatile char written = 1;
  const auto page = reinterpret_cast<uintptr_t>(&written) / static_cast<uintptr_t>(getpagesize());
  const auto map = open_file("/proc/self/pagemap", O_RDONLY);
  uint64_t entry = 0;
  return map && pread(map->get(), &entry, sizeof(entry), static_cast<off_t>(page * sizeof(entry))) > 0 &&
         (entry & kSoftDirty) != 0;
}

}  // namespace bridle::checkpoint
