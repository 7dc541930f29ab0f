#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "common/runtime/event_loop.h"

namespace bridle {

// Threads for calls that can stall. They are started as needed and leave when idle. `work` must touch nothing
// that the loop may change; `done` gets its result on the loop, which is also where both are destroyed.
class Workers {
 public:
  Workers(EventLoop& loop, int most_threads);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  template <typename Work, typename Done>
  void run(Work work, Done done) {
    struct Call : Task {
      Call(Work&& to_do, Done&& then) : work(std::move(to_do)), done(std::move(then)) {}
      void perform() override { result.emplace(work()); }
      void complete() override { done(std::move(*result)); }

      Work work;
      Done done;
      std::optional<std::invoke_result_t<Work>> result;
    };
    submit(std::make_unique<Call>(std::move(work), std::move(done)));
  }

  // For work whose end no one waits for.
  void run(std::function<void()> work) {
    run([work = std::move(work)] { return work(), true; }, [](bool /*done*/) {});
  }

  [[nodiscard]] bool busy() const { return outstanding_ > 0; }

 private:
  struct Task {
    virtual ~Task() = default;
    virtual void perform() = 0;
    virtual void complete() = 0;
  };
  struct Shared;

  void submit(std::unique_ptr<Task> task);
  void complete_finished();

  std::shared_ptr<Shared> shared_;
  Watch finished_watch_;
  int most_threads_;
  size_t outstanding_ = 0;
};

}  // namespace bridle
