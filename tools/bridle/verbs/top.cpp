#define NCURSES_NOMACROS
#include <curses.h>

#include <clocale>
#include <thread>

#include "common/text/unit_text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/listing.h"
#include "tools/bridle/views/top_view.h"
#include "tools/bridle/views/views.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

// Rates need two readings, and nobody wants to wait long for the first picture.
constexpr Duration kFirstWait = std::chrono::milliseconds(250);

Result<Snapshot> take_snapshot(Client& client) {
  Snapshot snapshot;
  snapshot.host = TRY(query<Overview>(client, OverviewRequest{}));
  TRY(visit_jobs({}, [&](JobRecord&& record) {
    snapshot.jobs.push_back(std::move(record));
    return Status();
  }));
  snapshot.at = instant_now();
  return snapshot;
}

void end_screen(SCREEN* screen) {
  endwin();
  delscreen(screen);
}

void paint(const Snapshot& before, const Snapshot& now) {
  werase(stdscr);
  int row = 0;
  for (const std::string& line :
       top_lines(before, now, ScreenSize{static_cast<size_t>(COLS), static_cast<size_t>(LINES)})) {
    // A line that was too long has run over into this one.
    wmove(stdscr, row++, 0);
    wclrtobot(stdscr);
    wattrset(stdscr, is_heading(line) ? A_REVERSE : A_NORMAL);
    waddstr(stdscr, line.c_str());
  }
  wrefresh(stdscr);
}

Result<int> watch_host(Client& client, Snapshot before, Snapshot now, Duration interval) {
  std::ignore = std::setlocale(LC_CTYPE, "");
  const Handle<SCREEN, end_screen> screen(newterm(nullptr, stdout, stdin));
  if (!screen) {
    return fail("this terminal's type is not known; set TERM, or use --once");
  }
  cbreak();
  noecho();
  curs_set(0);
  wtimeout(stdscr, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(interval).count()));
  while (true) {
    paint(before, now);
    const int key = wgetch(stdscr);
    if (key == 'q' || key == 'Q' || isatty(STDIN_FILENO) == 0) {
      return 0;
    }
    if (instant_now() - now.at >= std::min(interval, kFirstWait)) {
      before = std::exchange(now, TRY(take_snapshot(client)));
    }
  }
}

Result<int> top(const Invocation& invocation) {
  const auto interval = parse_duration(invocation.value("interval").value_or("2s"));
  if (!interval || *interval < std::chrono::milliseconds(100) || *interval > std::chrono::hours(1)) {
    return misuse("--interval: " + (interval ? "it must be from 100ms to 1h" : interval.error().message));
  }
  Client client;
  const Snapshot before = TRY(take_snapshot(client));
  std::this_thread::sleep_for(kFirstWait);
  const Snapshot now = TRY(take_snapshot(client));
  if (invocation.has("json")) {
    return print(overview_json(now.host, utilization_between(before, now), now.jobs));
  }
  if (invocation.has("once") || isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) {
    return print(fmt::format("{}\n", fmt::join(top_lines(before, now, std::nullopt), "\n")));
  }
  return watch_host(client, before, now, *interval);
}

}  // namespace

Command top_command() {
  return {.name = "top",
          .summary = "Watch the host, its jobs and its users against their limits",
          .details = "q leaves. Where there is no terminal, it prints one picture.",
          .options = {{"interval", "DUR", "The time between pictures (default: 2s)"},
                      {"once", "", "Print one picture, with every job, and exit"},
                      kJsonOption},
          .action = top};
}

}  // namespace bridle::cli
