#include "common/metrics/metrics.h"

#include <prometheus/text_serializer.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "common/util/files.h"

namespace bridle {
namespace {

// By rename, so that a reader never sees half of it.
Status publish(const std::string& path, const std::string& text) {
  std::string scratch = path + ".XXXXXX";
  const Fd file(mkostemp(scratch.data(), O_CLOEXEC));
  if (file && fchmod(file.get(), 0644) == 0 && write_all(file.get(), text) &&
      rename(scratch.c_str(), path.c_str()) == 0) {
    return {};
  }
  const Failure failure = fail_errno("cannot write the metrics file {}", path);
  if (file) {
    unlink(scratch.c_str());
  }
  return failure;
}

}  // namespace

prometheus::MetricFamily& Metrics::family(const std::string& name, const char* help,
                                          prometheus::MetricType type) {
  const auto known = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
  return known != families_.end() ? *known
                                  : families_.emplace_back(prometheus::MetricFamily{name, help, type});
}

void Metrics::add(const std::string& name, const char* help, Labels labels, double value) {
  family(name, help,
         name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge)
      .metric.push_back({.label = std::move(labels), .counter = {value}, .gauge = {value}});
}

void Metrics::add_histogram(const std::string& name, const char* help, std::span<const Duration> bounds,
                            std::span<const int64_t> counts, Duration sum) {
  auto& histogram = family(name, help, prometheus::MetricType::Histogram).metric.emplace_back().histogram;
  histogram.sample_sum = to_seconds(sum);
  for (size_t index = 0; index < counts.size(); ++index) {
    histogram.sample_count += counts[index];
    histogram.bucket.push_back(
        {histogram.sample_count, index < bounds.size() ? to_seconds(bounds[index]) : HUGE_VAL});
  }
}

std::string Metrics::text() const { return prometheus::TextSerializer().Serialize(families_); }

void MetricsFile::remove() {
  if (const auto path = std::exchange(written_, std::nullopt)) {
    unlink(path->c_str());
  }
}

void MetricsFile::configure(const std::optional<std::string>& path, Duration interval) {
  if (path != path_ || interval != interval_) {
    std::tie(path_, interval_) = std::tie(path, interval);
    write();
  }
}

void MetricsFile::write() {
  timer_ = {};
  if (is_writing_) {
    return;
  }
  if (written_ != path_) {
    remove();
  }
  if (!path_) {
    return;
  }
  written_ = path_;
  is_writing_ = true;
  collect_([this, path = *path_](Metrics metrics) {
    workers_.run([path, metrics = std::move(metrics)] { return publish(path, metrics.text()); },
                 [this](const Status& status) {
                   is_writing_ = false;
                   if (!std::exchange(has_failed_, !status)) {
                     log_.warn_if(status);
                   }
                   timer_ = loop_.after(written_ == path_ ? interval_ : Duration(0), [this] { write(); });
                 });
  });
}

}  // namespace bridle
