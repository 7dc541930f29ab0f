// Saves that copy memory while the job runs, and that leave out what the last image has.
#include "tests/host/checkpoint_fixture.h"

namespace bridle::test {
namespace {

// Whether the images are in a shared directory.
class Precopy : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    std::filesystem::create_directory(agent_.path("images"));
    std::filesystem::permissions(agent_.path("images"), std::filesystem::perms::all);
    // The sleep would be cut short by a careless round.
    id_ = agent_.detach(join(GetParam() ? Args{"--checkpoint-dir", agent_.path("images")} : Args(),
                             {"--checkpoint", "criu", "-o", "out", "--", "sh", "-c",
                              "payload sleep 500 say woke & payload touch 128 mark ready scribble 0.2 go"}),
                        saver());
    agent_.await_pid("ready");
    first_ = save();
    if (first_["pre_dumps"] == 0) {
      GTEST_SKIP() << "the kernel does not track the pages that change";
    }
  }

  [[nodiscard]] Json save() const {
    must_do(agent_, {"checkpoint", id_}, saver());
    return events_with_action(agent_.record(id_), "checkpoint").back()["evidence"];
  }

  void expect_whole_memory() const {
    restore(agent_, id_);
    agent_.write("go", "");
    EXPECT_EQ(agent_.await_end(id_)["exit_code"], 0);
    EXPECT_EQ(agent_.read("out"), "");
  }

  Agent agent_;
  std::string id_;
  Json first_;
};

TEST_P(Precopy, LaterSavesWriteOnlyWhatHasChangedAndOutlastTheFirst) {
  for (int again = 0; again < 2; ++again) {
    const Json later = save();
    EXPECT_LT(later["written_bytes"], first_["written_bytes"].get<double>() / 4);
    EXPECT_GT(later["image_bytes"], first_["image_bytes"]);
  }
  must_do(agent_, {"kill", id_});
  expect_whole_memory();
}

TEST_P(Precopy, AVacateCopiesInRoundsWhileTheJobRuns) {
  vacate(agent_, id_);
  restore(agent_, id_);
  // It has new processes, of whose changes nothing is known.
  vacate(agent_, id_);
  const auto vacates = events_with_action(agent_.record(id_), "vacate");
  EXPECT_LT(vacates.at(0)["evidence"]["written_bytes"], first_["written_bytes"].get<double>() / 4);
  EXPECT_GE(vacates.at(1)["evidence"]["pre_dumps"], 2);
  expect_whole_memory();
}

INSTANTIATE_TEST_SUITE_P(Images, Precopy, testing::Bool(), [](const testing::TestParamInfo<bool>& is_shared) {
  return is_shared.param ? "shared" : "local";
});

}  // namespace
}  // namespace bridle::test
