#include "common/text/unit_text.h"

#include <csignal>

#include "common/util/text.h"
#include "tests/unit/refusals.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

template <typename T>
void expect_values(Result<T> (*parse)(std::string_view),
                   const std::vector<std::pair<std::string_view, T>>& rows) {
  for (const auto& row : rows) {
    EXPECT_TRUE(parse(row.first) == row.second) << row.first << ": " << refusal(parse(row.first));
  }
}

TEST(Sizes, AreBinaryInEverySpelling) {
  expect_values(parse_size, {{"512M", mebibytes(512)},
                             {"1.5g", mebibytes(1536)},
                             {"2GB", mebibytes(2048)},
                             {"2GiB", mebibytes(2048)},
                             {"2Gi", mebibytes(2048)},
                             {"2 G", mebibytes(2048)},
                             {"2\u00a0G", mebibytes(2048)},
                             {" 2gb\r\n", mebibytes(2048)},
                             {".5M", {524288}},
                             {"4096", {4096}},
                             {"10 bytes", {10}},
                             {"0", {0}},
                             {"1T", mebibytes(1 << 20)},
                             {"Unlimited", Bytes::max()}});
}

TEST(Sizes, AreRefusedByCause) {
  expect_refusals(parse_size, {{"1,5G", "comma"},
                               {"-1G", "negative"},
                               {"NaN", "begin with a number"},
                               {"", "empty"},
                               {"200MM", "'MM' is not one of the units"},
                               {"1e9", "units"},
                               {"1.2.3G", "decimal point"},
                               {"1.5", "no unit"},
                               {"0.0001K", "less than a byte"},
                               {"99999999999999999999999G", "too large"},
                               {"9223372036854775807", "too large"},
                               {"\x1b[2J", "'\\x1b[2J'"}});
}

TEST(Sizes, AreShownShortOrExact) {
  EXPECT_EQ(format_size(mebibytes(200)), "200M");
  EXPECT_EQ(format_size(mebibytes(1536)), "1.5G");
  EXPECT_EQ(format_size(mebibytes(1000)), "1000M");
  EXPECT_EQ(format_size(mebibytes(1024) - Bytes{1}), "1G");
  EXPECT_EQ(format_size(Bytes{12}), "12B");
  EXPECT_EQ(format_size(mebibytes(1025)), "1G");
  EXPECT_EQ(format_exactly(mebibytes(1025)), "1025M");
}

TEST(Durations, AreReadInEverySpelling) {
  expect_values(parse_duration, {{"90s", 90s},
                                 {"250ms", 250ms},
                                 {"1.5h", 90min},
                                 {"1h30m", 90min},
                                 {"1H30M", 90min},
                                 {"1d 2h", 26h},
                                 {"01:30:00", 90min},
                                 {"48:00:00", 48h},
                                 {"2-12:00:00", 60h},
                                 {"2-12:30", 60h + 30min},
                                 {"0:00:01.5", 1500ms},
                                 {" 5 minutes ", 5min},
                                 {"2w", 336h},
                                 {"0", 0s},
                                 {"100y", kLongestDuration},
                                 {"unlimited", Duration::max()}});
}

TEST(Durations, AreRefusedByCause) {
  expect_refusals(parse_duration, {{"90", "90s or 90m"},
                                   {"10:00", "10m or 10h"},
                                   {"1:30", "1m30s or 1h30m"},
                                   {"6M", "months"},
                                   {"1h30", "no unit"},
                                   {"30m1h", "larger to smaller"},
                                   {"1,5h", "comma"},
                                   {"-5s", "negative"},
                                   {"-1:00:00", "negative"},
                                   {"nan", "number"},
                                   {" ", "empty"},
                                   {"5x", "'x' is not one of the units"},
                                   {"1:60:00", "under 60"},
                                   {"1-24:00:00", "under 24"},
                                   {"1:2:3:4", "HOURS:MINUTES:SECONDS"},
                                   {"101y", "too long"},
                                   {"99999999999999999999999d", "too long"},
                                   {"0.0000001s", "microsecond"}});
}

