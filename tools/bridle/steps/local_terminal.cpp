#include "tools/bridle/steps/local_terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

namespace bridle::cli {

LocalTerminal::LocalTerminal() {
  if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) {
    modes_ = modes;
    make_raw();
  }
}

LocalTerminal::~LocalTerminal() {
  if (modes_) {
    TEMP_FAILURE_RETRY(tcsetattr(STDIN_FILENO, TCSADRAIN, &*modes_));
  }
}

void LocalTerminal::make_raw() const {
  if (modes_) {
    termios raw = *modes_;
    cfmakeraw(&raw);
    TEMP_FAILURE_RETRY(tcsetattr(STDIN_FILENO, TCSADRAIN, &raw));
  }
}

stream::Terminal LocalTerminal::description() const {
  return {size(), modes_ ? std::string(reinterpret_cast<const char*>(&*modes_), sizeof(termios)) : ""};
}

stream::WindowSize LocalTerminal::size() {
  winsize window{};
  const bool is_known =
      ioctl(STDIN_FILENO, TIOCGWINSZ, &window) == 0 || ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0;
  return is_known ? stream::WindowSize{window.ws_row, window.ws_col} : stream::WindowSize{24, 80};
}

bool LocalTerminal::completes_escape(std::string_view keys) {
  constexpr std::string_view kEscape = "\r~.";
  const std::string recent = last_keys_.append(keys);
  last_keys_.erase(0, last_keys_.size() - std::min(last_keys_.size(), kEscape.size() - 1));
  return modes_ && recent.find(kEscape) != std::string::npos;
}

}  // namespace bridle::cli
