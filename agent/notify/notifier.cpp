#include "agent/notify/notifier.h"

#include <sys/stat.h>

#include <filesystem>
#include <set>
#include <thread>

#include "agent/notify/notice_text.h"
#include "common/text/record_text.h"
#include "common/util/files.h"
#include "common/util/process_stat.h"

namespace bridle::agent {
namespace {

// A terminal takes one writer at a time, and the shell reports a kill just as we do.
void write_between_others(int terminal, const std::string& text) {
  constexpr int kMostTries = 20;
  for (int tries = 1; write(terminal, text.data(), text.size()) < 0 && errno == EAGAIN && tries < kMostTries;
       ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

// Those that control a session. Others only carry a program's output, as Open MPI's do for its ranks.
std::set<dev_t> terminals_in_use() {
  std::set<dev_t> terminals;
  for (const std::string& name : list_directories("/proc").value_or(std::vector<std::string>())) {
    if (const auto stat = ProcessStat::of(to_number<pid_t>(name).value_or(0))) {
      terminals.insert(stat->number(ProcessStat::kTerminal));
    }
  }
  return terminals;
}

// A terminal belongs to whoever logged in on it. One that is full or stopped goes without.
void write_to_terminals(uid_t uid, const std::string& text) {
  const std::set<dev_t> in_use = terminals_in_use();
  std::error_code error;
  for (const auto& [directory, prefix] : {std::pair("/dev/pts", ""), std::pair("/dev", "tty")}) {
    for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
      const std::string name = entry.path().filename();
      const auto is_theirs = [&](const struct stat& status) {
        return S_ISCHR(status.st_mode) && status.st_uid == uid && in_use.contains(status.st_rdev);
      };
      struct stat status {};
      if (!name.starts_with(prefix) || !to_number(name.substr(strlen(prefix))) ||
          lstat(entry.path().c_str(), &status) != 0 || !is_theirs(status)) {
        continue;
      }
      const auto terminal = open_file(entry.path(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW);
      if (terminal && fstat(terminal->get(), &status) == 0 && is_theirs(status)) {
        write_between_others(terminal->get(), text);
      }
    }
  }
}

}  // namespace

void Notifier::send(const LoggedEvent& event) {
  if (event.event.dry_run) {
    return;
  }
  // Its owner has asked for each of these, and not on a terminal.
  if (event.event.rule == Rule::kMail) {
    post(Notice{.about = event, .host = core_.instance.hostname});
    return;
  }
  // What is held back about a restraint is out of date once that has changed again.
  for (auto& [kind, quiet] : quiet_) {
    if (quiet.latest && quiet.latest->uid == event.uid && quiet.latest->job == event.job &&
        quiet.latest->event.rule == event.event.rule && quiet.latest->event.action != EventKind::kKill) {
      quiet.latest.reset();
    }
  }
  const Kind kind(event.uid, event.event.rule, event.event.action);
  if (const auto quiet = quiet_.find(kind); quiet != quiet_.end()) {
    quiet->second.latest = event;
    ++quiet->second.held_back;
  } else {
    deliver(kind, event, 0);
  }
}

void Notifier::post(const Notice& notice) {
  const NotifySettings& settings = core_.settings.notify;
  const LoggedEvent& event = notice.about;
  if (!settings.command.empty()) {
    command_.post({settings.command, notice_json(notice) + "\n"});
  }
  // A user without a name has no mailbox either.
  if (settings.mail && event.uid && event.user != std::to_string(*event.uid)) {
    mail_.post({{settings.sendmail, "-oi", "--", event.user.value_or("")}, mail_text(notice)});
  }
}

void Notifier::deliver(const Kind& kind, const LoggedEvent& event, int64_t skipped) {
  const NotifySettings& settings = core_.settings.notify;
  const Notice notice{
      .about = event, .host = core_.instance.hostname, .site_advice = settings.advice, .skipped = skipped};
  post(notice);
  if (settings.terminals && event.uid) {
    core_.queries.run([uid = *event.uid, text = terminal_text(notice)] { write_to_terminals(uid, text); });
  }
  if (settings.interval > Duration(0)) {
    quiet_[kind].timer = core_.loop.after(settings.interval, [this, kind] {
      const auto over = quiet_.extract(kind);
      if (const Quiet& quiet = over.mapped(); quiet.latest) {
        deliver(over.key(), *quiet.latest, quiet.held_back - 1);
      }
    });
  }
}

}  // namespace bridle::agent
