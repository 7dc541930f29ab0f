#include "tools/compat/dialects/environments.h"

#include <grp.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "common/util/environment.h"
#include "common/util/files.h"
#include "tools/client/own_process.h"

namespace bridle::compat {
namespace {

constexpr std::string_view kMark = "BRIDLE-LOGIN-ENVIRONMENT";

std::string variable_or(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// The commands go to its input, since csh takes no other option beside -l.
Result<std::string> ask_login_shell(const Account& account, std::vector<std::string> environment) {
  const Fd input(memfd_create("login", MFD_CLOEXEC));
  const Fd output(memfd_create("login", MFD_CLOEXEC));
  TRY(write_all(input.get(), fmt::format("echo {}; exec /usr/bin/env -0\n", kMark)));
  lseek(input.get(), 0, SEEK_SET);
  std::vector<std::string> command{"/usr/bin/timeout", "--signal=KILL", "60", account.shell, "-l"};
  posix_spawn_file_actions_t actions{};
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);
  pid_t shell = 0;
  const int code = posix_spawn(&shell, command.front().c_str(), &actions, nullptr,
                               pointers_to(command).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) {
    return fail_with_code(code, "cannot start a login shell");
  }
  waitpid(shell, nullptr, 0);
  lseek(output.get(), 0, SEEK_SET);
  return read_all(output.get());
}

}  // namespace

Account own_account() {
  const passwd* entry = getpwuid(geteuid());
  const bool may_log_in = entry != nullptr && std::string_view(entry->pw_shell).ends_with("sh");
  return {entry != nullptr ? entry->pw_name : std::to_string(geteuid()),
          variable_or("HOME", entry != nullptr ? entry->pw_dir : "/"),
          variable_or("SHELL", may_log_in ? entry->pw_shell : "/bin/sh")};
}

std::string user_with_id(uid_t uid) {
  const passwd* entry = getpwuid(uid);
  return entry != nullptr ? entry->pw_name : std::to_string(uid);
}

std::pair<std::string, gid_t> group_of_user(uid_t uid) {
  // A list asks for each of its lines, which are mostly of a few users.
  static std::map<uid_t, std::pair<std::string, gid_t>> known;
  if (!known.contains(uid)) {
    const passwd* user = getpwuid(uid);
    const gid_t gid = user != nullptr ? user->pw_gid : uid;
    const group* entry = getgrgid(gid);
    known[uid] = {entry != nullptr ? entry->gr_name : std::to_string(gid), gid};
  }
  return known[uid];
}

Result<std::vector<std::string>> login_environment() {
  const Account account = own_account();
  std::vector<std::string> environment{"HOME=" + account.home, "USER=" + account.name,
                                       "LOGNAME=" + account.name, "SHELL=" + account.shell,
                                       "PATH=/usr/local/bin:/usr/bin:/bin"};
  const std::string said = TRY(ask_login_shell(account, environment));
  const size_t mark = said.find(fmt::format("{}\n", kMark));
  if (mark == std::string::npos) {
    return fail(
        "the job is to have the environment of a login, and `{} -l` gave none; mend its start-up files, or "
        "export this environment",
        account.shell);
  }
  const auto variables = split(std::string_view(said).substr(mark + kMark.size() + 1), {"\0", 1});
  environment.assign(variables.begin(), variables.end());
  std::error_code ignored;
  std::vector<std::string> changes = listed_variables("BRIDLE_SOCKET,LANG,TZ");
  changes.push_back(
      fmt::format("PATH={}:{}", value_in(environment, "PATH").value_or("/usr/bin:/bin"),
                  std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().string()));
  changes.push_back("BRIDLE_SUBMIT_DIR=" + TRY(cli::current_directory()));
  changes.insert(changes.end(), {"PWD", "OLDPWD", "SHLVL", "_"});
  return merge_environment(std::move(environment), changes);
}

std::vector<std::string> listed_variables(std::string_view list) {
  std::vector<std::string> items(1);
  char open_quote = 0;
  for (size_t at = 0; at < list.size(); ++at) {
    const char letter = list[at];
    if (letter == open_quote || (open_quote == 0 && (letter == '"' || letter == '\'') &&
                                 (items.back().empty() || items.back().ends_with('=')))) {
      open_quote = open_quote == 0 ? letter : '\0';
    } else if (letter == ',' && open_quote == 0) {
      items.emplace_back();
    } else if (letter != ' ' || !items.back().empty()) {
      items.back() += list.substr(at).starts_with("\\,") ? list[++at] : letter;
    }
  }
  std::vector<std::string> variables;
  for (const std::string& item : items) {
    if (item.find('=') != std::string::npos) {
      variables.push_back(item);
    } else if (const char* value = std::getenv(item.c_str())) {
      variables.push_back(fmt::format("{}={}", item, value));
    }
  }
  return variables;
}

}  // namespace bridle::compat