TEST(Durations, AreShownShortOrExact) {
  EXPECT_EQ(format_duration(0s), "0s");
  EXPECT_EQ(format_duration(250ms), "250ms");
  EXPECT_EQ(format_duration(5012ms), "5.01s");
  EXPECT_EQ(format_duration(59990ms), "1m");
  EXPECT_EQ(format_duration(90min), "1h30m");
  EXPECT_EQ(format_duration(-90s), "-1m30s");
  EXPECT_EQ(format_duration(26h + 10s), "1d2h");
  EXPECT_EQ(format_exactly(26h + 10s + 1us), "1d2h10.000001s");
  EXPECT_EQ(format_exactly(1h + 5us), "1h0.000005s");
}

TEST(CpusCoresAndSignals, AreReadAndShown) {
  expect_values(parse_cpus, {{"2", {2000}}, {"0.5", {500}}, {" .25 ", {250}}, {"unlimited", Cpus::max()}});
  expect_refusals(parse_cpus,
                  {{"0,5", "comma"}, {"50%", "'%' follows"}, {"inf", "number"}, {"9000", "too large"}});
  EXPECT_EQ(format_cpus({1250}), "1.25");
  EXPECT_EQ(format_cpus(Cpus::whole(2)), "2");

  expect_values(parse_cores, {{"0-3,8", {0, 1, 2, 3, 8}}, {"8, 1-2, 2\n", {1, 2, 8}}, {"8191", {8191}}});
  expect_refusals(
      parse_cores,
      {{"3-1", "backwards"}, {"8192", "0 to 8191"}, {"-1", "'-1'"}, {"1-", "core"}, {"", "empty"}});
  EXPECT_EQ(format_cores({0, 1, 2, 3, 8}), "0-3,8");

  expect_values(parse_signal, {{"TERM", SIGTERM},
                               {"sigterm", SIGTERM},
                               {"15", SIGTERM},
                               {"RTMIN+1", SIGRTMIN + 1},
                               {"SIGRTMAX-1", SIGRTMAX - 1},
                               {"io", SIGIO}});
  expect_refusals(
      parse_signal,
      {{"0", "not a signal"}, {"65", "not a signal"}, {"RTMIN+99", "not a signal"}, {"", "not a signal"}});
  EXPECT_EQ(format_signal(SIGKILL), "SIGKILL");
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    EXPECT_EQ(parse_signal(format_signal(signal)).value_or(0), signal);
  }
}

// In 2031 this zone's clocks skip 02:00 to 03:00 on 30 March, and show that hour twice on 26 October.
class Times : public testing::Test {
 protected:
  void SetUp() override {
    if (const char* zone = getenv("TZ")) {
      previous_zone_ = zone;
    }
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
  }
  void TearDown() override {
    previous_zone_ ? setenv("TZ", previous_zone_->c_str(), 1) : unsetenv("TZ");
    tzset();
  }

  // The time in UTC, or the refusal.
  static std::string read(std::string_view text, Tense tense = Tense::kFuture, Time now = kNoon) {
    const auto time = parse_time(text, now, tense);
    return time ? format_exactly(*time) : time.error().message;
  }

  static constexpr Time kNoon = std::chrono::sys_days(2031y / 5 / 4) + 10h;

 private:
  std::optional<std::string> previous_zone_;
};

TEST_F(Times, AreLocalUnlessTheyNameAZone) {
  for (const char* text : {"2031-05-04T17:00", "2031-05-04 17:00:00", "2031-05-04t15:00:00z",
                           "20310504T150000Z", "2031-05-04T10:00-05:00", "2031-05-04 20:30 +0530",
                           "2031-05-04 15:00 UTC", "2031-05-04 17:00:00 CEST",
                           "2031-05-04T17:00:00,000000000+02:00", " 17:00 ", "15:00Z", "+5h", "+05:00:00"}) {
    EXPECT_EQ(read(text), "2031-05-04T15:00:00Z") << text;
  }
  EXPECT_EQ(read("2031-01-04"), "2031-01-03T23:00:00Z");
  EXPECT_EQ(read("-1d"), "2031-05-03T10:00:00Z");
  EXPECT_EQ(format_rfc3339(kNoon + 1500us), "2031-05-04T10:00:00.001500Z");
  EXPECT_EQ(format_local_time(kNoon), "2031-05-04 12:00:00 CEST");
}

