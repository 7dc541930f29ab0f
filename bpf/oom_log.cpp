#include "bpf/oom_log.h"

#include <array>

#include "common/util/files.h"

namespace bridle {
namespace {

// The text between the first `before` and the last `after`, so that a process's name cannot end it early.
std::string_view between(std::string_view text, std::string_view before, std::string_view after) {
  const size_t start = text.find(before);
  const size_t end = text.rfind(after);
  if (start == std::string_view::npos || end == std::string_view::npos || end < start + before.size()) {
    return {};
  }
  return text.substr(start + before.size(), end - start - before.size());
}

// The number after the last `label`.
std::optional<int64_t> number_after(std::string_view text, std::string_view label) {
  const size_t start = text.rfind(label);
  if (start == std::string_view::npos) {
    return std::nullopt;
  }
  text.remove_prefix(start + label.size());
  return to_number<int64_t>(text.substr(0, text.find_first_not_of("0123456789")));
}

// "oom-kill:constraint=…,task_memcg=/a/b,task=NAME,pid=12,uid=0"
std::optional<OomKill> parse_choice(std::string_view message) {
  const auto pid = number_after(message, ",pid=");
  const std::string_view cgroup_and_name = between(message, ",task_memcg=", ",pid=");
  if (!pid || cgroup_and_name.empty()) {
    return std::nullopt;
  }
  return OomKill{
      .victim = {.pid = static_cast<pid_t>(*pid), .name = std::string(between(message, ",task=", ",pid="))},
      .memory_cgroup = std::string(cgroup_and_name.substr(0, cgroup_and_name.find(",task=")))};
}

// "…: Killed process 12 (NAME) total-vm:9kB, anon-rss:5kB, file-rss:1kB, shmem-rss:0kB, …"
std::optional<OomKill> parse_kill(std::string_view message) {
  const auto pid =
      number_after(message.substr(0, message.find(" (", message.find(": Killed"))), ": Killed process ");
  if (!pid) {
    return std::nullopt;
  }
  constexpr int64_t kKibibyte = 1024;
  Bytes memory;
  for (const char* label : {" anon-rss:", " file-rss:", " shmem-rss:"}) {
    memory.count += number_after(message, label).value_or(0) * kKibibyte;
  }
  const std::string_view name = between(message, fmt::format("process {} (", *pid), ") total-vm:");
  return OomKill{.victim = {.pid = static_cast<pid_t>(*pid), .name = std::string(name), .memory = memory}};
}

// "PRIORITY,SEQUENCE,TIME,FLAGS;MESSAGE". What a program writes to the log has a priority above 7.
std::optional<OomKill> parse_record(std::string_view record) {
  constexpr uint64_t kLastKernelPriority = 7;
  const auto priority = to_number(record.substr(0, record.find(',')));
  if (!priority || *priority > kLastKernelPriority) {
    return std::nullopt;
  }
  const std::string_view message = record.substr(record.find(';') + 1);
  return message.starts_with("oom-kill:") ? parse_choice(message) : parse_kill(message);
}

}  // namespace

OomLog::OomLog() : log_(open_file("/dev/kmsg", O_RDONLY | O_NONBLOCK).value_or(Fd())) {
  lseek(log_.get(), 0, SEEK_END);
}

std::vector<OomKill> OomLog::read_new() {
  constexpr size_t kLongestRecord = 8192;
  std::vector<OomKill> kills;
  std::array<char, kLongestRecord> record;
  while (true) {
    const ssize_t size = read(log_.get(), record.data(), record.size());
    if (size < 0 && errno == EPIPE) {
      continue;  // some records were overwritten
    }
    if (size <= 0) {
      return kills;
    }
    if (auto kill = parse_record({record.data(), static_cast<size_t>(size)})) {
      kills.push_back(*std::move(kill));
    }
  }
}

}  // namespace bridle
