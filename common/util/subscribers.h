#pragma once

#include <functional>
#include <vector>

namespace bridle {

// Tells the layers above of a change, without knowing them. They are called at once, in order, and must
// outlive the last `notify`.
template <typename... Args>
class Subscribers {
 public:
  void subscribe(std::function<void(Args...)> subscriber) { subscribers_.push_back(std::move(subscriber)); }

  void notify(Args... args) const {
    for (const auto& subscriber : subscribers_) {
      subscriber(args...);
    }
  }

 private:
  std::vector<std::function<void(Args...)>> subscribers_;
};

}  // namespace bridle
