#include <gmock/gmock.h>

#include "common/text/file_patterns.h"
#include "common/text/node_ranges.h"
#include "tools/compat/dialects/slurm.h"

namespace bridle::compat {
namespace {

using namespace std::chrono_literals;
using Names = std::vector<std::string>;

TEST(NodeRanges, GoBothWaysAndKeepTheirOrder) {
  for (const auto& [text, names] :
       std::vector<std::pair<std::string, Names>>{{"n[8-10,3]", {"n8", "n9", "n10", "n3"}},
                                                  {"a[09-10],login,b7", {"a09", "a10", "login", "b7"}},
                                                  {"r1n[1-2],r2n1", {"r1n1", "r1n2", "r2n1"}},
                                                  {"n[9,010]", {"n9", "n010"}}}) {
    EXPECT_EQ(format_node_ranges(names), text);
    EXPECT_EQ(parse_node_ranges(text).value_or(Names()), names);
  }
  for (const char* text : {"n[1-", "n[]", "n[3-1]", "n[x]", "n[1-999999999]", "a[1-999]b[1-999]"}) {
    EXPECT_FALSE(parse_node_ranges(text)) << text;
  }
}

TEST(Serials, NameEachTaskByDigitsAlone) {
  for (const char* id : {"c12", "c12_0", "c12_9999999"}) {
    EXPECT_EQ(parse_job_id(serial_of({id})).value_or(JobId()).text, id);
  }
  for (const auto& [text, id] : {std::pair("12.server", "c12"),
                                 {"12[]", "c12"},
                                 {"12[3].server", "c12_3"},
                                 {"12_[4-9%2]", "c12_4-9"}}) {
    EXPECT_EQ(parse_job_id(text).value_or(JobId()).text, id);
  }
  for (const char* text : {"", "0", "x", "12_", "12_x", "-1"}) {
    EXPECT_FALSE(parse_job_id(text)) << text;
  }
}

TEST(VariablePatterns, LeaveOutWhatHasNoValueAndStayBounded) {
  const VariableValues values{{"word", "hi"}, {"big", std::string(100'000, 'x')}};
  EXPECT_THAT(expand_variables(Names{"A=%{word} 5%%", "B=usual", "B=%{none}", "C=%{big}%{big}"}, values),
              testing::ElementsAre("A=hi 5%", "B=usual"));
}

TEST(SlurmValues, RefuseWhatIsNoTimeOrSize) {
  for (const char* text :
       {"", "1:", ":1", "1::2", "1:2:3:4", "1-", "-5", "1h", "1.5", "99999999999", "70000-0"}) {
    EXPECT_FALSE(slurm::parse_time_limit(text)) << text;
  }
  for (const char* text : {"", "G", "-1", "1X", "1GiBs", "99999999999T"}) {
    EXPECT_FALSE(slurm::parse_size(text)) << text;
  }
}

TEST(SlurmValues, ReadDatesInTheirForms) {
  const auto ahead = [](const char* text) {
    return slurm::parse_date(text, Tense::kFuture).value_or(Time()) - time_now();
  };
  EXPECT_EQ(std::chrono::round<std::chrono::hours>(ahead("now+2days")), 48h);
  EXPECT_EQ(std::chrono::round<std::chrono::hours>(ahead("now+3600")), 1h);
  EXPECT_THAT(ahead("teatime"), testing::AllOf(testing::Gt(-1min), testing::Le(25h)));
  EXPECT_EQ(format_moment(slurm::parse_date("05/04/31-16:30", Tense::kFuture).value_or(Time()), "%FT%R"),
            "2031-05-04T16:30");
  EXPECT_FALSE(slurm::parse_date("now+1fortnight", Tense::kFuture));
}

}  // namespace
}  // namespace bridle::compat
