#include "tools/step/pmi_server.h"

#include <sys/socket.h>

#include <array>
#include <utility>

#include "common/util/files.h"

namespace bridle::step {
namespace {

// Runs of (first node, nodes, ranks on each).
std::string process_mapping(const std::vector<int64_t>& ranks) {
  std::string text = "(vector";
  for (size_t first = 0, end = 0; first < ranks.size(); first = end) {
    while (end < ranks.size() && ranks[end] == ranks[first]) {
      ++end;
    }
    text += fmt::format(",({},{},{})", first, end - first, ranks[first]);
  }
  return text + ")";
}

std::string_view field_in(std::string_view line, std::string_view name) {
  for (const std::string_view word : split(line)) {
    if (word.starts_with(name) && word.substr(name.size()).starts_with('=')) {
      return word.substr(name.size() + 1);
    }
  }
  return "";
}

// A rank waits for each answer, so its socket has room.
void reply(const Fd& socket, const std::string& line) {
  send(socket.get(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

}  // namespace

PmiServer::PmiServer(const stream::RankLayout& layout, RankEvents events)
    : events_(std::move(events)),
      size_(layout.size()),
      local_size_(layout.ranks.at(layout.own_node)),
      values_{{"PMI_process_mapping", process_mapping(layout.ranks)}} {}

Result<Fd> PmiServer::add_rank(int64_t rank, std::vector<std::string>& environment) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("cannot make a socket for rank {}", rank);
  }
  ranks_[ends[0]] = {rank, Fd(ends[0])};
  environment.insert(environment.end(), {fmt::format("PMI_FD={}", ends[1]), fmt::format("PMI_RANK={}", rank),
                                         fmt::format("PMI_SIZE={}", size_)});
  return Fd(ends[1]);
}

void PmiServer::watch(std::vector<pollfd>& watched) const {
  for (const auto& [fd, rank] : ranks_) {
    watched.push_back({fd, POLLIN});
  }
}

void PmiServer::serve(int fd) {
  const auto found = ranks_.find(fd);
  if (found == ranks_.end()) {
    return;
  }
  Rank& rank = found->second;
  std::array<char, 4096> bytes{};
  const ssize_t count = recv(fd, bytes.data(), bytes.size(), MSG_DONTWAIT);
  rank.unread.append(bytes.data(), std::max<ssize_t>(count, 0));
  for (size_t end = 0; (end = rank.unread.find('\n')) != std::string::npos; rank.unread.erase(0, end + 1)) {
    if (const std::string line = answer(rank, std::string_view(rank.unread).substr(0, end)); !line.empty()) {
      reply(rank.socket, line + "\n");
    }
  }
  if (count == 0 || (count < 0 && errno != EAGAIN)) {
    ranks_.erase(found);
  }
}

void PmiServer::enter_barrier() {
  if (++at_barrier_ < local_size_) {
    return;
  }
  at_barrier_ = 0;
  events_.fence(std::exchange(unshared_, ""), [this](const std::string& shared) {
    for (const std::string_view line : split(shared, "\n")) {
      values_[std::string(line.substr(0, line.find(' ')))] = line.substr(line.find(' ') + 1);
    }
    for (const auto& [fd, rank] : ranks_) {
      reply(rank.socket, "cmd=barrier_out\n");
    }
  });
}

std::string PmiServer::answer(const Rank& rank, std::string_view line) {
  const std::string_view command = field_in(line, "cmd");
  const std::string_view key = field_in(line, "key");
  if (command == "init") {
    events_.joined();
    return fmt::format("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={}",
                       field_in(line, "pmi_version") == "1" ? 0 : -1);
  }
  if (command == "put") {
    unshared_ += fmt::format("{} {}\n", key, values_[std::string(key)] = field_in(line, "value"));
    return "cmd=put_result rc=0 msg=success";
  }
  if (command == "get") {
    const auto found = values_.find(key);
    return found != values_.end() ? "cmd=get_result rc=0 msg=success value=" + found->second
                                  : "cmd=get_result rc=-1 msg=key_not_found value=unknown";
  }
  if (command == "finalize") {
    events_.finalized(rank.number);
    return "cmd=finalize_ack";
  }
  if (command == "barrier_in" || command == "abort") {
    command == "abort" ? events_.aborted(rank.number, to_number<int>(field_in(line, "exitcode")).value_or(1))
                       : enter_barrier();
    return "";
  }
  // A request to spawn has many lines.
  if (command.empty()) {
    return line == "endcmd" ? "cmd=spawn_result rc=-1" : "";
  }
  return command == "get_maxes"        ? "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024"
         : command == "get_appnum"     ? "cmd=appnum appnum=0"
         : command == "get_my_kvsname" ? "cmd=my_kvsname kvsname=bridle"
         : command == "get_universe_size"
             ? fmt::format("cmd=universe_size size={}", size_)
             : fmt::format("cmd={}_result rc=-1 msg=not_supported", command.substr(0, command.find('_')));
}

}  // namespace bridle::step
