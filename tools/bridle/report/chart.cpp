#include "tools/bridle/report/chart.h"

#include <algorithm>
#include <cmath>

#include "common/text/unit_text.h"

namespace bridle::cli {
namespace {

// Both are percentages of the plot, from its left and from its top.
struct Scale {
  Interval period;
  double top = 1;

  [[nodiscard]] double x(Time time) const {
    return std::clamp(100 * as_real(time - period.start) / std::max(as_real(period.length()), 1e-6), 0.0,
                      100.0);
  }
  [[nodiscard]] double y(double value) const { return 100 - 100 * std::min(value / top, 1.0); }
};

// A round number, of which half is one too.
double axis_top(double highest, bool is_in_bytes) {
  const double base = is_in_bytes ? 2 : 10;
  const double unit = std::pow(base, std::floor(std::log(std::max(highest, 0.01)) / std::log(base) + 1e-9));
  for (const double step : {1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0}) {
    if (highest <= step * unit * 1.02) {
      return step * unit;
    }
  }
  return 10 * unit;
}

Html area(const Series& series, const Scale& scale) {
  std::string path = "M0 100";
  for (const auto& [end, value] : series.stretches) {
    path += fmt::format("V{:.1f}H{:.2f}", scale.y(value), scale.x(end));
  }
  return Html::format(R"(<path class={} d="{}V100Z"/>)", series.style, path);
}

Html key(std::string_view style, const std::string& label) {
  return Html::format(R"(<span class="key {}">{}</span>)", style, label);
}

Html axis_label(const Chart& chart, const Scale& scale, double value) {
  return Html::format(R"(<span class=axis style="bottom:{:.0f}%">{}</span>)", 100 - scale.y(value),
                      value == 0          ? "0"
                      : chart.is_in_bytes ? format_size({std::llround(value)})
                                          : fmt::format("{:g}", value));
}

}  // namespace

Html badge(const Mark& mark) {
  return Html::format(R"(<span class="badge{}">{}</span>)", mark.is_save ? " save" : "", mark.number);
}

Html draw(const Chart& chart) {
  double highest = 0;
  for (const Series& series : chart.series) {
    for (const Stretch& stretch : series.stretches) {
      highest = std::max(highest, stretch.value);
    }
  }
  const Scale scale{chart.period, axis_top(std::max(highest, chart.limit.value_or(0)), chart.is_in_bytes)};
  Html keys;
  Html shapes = Html::literal(R"(<path class=grid d="M0 0H100M0 50H100"/>)");
  for (const Series& series : chart.series) {
    keys += key(series.style, series.label);
    shapes += area(series, scale);
  }
  if (chart.limit) {
    keys += key("limit", chart.limit_label);
    shapes += Html::format(R"(<path class=limit d="M0 {:.1f}H100"/>)", scale.y(*chart.limit));
  }
  keys += chart.pauses.empty() ? Html() : key("pause", "not running");
  for (const Interval& pause : chart.pauses) {
    shapes += Html::format(R"(<path class=pause d="M{:.2f} 0V100H{:.2f}V0Z"/>)", scale.x(pause.start),
                           scale.x(pause.end));
  }
  Html labels = axis_label(chart, scale, 0) + axis_label(chart, scale, scale.top / 2) +
                axis_label(chart, scale, scale.top);
  // A number that would cover the one before it is left out.
  constexpr double kBadgeWidth = 3;
  double taken = -kBadgeWidth;
  for (const Mark& mark : chart.marks) {
    const double left = scale.x(mark.time);
    const bool has_room = left - taken >= kBadgeWidth;
    taken = has_room ? left : taken;
    labels += Html::format(R"(<span class="mark{}" style="left:{:.2f}%">{}</span>)",
                           mark.is_save ? " save" : "", left, has_room ? badge(mark) : Html());
  }
  return Html::format(
      R"(<figure><figcaption><b>{0}</b>{1}</figcaption><div class=plot>
<svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="{0} over time">{2}</svg>{3}</div>
<div class="axis x"><span>{4}</span><span class=r>{5} later</span></div></figure>
)",
      chart.title, keys, shapes, labels, format_local_time(chart.period.start),
      format_duration(chart.period.length()));
}

}  // namespace bridle::cli
