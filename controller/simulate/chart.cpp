// The summary as an SVG. Its only names are those of banks, which are numbers, so nothing needs escaping.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/text/unit_text.h"
#include "controller/simulate/summary.h"

namespace bridle::simulator {
namespace {

constexpr double kLeft = 70;
constexpr double kWidth = 720;
constexpr double kPanelHeight = 140;
constexpr double kRowHeight = 26;
// Told apart with any kind of colour vision. The last is for all further banks.
constexpr auto kColours =
    std::to_array({"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999"});

const char* colour_of(size_t bank) { return kColours.at(std::min(bank, kColours.size() - 1)); }

std::string label(double x, double y, std::string_view text, std::string_view anchor = "start",
                  bool bold = false) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'{}>{}</text>\n", x, y, anchor,
                     bold ? " font-weight='bold'" : "", text);
}

std::string area(double top, const std::vector<double>& values, double most, const char* colour) {
  const double step = kWidth / static_cast<double>(values.size());
  std::string path;
  for (const double value : values) {
    path += fmt::format("V{:.1f}h{:.1f}", top + kPanelHeight * (1 - value / most), step);
  }
  return fmt::format("<path fill='{0}' d='M{1} {2}{3}V{2}z'/>\n", colour, kLeft, top + kPanelHeight, path);
}

std::string axes(double top, std::string_view title, double most, Duration span) {
  constexpr int kTicks = 4;
  std::string svg = label(kLeft, top - 10, title, "start", true) +
                    fmt::format("<rect x='{}' y='{}' width='{}' height='{}' fill='none' stroke='#bbb'/>\n",
                                kLeft, top, kWidth, kPanelHeight) +
                    label(kLeft - 8, top + 5, fmt::format("{:.0f}", most), "end") +
                    label(kLeft - 8, top + kPanelHeight + 4, "0", "end");
  for (int tick = 1; tick <= kTicks; ++tick) {
    svg += label(kLeft + kWidth * tick / kTicks, top + kPanelHeight + 16,
                 format_duration(span / kTicks * tick), "middle");
  }
  return svg;
}

std::string use_panel(const Summary& summary, double top) {
  const auto cpus = static_cast<double>(summary.cpus);
  std::vector<double> stack(summary.waiting_over_time.size());
  std::string svg;
  for (size_t bank = 0; bank < summary.banks.size(); ++bank) {
    std::ranges::transform(stack, summary.banks[bank].cpus_over_time, stack.begin(), std::plus());
    if (bank + 1 < kColours.size() || bank + 1 == summary.banks.size()) {
      svg.insert(0, area(top, stack, cpus, colour_of(bank)));
    }
  }
  return svg + axes(top, fmt::format("CPUs in use, by bank: {:.1f}% in all", 100 * summary.utilisation), cpus,
                    summary.span);
}

std::string bank_row(const BankOutcome& bank, size_t index, double y) {
  constexpr double kBarWidth = 400;
  return label(kLeft - 8, y + 13, bank.name, "end") +
         fmt::format("<rect x='{}' y='{}' width='{:.1f}' height='17' fill='{}'/>\n", kLeft, y,
                     kBarWidth * bank.used, colour_of(index)) +
         fmt::format("<path stroke='#000' stroke-width='2' d='M{:.1f} {}v23'/>\n",
                     kLeft + kBarWidth * bank.entitled, y - 3) +
         label(kLeft + kBarWidth + 12, y + 13,
               fmt::format("{:.1f}% used, mean wait {}, slowdown {:.1f}", 100 * bank.used,
                           format_duration(std::chrono::seconds(static_cast<int64_t>(bank.waits.mean))),
                           bank.waits.slowdown));
}

}  // namespace

std::string summary_chart(const Summary& summary) {
  constexpr double kUseTop = 36;
  constexpr double kQueueTop = 236;
  constexpr double kBanksTop = 436;
  constexpr size_t kMostBanks = 20;
  const double longest_queue = std::max(std::ceil(std::ranges::max(summary.waiting_over_time)), 1.0);
  std::string svg =
      use_panel(summary, kUseTop) + area(kQueueTop, summary.waiting_over_time, longest_queue, "#555555") +
      axes(kQueueTop,
           fmt::format("Jobs waiting: mean wait {}, mean slowdown {:.2f}",
                       format_duration(std::chrono::seconds(static_cast<int64_t>(summary.waits.mean))),
                       summary.waits.slowdown),
           longest_queue, summary.span) +
      label(kLeft, kBanksTop - 10,
            "The busiest banks' shares of the CPU time; a line marks what each is entitled to", "start",
            true);
  double y = kBanksTop;
  for (size_t index = 0; index < std::min(summary.banks.size(), kMostBanks); ++index) {
    svg += bank_row(summary.banks[index], index, y);
    y += kRowHeight;
  }
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='840' height='{0}' viewBox='0 0 840 {0}' "
      "font-family='sans-serif' font-size='12'>\n"
      "<rect width='100%' height='100%' fill='#fff'/>\n{1}</svg>\n",
      y + 10, svg);
}

}  // namespace bridle::simulator
