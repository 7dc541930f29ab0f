#pragma once

#include <vector>

#include "agent/guards/login_guard.h"

namespace bridle::agent {

class Guards {
 public:
  explicit Guards(Lifecycle& lifecycle)
      : login(lifecycle.accounting),
        cpu_(make_cpu_guard(lifecycle)),
        pressure_(make_pressure_guard(lifecycle)),
        idle_(make_idle_guard(lifecycle)),
        owner_(make_owner_guard(lifecycle)) {}

  [[nodiscard]] std::vector<Guard*> all() {
    return {cpu_.get(), pressure_.get(), idle_.get(), owner_.get(), &login};
  }

  LoginGuard login;

 private:
  std::unique_ptr<Guard> cpu_;
  std::unique_ptr<Guard> pressure_;
  std::unique_ptr<Guard> idle_;
  std::unique_ptr<Guard> owner_;
};

}  // namespace bridle::agent
