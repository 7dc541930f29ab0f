// Reports of a real workload, as Chromium shows them.
#include <algorithm>

#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

using testing::Not;

const std::string kHostileName = "</title><img src=x onerror='alert(1)'>&amp;\"";

// It shows a page as a phone would, and then replaces itself with what it has seen.
constexpr std::string_view kViewer = R"(<!DOCTYPE html><iframe width=360 height=700 src="{}" onload="
  const page = contentDocument;
  const figures = Object.fromEntries([...page.querySelectorAll('data')].map(each => [each.id, +each.value]));
  document.body.textContent = 'SEEN' + encodeURIComponent(JSON.stringify({{figures, text: page.body.innerText,
    foreign: page.querySelectorAll('script, img, iframe, a').length, charts: page.querySelectorAll('svg').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth}})) + 'SEEN'"></iframe>)";

class Reports : public testing::Test {
 protected:
  // In a network of its own, so that the browser calls no one.
  Outcome browse(const std::string& file) const {
    lab.write("viewer.html", fmt::format(kViewer, file));
    return lab.run(
        {"unshare", "--net", "chromium", "--headless", "--no-sandbox", "--disable-gpu",
         "--enable-logging=stderr", "--allow-file-access-from-files",
         "--user-data-dir=" + lab.path("browser"), "--dump-dom", "file://" + lab.path("viewer.html")},
        {.timeout = Seconds(180)});
  }

  Json view(const Args& args, uid_t reader = 0) const {
    const std::string file = fmt::format("report{}.html", reader);
    lab.must(join({"report", "--html", file}, args), lab.on("node1", reader));
    const Outcome shown = browse(file);
    EXPECT_THAT(shown.err, Not(HasSubstr("CONSOLE")));
    const size_t start = shown.out.find("SEEN") + 4;
    const std::string encoded = shown.out.substr(start, shown.out.rfind("SEEN") - start);
    Json seen = Json::parse(output_of(
        lab.run({"python3", "-c", "import sys, urllib.parse; print(urllib.parse.unquote(sys.stdin.read()))"},
                {.input = encoded})));
    EXPECT_EQ(seen["foreign"], 0);
    EXPECT_EQ(seen["overflow"], 0);
    return seen;
  }

  // Returns the ids of a job that was suspended and moved, of a wide one, and of an array.
  Args run_workload() const {
    lab.must({"bank", "add", "physics", "--shares", "3"});
    lab.must({"bank", "add", "arts", "--shares", "1"});
    lab.must({"bank", "grant", "physics", std::to_string(kOwner)});
    lab.must({"bank", "grant", "arts", std::to_string(kStranger)});
    const RunOptions owner = lab.on("node1", kOwner);
    // Root's, since only root may save a job where CAP_SYS_RESOURCE is missing.
    const std::string moved =
        lab.running_job({"--name", kHostileName, "--mem", "500M", "--checkpoint", "criu", "--", "payload",
                         "touch", "20", "spin", "1.6", "mark", "spun", "await", "go", "say", kHostileName});
    lab.await_pid("spun");
    for (const char* verb : {"suspend", "resume", "migrate"}) {
      lab.must({verb, moved});
    }
    lab.write("go", "");
    const Args ids{moved,
                   lab.submit({"--name", kHostileName, "--nodes", "2", "--", "bridle", "launch", "sh", "-c",
                               "test $BRIDLE_RANK = 1 || payload spin 1"},
                              owner),
                   lab.submit({"--array", "1-6", "--mem", "1G", "--", "sh", "-c",
                               "payload touch $((BRIDLE_ARRAY_INDEX == 4 ? 90 : 5))"},
                              owner)};
    const RunOptions stranger = lab.on("node1", kStranger);
    for (const std::string& id :
         join(ids, {lab.submit({"--mem", "20M", "--", "payload", "touch", "100"}, stranger),
                    lab.submit({"--", "false"}, stranger)})) {
      lab.bridle({"wait", id});
    }
    lab.must({"run", "--", "payload", "spin", "0.1"}, owner);
    return ids;
  }

  const Lab lab{};
};

TEST_F(Reports, AgreeWithUsageKeepTextAsTextAndShowOnlyWhatTheReaderMaySee) {
  const Args ids = run_workload();
  const Json moved = lab.record(ids[0]);
  ASSERT_EQ(moved["attempts"].size(), 2);
  EXPECT_EQ(moved["attempts"][0]["outcome"], "checkpointed");
  EXPECT_NEAR(moved["restored_cpu_seconds"], 1.6, 0.5);
  const Json wide = lab.record(ids[1]);
  EXPECT_GT(wide["node_usage"].at(0)["cpu_seconds"], 1);
  EXPECT_LT(wide["node_usage"].at(1)["cpu_seconds"], 0.9);
  EXPECT_GT(wide["node_usage"].at(1)["peak_memory_bytes"], 0);
  EXPECT_GT(wide["steps"].at(0)["efficiency"]["cpu"], 0);
  EXPECT_EQ(lab.record(ids[2])["array"]["spread"]["peak_memory_bytes"]["outliers"].at(0)["index"], 4);

  const Json site = view({});
  const Json usage = lab.json({"usage"});
  for (const std::string figure :
       {"jobs", "cpu_seconds", "requested_cpu_seconds", "wait_seconds", "restored_cpu_seconds"}) {
    double sum = 0;
    for (const Json& row : usage) {
      sum += row[figure].get<double>();
    }
    std::string name = figure;
    std::ranges::replace(name, '_', '-');
    EXPECT_NEAR(site["figures"].at(name), sum, 1e-4) << figure;
  }
  EXPECT_EQ(site["figures"]["jobs"], 11);
  EXPECT_THAT(site["text"],
              AllOf(HasSubstr("physics"), HasSubstr("60%"), HasSubstr("memory"), Not(HasSubstr("onerror"))));

  const Json job = view({ids[0]});
  EXPECT_EQ(job["charts"], 2);
  EXPECT_EQ(job["figures"]["efficiency-memory"], moved["efficiency"]["memory"]);
  EXPECT_THAT(job["text"], AllOf(HasSubstr("Job c1: " + kHostileName),
                                 HasSubstr("--mem " + moved["advice"].at(0)["value"].get<std::string>()),
                                 HasSubstr("suspend"), HasSubstr("restore")));
  const Args of_owner{"--user", std::to_string(kOwner)};
  EXPECT_THAT(view(of_owner, kOwner)["text"], AllOf(HasSubstr(kHostileName), HasSubstr("payload")));
  for (const Args& args : {of_owner, Args{ids[0]}}) {
    EXPECT_THAT(lab.must(join({"report", "--html", "-"}, args), lab.on("node1", kStranger)),
                AllOf(Not(HasSubstr("onerror")), Not(HasSubstr("payload"))));
  }

  lab.write("broken.html", lab.read("report0.html") + "<img src=https://example.invalid/>");
  EXPECT_THAT(browse("broken.html").err, HasSubstr("CONSOLE"));
}

}  // namespace
}  // namespace bridle::test
