#pragma once

#include "common/config/references.h"
#include "common/config/settings_files.h"

namespace bridle {

// What came of reading a daemon's settings files.
template <typename Target>
struct Loaded {
  Target settings;  // after a mistake, only the values that could be read
  Status status;    // a line for each mistake: "FILE:LINE: what is wrong; what would be right"
  std::vector<Reference> references;
  SettingsTexts files;

  [[nodiscard]] Result<Target> result() const {
    return status.map([this] { return settings; });
  }
  // The mistakes, or else whatever the settings name that this host lacks. It can stall.
  [[nodiscard]] Status check() const {
    return status.and_then([this] { return check_references(references); });
  }
};

}  // namespace bridle
