#include "agent/guards/owner_watch.h"

#include <glob.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <systemd/sd-login.h>

#include <array>
#include <cstring>

#include "agent/launch/devices.h"
#include "common/text/unit_text.h"
#include "enforce/cgroup/members.h"
#include "enforce/policy/remedy.h"

namespace bridle::agent {
namespace {

constexpr Duration kLoadWindow = std::chrono::seconds(5);
constexpr const char* kLogind = "org.freedesktop.login1";
constexpr const char* kLogindSession = "org.freedesktop.login1.Session";

using CText = Handle<char, std::free>;

Time time_of(const timespec& time) {
  return Time(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000));
}

struct TerminalTimes {
  Time read_at;
  Time made_at;
};

std::map<std::string, TerminalTimes> list_terminals() {
  glob_t found{};
  const Handle<glob_t, globfree> owned(&found);
  glob("/dev/{tty[1-9]*,pts/[0-9]*}", GLOB_BRACE | GLOB_NOSORT, nullptr,
       &found);  // NOLINT(*-mt-unsafe): it needs no user
  std::map<std::string, TerminalTimes> terminals;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
    if (struct stat status{}; stat(path, &status) == 0) {
      terminals[path] = {time_of(status.st_atim), time_of(status.st_ctim)};
    }
  }
  return terminals;
}

std::set<int> watches_that_fired(int inotify) {
  std::set<int> watches;
  // An event of a file has no name after it.
  for (inotify_event event{}; read(inotify, &event, sizeof(event)) > 0;) {
    if ((event.mask & IN_ACCESS) != 0) {
      watches.insert(event.wd);
    }
  }
  return watches;
}

bool is_held_by_any(const OwnerWatch::Groups& groups, const std::string& terminal) {
  return std::ranges::any_of(groups, [&](const auto& group) {
    return std::ranges::any_of(cgroup::processes(*group, cgroup::Reach::kNestedJobsToo),
                               [&](pid_t pid) { return !devices_held_by(pid, {terminal}).empty(); });
  });
}

std::string attribute_of(const char* session, int (*get)(const char*, char**)) {
  char* text = nullptr;
  return get(session, &text) >= 0 ? CText(text).get() : "";
}

// Those in front, and not a login screen. logind judges any other session by its terminal.
std::vector<std::string> list_desktops() {
  char** sessions = nullptr;
  const int count = sd_get_sessions(&sessions);
  const Handle<char*, std::free> list(sessions);
  std::vector<std::string> desktops;
  for (char* each : std::span(sessions, std::max(count, 0))) {
    const CText session(each);
    const std::string type = attribute_of(each, sd_session_get_type);
    if ((type == "x11" || type == "wayland") && attribute_of(each, sd_session_get_class) == "user" &&
        sd_session_is_active(each) > 0) {
      desktops.emplace_back(each);
    }
  }
  return desktops;
}

}  // namespace

OwnerWatch::OwnerWatch(Sampler& sampler, UidRange users, Cpus most_load)
    : sampler_(sampler),
      users_(users),
      most_load_(most_load),
      reads_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

OwnerSign OwnerWatch::look(const Groups& lent) {
  look_at_terminals(lent);
  look_at_desktops();
  look_at_load();
  has_looked_ = true;
  return {time_now() - std::min(latest_, time_now()), latest_text_};
}

void OwnerWatch::notice(Time time, std::string text) {
  if (time >= latest_) {
    latest_ = std::min(time, time_now());
    latest_text_ = std::move(text);
  }
}

// A terminal's time of access moves only once in eight seconds, and inotify misses reads through /dev/tty.
void OwnerWatch::look_at_terminals(const Groups& lent) {
  const std::set<int> were_read = watches_that_fired(reads_.get());
  const std::map<std::string, Terminal> before = std::exchange(terminals_, {});
  for (const auto& [path, times] : list_terminals()) {
    const Time read_at = times.read_at;
    const int watch = inotify_add_watch(reads_.get(), path.c_str(), IN_ACCESS);
    const bool is_new = !before.contains(path) || before.at(path).watch != watch;
    Terminal& terminal = terminals_[path] =
        is_new ? Terminal{has_looked_ ? times.made_at : read_at, watch} : before.at(path);
    const bool has_key = std::exchange(terminal.read_at, read_at) < read_at || were_read.contains(watch);
    if (terminal.is_a_jobs || !(is_new || has_key)) {
      continue;
    }
    terminal.is_a_jobs = path.starts_with("/dev/pts/") && is_held_by_any(lent, path);
    // One that has gone meanwhile may have been a job's.
    if (!terminal.is_a_jobs && (has_key || !has_looked_) && access(path.c_str(), F_OK) == 0) {
      notice(has_key ? time_now() : read_at, "a key was pressed at " + path);
    }
  }
}

void OwnerWatch::look_at_desktops() {
  for (const std::string& session : list_desktops()) {
    char* encoded = nullptr;
    sd_bus_path_encode("/org/freedesktop/login1/session", session.c_str(), &encoded);
    const CText object(encoded);
    bus_ = bus_ && sd_bus_is_open(bus_.get()) > 0 ? std::move(bus_) : open_system_bus().value_or(nullptr);
    const auto get = [&](const char* property, char type, void* value) {
      return sd_bus_get_property_trivial(bus_.get(), kLogind, object.get(), kLogindSession, property, nullptr,
                                         type, value) >= 0;
    };
    int is_idle = 0;
    int64_t since = 0;
    const bool is_known_idle =
        bus_ && object && get("IdleHint", 'b', &is_idle) && is_idle != 0 && get("IdleSinceHint", 't', &since);
    notice(is_known_idle ? Time(Duration(since)) : time_now(),
           "the desktop of session " + session + " is in use");
  }
}

void OwnerWatch::look_at_load() {
  if (most_load_ == Cpus::max() || !load_status_ ||
      (last_load_ && instant_now() < last_load_->first + kLoadWindow)) {
    return;
  }
  load_status_ = [&]() -> Status {
    if (!load_) {
      load_ = TRY(sampler_.watch_users({users_.first, users_.last}));
    }
    Duration spent{};
    for (const auto& [uid, expense] : TRY(load_->sweep())) {
      spent += expense.total.cpu;
    }
    const Instant now = instant_now();
    if (const auto last = std::exchange(last_load_, std::pair(now, spent))) {
      const double cpus = to_seconds(spent - last->second) / to_seconds(now - last->first);
      if (cpus > in_cpus(most_load_)) {
        notice(time_now(), fmt::format("users' own processes keep {} CPUs busy", format_number(cpus)));
      }
    }
    return {};
  }();
}

}  // namespace bridle::agent
