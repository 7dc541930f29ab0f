#include "common/model/virtual_nodes.h"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

namespace bridle {
namespace {

std::string virtual_prefix(const JobId& job) {
  std::string prefix = job.text + "n";
  std::ranges::replace(prefix, '_', 't');
  return prefix;
}

}  // namespace

std::string virtual_name(const JobId& job, size_t index) {
  return virtual_prefix(job) + std::to_string(index);
}

std::vector<std::string> virtual_names(const JobId& job, size_t count) {
  std::vector<std::string> names(count);
  for (size_t index = 0; index < count; ++index) {
    names[index] = virtual_name(job, index);
  }
  return names;
}

// A real host may have such a name, but only a virtual node has anything in that directory.
bool is_on_virtual_node(const JobId& job) {
  utsname host{};
  return uname(&host) == 0 && std::string_view(&host.nodename[0]).starts_with(virtual_prefix(job)) &&
         access(fmt::format("{}/hosts", kVirtualDirectory).c_str(), F_OK) == 0;
}

std::string virtual_address(size_t index) {
  return fmt::format("198.18.{}.{}", (index + 1) >> 8, (index + 1) & 0xff);
}

}  // namespace bridle