TEST_F(Times, ATimeOfDayIsTheNextOrTheLast) {
  EXPECT_EQ(read("9:00"), "2031-05-05T07:00:00Z");
  EXPECT_EQ(read("24:00"), "2031-05-04T22:00:00Z");
  EXPECT_EQ(read("9:00", Tense::kPast), "2031-05-04T07:00:00Z");
  EXPECT_EQ(read("17:00", Tense::kPast), "2031-05-03T15:00:00Z");
}

TEST_F(Times, DaylightSavingIsNeverGuessedAt) {
  const Time spring_eve = std::chrono::sys_days(2031y / 3 / 29) + 20h;
  EXPECT_THAT(read("2031-03-30T02:30"), HasSubstr("clocks skip it"));
  EXPECT_THAT(read("02:30", Tense::kFuture, spring_eve), HasSubstr("clocks skip it"));
  EXPECT_EQ(read("02:30", Tense::kFuture, spring_eve + 12h), "2031-03-31T00:30:00Z");
  EXPECT_EQ(read("17:00", Tense::kFuture, spring_eve), "2031-03-30T15:00:00Z");
  EXPECT_THAT(read("2031-10-26T02:30"), HasSubstr("+02:00 for the first or +01:00 for the second"));
  EXPECT_EQ(read("2031-10-26 02:30 CET"), "2031-10-26T01:30:00Z");
}

TEST_F(Times, AreRefusedByCause) {
  expect_refusals([](std::string_view text) { return parse_time(text, kNoon, Tense::kFuture); },
                  {{"2031-02-29", "date does not exist"},
                   {"2031-13-01T10:00", "date does not exist"},
                   {"25:00", "does not exist"},
                   {"17:60", "does not exist"},
                   {"04/05/2031", "YEAR-MONTH-DAY"},
                   {"1900000000", "YEAR-MONTH-DAY"},
                   {"9999-01-01", "1970 to 2199"},
                   {"5:00 pm", "24-hour"},
                   {"2031-05-04T17:00 PST", "'PST'"},
                   {"2h", "needs +"},
                   {"+90", "90s or 90m"},
                   {"+unlimited", "not a time"},
                   {"", "empty"}});
}

TEST(Text, PrintableEscapesOnlyWhatATerminalWouldActOn) {
  EXPECT_EQ(printable("caf\u00e9 \u65e5\u672c \U0001f40e a\\b"), "caf\u00e9 \u65e5\u672c \U0001f40e a\\b");
  EXPECT_EQ(printable("a\n\t\x1b[31m\x7f"), "a\\n\\t\\x1b[31m\\x7f");
  EXPECT_EQ(printable(std::string_view("\0", 1)), "\\x00");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
  EXPECT_EQ(printable("\xe2\x80\xae-\xe2\x80\xac"), "\\xe2\\x80\\xae-\\xe2\\x80\\xac");
  // Overlong, a surrogate, past Unicode's end, and cut short.
  EXPECT_EQ(printable("\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82"),
            "\\xc0\\xaf \\xed\\xa0\\x80 \\xf4\\x90\\x80\\x80 \\xe2\\x82");
  EXPECT_EQ(quote(std::string(79, 'a') + "\u00e9z"), "'" + std::string(79, 'a') + "\u00e9...'");
}

TEST(Text, CommandsAndFieldsStayText) {
  const std::vector<std::string> words{"sh", "-c", "echo $HOME", "", "it's", "a\n'b\\"};
  EXPECT_EQ(shell_words(words), R"(sh -c 'echo $HOME' '' 'it'\''s' $'a\n\'b\\')");
  EXPECT_EQ(csv_field("make"), "make");
  EXPECT_EQ(csv_field("a,\"b\"\nc\x1b"), "\"a,\"\"b\"\"\nc\\x1b\"");
  EXPECT_EQ(csv_field("=1+1"), "'=1+1");
  EXPECT_EQ(csv_field(" @SUM(A1)"), "' @SUM(A1)");
  const std::vector<std::string_view> keys{"mem", "cpu_time", "wall_time"};
  EXPECT_EQ(nearest_word("WallTime", keys), "wall_time");
  EXPECT_EQ(nearest_word("memory", keys), "mem");
}

}  // namespace
}  // namespace bridle
