// Figures for Prometheus, in a file that node_exporter's textfile collector reads.
#pragma once

#include <prometheus/metric_family.h>

#include <functional>
#include <span>

#include "common/runtime/event_loop.h"
#include "common/runtime/log.h"
#include "common/runtime/workers.h"

namespace bridle {

class Metrics {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  // A name that ends in _total is a counter.
  void add(const std::string& name, const char* help, Labels labels, double value);
  void add(const std::string& name, const char* help, Labels labels, std::integral auto value) {
    add(name, help, std::move(labels), static_cast<double>(value));
  }
  // An unknown value is left out.
  template <typename Quantity>
  void add(const std::string& name, const char* help, Labels labels, const std::optional<Quantity>& value) {
    if (value) {
      add(name, help, std::move(labels), as_real(*value));
    }
  }
  // `counts` has those within each bound but above the one before, and then those above all.
  void add_histogram(const std::string& name, const char* help, std::span<const Duration> bounds,
                     std::span<const int64_t> counts, Duration sum);
  [[nodiscard]] std::string text() const;

 private:
  prometheus::MetricFamily& family(const std::string& name, const char* help, prometheus::MetricType type);

  std::vector<prometheus::MetricFamily> families_;
};

// Keeps a file up to date, and removes it at the end, or else its last figures would be reported for ever.
class MetricsFile {
 public:
  // It is called on the loop, and sooner or later passes on the figures.
  using Collect = std::function<void(const std::function<void(Metrics)>&)>;

  MetricsFile(EventLoop& loop, Workers& workers, const Log& log, Collect collect)
      : loop_(loop), workers_(workers), log_(log), collect_(std::move(collect)) {}
  MetricsFile(const MetricsFile&) = delete;
  MetricsFile& operator=(const MetricsFile&) = delete;
  ~MetricsFile() { remove(); }

  // Does nothing unless these have changed. Without a path it stops.
  void configure(const std::optional<std::string>& path, Duration interval);
  void remove();

 private:
  void write();

  EventLoop& loop_;
  Workers& workers_;
  const Log& log_;
  Collect collect_;
  std::optional<std::string> path_;
  Duration interval_{};
  std::optional<std::string> written_;
  bool is_writing_ = false;
  bool has_failed_ = false;
  Watch timer_;
};

}  // namespace bridle
