// The alert rules and the dashboard, with a real Prometheus.
#include "tests/cluster/lab.h"
#include "tests/support/guide.h"

namespace bridle::test {
namespace {

std::string monitoring_file(const char* name) { return manual_directory() / "tools/monitoring" / name; }

std::string tool(const char* path) { return build_directory() / "tests" / path; }

std::string metrics_into(const Sandbox& box, const std::string& folder) {
  std::filesystem::create_directory(box.path(folder));
  std::filesystem::permissions(box.path(folder), std::filesystem::perms::all);
  return fmt::format("[metrics]\nfile = '{}/bridle.prom'\ninterval = '100ms'\n", box.path(folder));
}

TEST(Monitoring, TheAlertRulesPassTheirTests) {
  const Sandbox box;
  const Outcome tested = box.run({tool("bin/promtool"), "test", "rules", monitoring_file("alerts_test.yml")});
  EXPECT_EQ(tested.status, 0) << tested;
}

TEST(Monitoring, EachQueryOfTheDashboardHasDataFromALiveCluster) {
  const Sandbox box;
  const Lab lab(
      {.nodes = 1,
       .settings = {{"controller", metrics_into(box, "head")}, {"nodes", metrics_into(box, "node")}}});
  box.write("prometheus.yml", R"(
global: {scrape_interval: 250ms, scrape_timeout: 250ms}
scrape_configs: [{job_name: node, static_configs: [{targets: ['127.0.0.1:9101', '127.0.0.1:9102']}]}])");
  const Process servers = box.background({"unshare", "--net", "--pid", "--kill-child", "sh", "-c", R"(
    ip link set lo up
    serve() { "$0" --collector.disable-defaults --collector.textfile --web.listen-address=127.0.0.1:$1 --collector.textfile.directory=$2; }
    serve 9101 head & serve 9102 node &
    exec "$1" --config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:9090)",
                                          tool("prometheus-node-exporter"), tool("prometheus")},
                                         {.log = box.path("servers.log")});
  const auto answer = [&](const std::string& query) {
    return box
        .run({"nsenter", fmt::format("--net=/proc/{}/ns/net", servers.pid()), tool("bin/promtool"), "query",
              "instant", "http://127.0.0.1:9090", query})
        .out;
  };
  const auto comes_to = [&](const std::string& query) {
    return eventually([&] { return answer(query).find("=>") != std::string::npos; }, Seconds(60));
  };
  ASSERT_TRUE(comes_to("bridle_controller_leader == 1")) << box.read("servers.log");

  const std::string id =
      lab.running_job({"--slots", "2", "--mem", "100M", "--checkpoint", "signal", "--", "payload", "hold"});
  EXPECT_NE(lab.bridle({"checkpoint", id}).status, 0);
  lab.submit({"--array", "1-5", "--", "true"});
  lab.submit({"--hold", "--", "true"});
  for (const std::string& query :
       Args{"bridle_cluster_failed_saves_total == 1", "bridle_cluster_waiting_jobs{reason='resources'} == 5",
            "bridle_cluster_waiting_jobs{reason='owners-hold'} == 1", "bridle_cluster_nodes{state='up'} == 1",
            "bridle_cluster_wait_seconds_count == 1", "bridle_job_slots{job_id='" + id + "'} == 2"}) {
    EXPECT_TRUE(comes_to(query)) << query;
  }
  const Json dashboard = Json::parse(box.read(monitoring_file("dashboard.json")));
  ASSERT_GT(dashboard["panels"].size(), 10);
  for (const Json& panel : dashboard["panels"]) {
    for (const Json& target : panel["targets"]) {
      EXPECT_TRUE(comes_to(target["expr"].get<std::string>() + " >= 0")) << target["expr"];
    }
  }
  EXPECT_EQ(
      box.run({tool("bin/promtool"), "check", "metrics"}, {.input = box.read("head/bridle.prom")}).status, 0);
  lab.stop("broker");
  EXPECT_TRUE(comes_to("bridle_controller_broker_up == 0"));
  lab.start("broker");
  lab.stop("controller");
  EXPECT_FALSE(box.exists("head/bridle.prom"));
  lab.start("controller");
}

}  // namespace
}  // namespace bridle::test
