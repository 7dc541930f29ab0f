#include "checkpoint/survey/survey.h"

#include <sys/syscall.h>

#include <algorithm>
#include <filesystem>

#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "common/util/text.h"

namespace bridle::checkpoint {
namespace {

std::vector<std::string> names_in(const std::string& directory) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

// The mode of the link itself says how the file was opened.
Holding* add_holding(Member& member, Holding::Kind kind, std::string link) {
  Holding holding{.kind = kind, .link = std::move(link)};
  std::error_code error;
  holding.target = std::filesystem::read_symlink(holding.link, error);
  struct stat own {};
  if (error || lstat(holding.link.c_str(), &own) != 0) {
    return nullptr;
  }
  // One that cannot be examined stays, with a status that nothing matches.
  if (stat(holding.link.c_str(), &holding.status) != 0) {
    holding.status.st_nlink = 1;
  }
  holding.reads = kind != Holding::Kind::kPlace && (own.st_mode & S_IRUSR) != 0;
  holding.writes = kind != Holding::Kind::kPlace && (own.st_mode & S_IWUSR) != 0;
  return &member.holdings.emplace_back(std::move(holding));
}

// "START-END rw-s OFFSET DEVICE INODE PATH"
void add_mappings(Member& member, const std::string& directory) {
  const std::string maps = read_file(directory + "/maps").value_or("");
  for (const auto line : split(maps, "\n")) {
    const auto words = split(line);
    if (words.size() < 6 || words[5].starts_with('[')) {
      continue;
    }
    const auto range = split(words[0], "-");
    const std::string link =
        fmt::format("{}/map_files/{:x}-{:x}", directory, to_number(range.at(0), 16).value_or(0),
                    to_number(range.at(1), 16).value_or(0));
    if (Holding* holding = add_holding(member, Holding::Kind::kMapping, link)) {
      holding->shared = words[1].ends_with('s');
    }
  }
}

Member examine(pid_t pid) {
  const std::string directory = fmt::format("/proc/{}", pid);
  Member member{.pid = {.outer = pid}, .status = read_file(directory + "/status").value_or("")};
  member.name = keyed_text(member.status, "Name:").value_or("?");
  const auto ids = split(keyed_text(member.status, "NSpid:").value_or(""));
  member.pid.inner = ids.empty() ? 0 : to_number<pid_t>(ids.back()).value_or(0);
  for (const char* place : {"/exe", "/cwd", "/root"}) {
    add_holding(member, Holding::Kind::kPlace, directory + place);
  }
  for (const auto& number : names_in(directory + "/fd")) {
    if (Holding* holding =
            add_holding(member, Holding::Kind::kDescriptor, fmt::format("{}/fd/{}", directory, number))) {
      holding->details = read_file(fmt::format("{}/fdinfo/{}", directory, number)).value_or("");
    }
  }
  add_mappings(member, directory);
  return member;
}

// "\040" for a space.
std::string without_escapes(std::string_view text) {
  std::string plain;
  for (size_t index = 0; index < text.size(); ++index) {
    const auto code = text[index] == '\\' ? to_number(text.substr(index + 1, 3), 8) : std::nullopt;
    plain += code ? static_cast<char>(*code) : text[index];
    index += code ? 3 : 0;
  }
  return plain;
}

}  // namespace

int Holding::descriptor() const { return to_number<int>(link.substr(link.rfind('/') + 1)).value_or(-1); }

Fd Member::borrow(int descriptor) const {
  const Fd process = open_pidfd(pid.outer).value_or(Fd());
  return Fd(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), descriptor, 0)));
}

bool Member::is_zombie() const { return keyed_text(status, "State:").value_or("Z").starts_with('Z'); }

std::string Member::title() const { return fmt::format("{} (pid {})", printable(name), pid.outer); }

std::vector<Member> survey(pid_t init) {
  std::vector<Member> members = {examine(init)};
  for (size_t index = 0; index < members.size(); ++index) {
    const std::string tasks = fmt::format("/proc/{}/task", members[index].pid.outer);
    for (const auto& thread : names_in(tasks)) {
      const std::string children = read_file(fmt::format("{}/{}/children", tasks, thread)).value_or("");
      for (const auto child : split(children)) {
        members.push_back(examine(to_number<pid_t>(child).value_or(0)));
      }
    }
  }
  return members;
}

std::vector<PidPair> pids_of(const std::vector<Member>& members) {
  std::vector<PidPair> pids(members.size());
  std::ranges::transform(members, pids.begin(), &Member::pid);
  return pids;
}

Bytes memory_of(const std::vector<Member>& members) {
  uint64_t own = 0;
  uint64_t shared = 0;
  for (const Member& member : members) {
    own += keyed_number(member.status, "RssAnon:").value_or(0) +
           keyed_number(member.status, "VmSwap:").value_or(0);
    shared = std::max(shared, keyed_number(member.status, "RssShmem:").value_or(0));
  }
  return {static_cast<int64_t>(own + shared) << 10};
}

std::vector<Mount> mounts_in(std::string_view mountinfo) {
  std::vector<Mount> mounts;
  for (const auto line : split(mountinfo, "\n")) {
    const auto words = split(line, " ");
    const auto type = words.at(std::ranges::find(words, "-") - words.begin() + 1);
    mounts.push_back({without_escapes(words.at(4)), std::string(words.at(5)), std::string(type)});
  }
  return mounts;
}

std::vector<Mount> mounts_of(pid_t pid) {
  return mounts_in(read_file(fmt::format("/proc/{}/mountinfo", pid)).value_or(""));
}

}  // namespace bridle::checkpoint
