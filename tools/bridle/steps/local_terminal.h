// Lends this command's terminal to a step, as ssh does.
#pragma once

#include <termios.h>

#include "tools/stream/messages.h"

namespace bridle::cli {

class LocalTerminal {
 public:
  // Standard input need not be a terminal. If it is, it is raw for as long as this lives.
  LocalTerminal();
  LocalTerminal(const LocalTerminal&) = delete;
  LocalTerminal& operator=(const LocalTerminal&) = delete;
  ~LocalTerminal();

  [[nodiscard]] stream::Terminal description() const;
  [[nodiscard]] static stream::WindowSize size();
  // Again, after this process has been stopped.
  void make_raw() const;
  // Whether these keys complete Enter ~ . , by which a person gives up on a step that does not answer.
  bool completes_escape(std::string_view keys);

 private:
  std::optional<termios> modes_;
  std::string last_keys_ = "\r";
};

}  // namespace bridle::cli
