#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <filesystem>

#include "agent/settings/load_settings.h"
#include "agent/settings/schema.h"
#include "common/config/settings_files.h"
#include "common/util/files.h"
#include "controller/settings/controller_schema.h"
#include "tests/unit/refusals.h"

namespace bridle {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string source_file(const char* name) { return read_file(fs::path(BRIDLE_SOURCE_DIR) / name).value(); }

class SettingsFiles : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    ASSERT_EQ(mkdir(path("bridled.d").c_str(), 0700), 0);
  }
  void TearDown() override { fs::remove_all(folder_); }

  [[nodiscard]] std::string path(std::string_view name = "bridled.toml") const {
    return fs::path(folder_) / name;
  }
  void write(std::string_view name, std::string_view text) const {
    ASSERT_TRUE(write_all(open_file(path(name), O_WRONLY | O_CREAT | O_TRUNC, 0600)->get(), text));
  }
  Result<Settings> load(std::string_view text) const {
    write("bridled.toml", text);
    return parse_settings(read_settings_files({path()})).result();
  }
  void expect_mistakes(std::initializer_list<std::pair<std::string_view, std::string_view>> rows) const {
    expect_refusals([this](std::string_view text) { return load(text); }, rows);
  }

 private:
  std::string folder_ = fs::temp_directory_path() / "bridle-settings-XXXXXX";
};

TEST_F(SettingsFiles, TheSampleSetsNothingUntilItIsUncommented) {
  const std::string sample = source_file("tools/packaging/bridled.toml");
  std::string uncommented;
  for (const std::string_view line : split(sample, "\n")) {
    ASSERT_TRUE(line.starts_with('#')) << line;
    uncommented += fmt::format("{}\n", line.starts_with("# ") ? line : line.substr(1));
  }
  const auto settings = load(uncommented);
  ASSERT_TRUE(settings) << refusal(settings);
  EXPECT_EQ(settings->node.cpus, Cpus::whole(64));
  EXPECT_EQ(settings->node.memory, mebibytes(240 << 10));
  EXPECT_EQ(settings->node.when_full, WhenFull::kWait);
  EXPECT_THAT(settings->access.operators, ElementsAre("@wheel"));
  EXPECT_THAT(settings->access.devices, ElementsAre("@video"));
  EXPECT_EQ(settings->defaults.limits.wall_time, 12h);
  ASSERT_EQ(settings->ceilings.size(), 2);
  EXPECT_EQ(settings->ceilings[0].limits, (Limits{.memory = mebibytes(64 << 10), .pids = 10000}));
  EXPECT_THAT(settings->ceilings[1].groups, ElementsAre("students"));
  EXPECT_TRUE(settings->devices.finds_gpus);
  EXPECT_THAT(settings->devices.managed, ElementsAre("/dev/kvm"));
  // The sample says that these are the defaults.
  EXPECT_EQ(settings->gang.slice, GangSettings().slice);
  EXPECT_EQ(settings->gang.cpu_oversubscription, GangSettings().cpu_oversubscription);
  EXPECT_EQ(settings->gang.memory_oversubscription, GangSettings().memory_oversubscription);
  EXPECT_EQ(settings->preemption.notice, PreemptionSettings().notice);
  EXPECT_EQ(settings->preemption.grace, PreemptionSettings().grace);
  EXPECT_EQ(settings->metrics.interval, MetricsSettings().interval);
  EXPECT_EQ(settings->records.keep, RecordSettings().keep);
  EXPECT_EQ(settings->quota.live_jobs, QuotaSettings().live_jobs);
  EXPECT_EQ(settings->quota.connections, QuotaSettings().connections);
  EXPECT_EQ(settings->quota.requests_per_second, QuotaSettings().requests_per_second);
}

TEST(SettingsManual, NamesEveryTableAndKey) {
  const std::string manual = source_file("docs/settings.md");
  for (const SettingsTable& table : settings_schema()) {
    EXPECT_TRUE(manual.find(fmt::format("[{}]", table.name)) != std::string::npos) << table.name;
    for (const SettingsKey& key : table.keys) {
      EXPECT_TRUE(manual.find(fmt::format("`{}`", key.name)) != std::string::npos) << key.name;
    }
  }
}

TEST(SettingsManual, NamesEveryTableAndKeyOfTheController) {
  const std::string manual = source_file("docs/placement.md") + source_file("docs/fair-share.md");
  for (const ControllerTable& table : controller_schema()) {
    EXPECT_TRUE(manual.find(fmt::format("[{}]", table.name)) != std::string::npos) << table.name;
    for (const auto& key : table.keys) {
      // A queue's defaults are named after its ceilings.
      const std::string name =
          key.name.starts_with("default_") ? key.name.substr(key.name.find('_') + 1) : key.name;
      EXPECT_TRUE(manual.find(fmt::format("`{}`", name)) != std::string::npos) << key.name;
    }
  }
}

TEST(QueueSettings, AreRefusedIfTheyContradictOneAnother) {
  for (const auto& [text, cause] :
       {std::pair("name = 'a'\nroute = ['b']", "no [[queue]] has that name"),
        {"name = 'a'\nroute = ['a']", "has a route too"},
        {"name = 'a'\ndomain = 'x'", "no [[domain]]"},
        {"name = 'a'\nnodes = 'n1'", "no nodes of its own"},
        {"name = 'a'\nmem = '1G'\ndefault_mem = '2G'", "over its ceiling"},
        {"name = 'a'\ndefault = true\n[[queue]]\nname = 'b'\ndefault = true", "keep one"},
        {"wall_time = '1h'", "no name"}}) {
    const Status loaded =
        parse_controller_settings({SettingsText{"c.toml", fmt::format("[[queue]]\n{}\n", text)}}).status;
    EXPECT_THAT(loaded ? "" : loaded.error().message, testing::HasSubstr(cause));
  }
}

const std::string kBrokerKeys =
    "servers = ['tls://a:4222', 'b', '[::1]:1']\nauthority = '/a'\ncertificate = '/c'\nkey = '/k'\n";

TEST_F(SettingsFiles, ANodeJoinsAClusterOnlyWithItsNameAndCertificate) {
  EXPECT_FALSE(load("")->cluster.on);
  const ClusterSettings cluster =
      load("[cluster]\nname = 'n-1'\nuids = '0-9'\nfeatures = ['ssd', 'ib']\n" + kBrokerKeys).value().cluster;
  EXPECT_TRUE(cluster.on && cluster.runs_jobs && cluster.uids.holds(0));
  EXPECT_THAT(cluster.features, ElementsAre("ib", "ssd"));
  EXPECT_EQ(cluster.broker, (BrokerSettings{{"tls://a:4222", "tls://b", "tls://[::1]:1"}, "/a", "/c", "/k"}));
  expect_mistakes({{"[cluster]\n" + kBrokerKeys, "it needs name"},
                   {"[cluster]\nname = 'a'", "it needs servers"},
                   {"[cluster]\nname = 'a.example.org'", "leave out the DNS domain"},
                   {"[cluster]\nname = '" + std::string(64, 'a') + "'", "1 to 63 letters"},
                   {"[cluster]\nservers = 'nats://a:4222'", "begin it with tls://"},
                   {"[cluster]\nservers = 'a:4222,b:4222'", "not one server's address"},
                   {"[cluster]\nservers = 'a:70000'", "not one server's address"},
                   {"[cluster]\nfeatures = 'ssd,ib'", "not one feature"}});
}

class ControllerFiles : public SettingsFiles {
 protected:
  Result<ControllerSettings> load_controller(std::string_view text) const {
    write("controller.toml", fmt::format("[broker]\n{}{}", kBrokerKeys, text));
    return read_controller_settings(path("controller.toml"));
  }
};

TEST_F(ControllerFiles, OnlyTheBrokerIsRequired) {
  const ControllerSettings settings = load_controller("").value();
  EXPECT_EQ(settings.quota.live_jobs, 100'000);
  EXPECT_FALSE(settings.placement.balancer.on || settings.access.uids.holds(0));
  write("controller.toml", "[balancer]");
  EXPECT_THAT(refusal(load_controller_settings(path("controller.toml")).result()),
              HasSubstr("[broker]: it needs servers"));
}

TEST_F(ControllerFiles, ZonesTakeRangesGatesAndLimits) {
  const PlacementSettings placement = load_controller(
                                          "[balancer]\n[[domain]]\nname = 'all'\nnodes = 'n[08-10,12], "
                                          "r[1-2]x[1-2]'\noverflow = ['login']\ntotal_slots = 100000\n"
                                          "[[region]]\nname = 'gpu'\nnodes = 'g1'\ngpus = true\nkind = "
                                          "'batch'\nuser_jobs = 2\nmax_slots = 0.5")
                                          .value()
                                          .placement;
  EXPECT_TRUE(placement.balancer.on);
  EXPECT_THAT(placement.domains.at(0).nodes,
              ElementsAre("n08", "n09", "n10", "n12", "r1x1", "r1x2", "r2x1", "r2x2"));
  EXPECT_EQ(placement.domains[0].in_all.slots, Cpus::whole(100'000));
  const Zone& region = placement.regions.at(0);
  EXPECT_TRUE(region.gate.gpus == true && region.gate.manner == JobManner::kBatch);
  EXPECT_EQ(region.gate.max_slots, Cpus{500});
  EXPECT_EQ(region.each_user.jobs, 2);
}

TEST_F(ControllerFiles, ZonesThatContradictThemselvesAreRefused) {
  const std::string one = "[[domain]]\nname = 'a'\nnodes = 'n[1-4]'\n";
  const std::string two =
      one + "[[domain]]\nname = 'b'\nnodes = 'n5'\n[[region]]\nname = 'r'\nnodes = 'n1'\n";
  expect_refusals([this](std::string_view text) { return load_controller(text); },
                  {{"[[domain]]\nnodes = 'n1'", "has no name"},
                   {"[[domain]]\nname = 'a'", "a has no nodes"},
                   {"[[domain]]\nnodes = 'n[8-1]'", "not a rising range"},
                   {"[[domain]]\nnodes = 'n[1-8'", "lacks its ']'"},
                   {"[[domain]]\nnodes = 'n[0-4294967295]'", "over 65536 nodes"},
                   {"[[domain]]\nnodes = 'n[1-999]x[1-999]'", "over 65536 nodes"},
                   {one + one, "two are named a"},
                   {one + "overflow = 'n4'", "both nodes and overflow"},
                   {one + "min_nodes = 3\nmax_nodes = 2", "no job could enter"},
                   {one + "[[domain]]\nname = 'b'\nnodes = 'n4'", "n4 is in both a and b"},
                   {two, "say which r is in"},
                   {two + "domain = 'c'", "no [[domain]] has that name"},
                   {two + "domain = 'b'", "but it is in a"}});
}

TEST_F(SettingsFiles, RulesAreOffUnlessPresentAndTakeTheFormOfLsf) {
  EXPECT_FALSE(load("")->cpu_offender.on);
  for (const std::string control : {"0.1:0.5:15", "<0.1>:<0.5>:<15>"}) {
    EXPECT_EQ(load("[cpu_offender]\ncontrol = '" + control + "'").value().cpu_offender,
              (CpuOffenderSettings{.on = true, .load_per_cpu = 0.1, .utilization = 0.5, .interval = 15s}));
  }
}

TEST_F(SettingsFiles, RulesThatCouldDoHarmOrNothingAreRefused) {
  expect_mistakes({{"[cpu_offender]\nutilization = 90", "write 90% as 0.9"},
                   {"[cpu_offender]\nload_per_cpu = -1", "not a number from 0"},
                   {"[cpu_offender]\ncontrol = '1.5:0.9'", "LOAD:UTILIZATION:SECONDS"},
                   {"[cpu_offender]\ncontrol = '1.5:0.9:30'\ninterval = '5s'", "keep one of them"},
                   {"[login]\nuids = '0-59999'\ncpus = 2", "takes in root"},
                   {"[login]\ncpus = 2", "it needs uids"},
                   {"[login]\nuids = '1000-2000'", "nothing to act on"},
                   {"[login]\nuids = '1000-2000'\ncpus = 1\nsteps = ['kill', 'warn']", "the mildest first"},
                   {"[memory_pressure]\naction = 'throttle'", "suspend"},
                   {"[notify]\ncommand = '/bin/echo hello'", "no shell splits"}});
}

TEST_F(SettingsFiles, ValuesMayBeWrittenAsPeopleWould) {
  const auto settings = load(
      "\xef\xbb\xbf[defaults]\r\ncpus = 0.5\r\npids = 100\r\nswap = 0\r\nwall_time = 01:30:00\r\ncores = [0, "
      "2]\r\n"
      "env = { A = 1 }\r\n[access]\r\noperators = 'ada'\r\n[sampler]\r\nbpf = false\r\nmemory_peaks = "
      "'False'\r\n"
      "[[limits]]\r\nusers = [1000]\r\ngroups = '@staff'\r\ngrace = 'unlimited'\r\n[records]\r\nkeep = "
      "'unlimited'");
  ASSERT_TRUE(settings) << refusal(settings);
  EXPECT_EQ(settings->defaults.limits,
            (Limits{.cpus = Cpus{500}, .cores = {0, 2}, .swap = Bytes{0}, .pids = 100, .wall_time = 90min}));
  EXPECT_THAT(settings->defaults.environment, ElementsAre("A=1"));
  EXPECT_THAT(settings->access.operators, ElementsAre("ada"));
  EXPECT_FALSE(settings->sampler.bpf || settings->sampler.memory_peaks);
  EXPECT_THAT(settings->ceilings.at(0).users, ElementsAre("1000"));
  EXPECT_THAT(settings->ceilings.at(0).groups, ElementsAre("staff"));
  EXPECT_EQ(settings->ceilings.at(0).limits, Limits());
  EXPECT_EQ(settings->records.keep, Duration::max());
}

TEST_F(SettingsFiles, DropInsReplaceKeysAndAddCeilings) {
  write("bridled.d/20-late.toml", "[defaults]\nenv = ['C=3']\n[[limits]]\npids = 3");
  write("bridled.d/10-early.toml", "[defaults]\nenv = ['B=2']\npids = 2\n[[limits]]\npids = 2");
  for (const char* ignored :
       {".#a.toml", ".hidden.toml", "#a.toml#", "a.toml~", "a.toml.dpkg-old", "README"}) {
    write(fmt::format("bridled.d/{}", ignored), "not TOML");
  }
  EXPECT_EQ(load_settings({path(), false}).result().value().ceilings.size(), 2);
  const auto settings = load("[defaults]\nenv = ['A=1']\npids = 1\nmem = '1G'\n[[limits]]\npids = 1");
  ASSERT_TRUE(settings) << refusal(settings);
  EXPECT_THAT(settings->defaults.environment, ElementsAre("C=3"));
  EXPECT_EQ(settings->defaults.limits, (Limits{.memory = mebibytes(1024), .pids = 2}));
  EXPECT_EQ(settings->ceilings.size(), 3);
}

TEST_F(SettingsFiles, EveryMistakeHasALineOfItsOwn) {
  write("bridled.d/a.toml", "\n[nodes]\ncpus = 2");
  EXPECT_EQ(refusal(load("[defaults]\r\nwalltime = '1h'\r\n\r\ncpu-time = '1h'")),
            fmt::format("{0}:2: [defaults] has no key 'walltime'; the nearest is wall_time\n"
                        "{0}:4: [defaults] has no key 'cpu-time'; the nearest is cpu_time\n"
                        "{1}:2: there is no table 'nodes'; the nearest is [node]",
                        path(), path("bridled.d/a.toml")));
}

TEST_F(SettingsFiles, BadValuesAreRefusedWithTheRemedy) {
  expect_mistakes({{"[defaults]\nwall_time = 90", "90s or 90m (give it a unit, in quotes)"},
                   {"[defaults]\nmem = 4", "4M or 4G?"},
                   {"[node]\nmemory = 256", ":2: [node] memory: 256B is not from 1M to 1P (give it a unit"},
                   {"[defaults]\ncpus = nan", "not a number of CPUs"},
                   {"[defaults]\ncores = 4", "how many or which"},
                   {"[defaults]\nmem = ['4G']", "not a list"},
                   {"[defaults]\nstop_at = '17:00'", "use wall_time"},
                   {"[defaults]\noutput = 'log'", "share the one file"},
                   {"[defaults]\ndetach = true", "give --detach"},
                   {"[[limits]]\ncores = '0'", "no ceiling"},
                   {"[[limits]]\nusers = []", "no one or everyone"},
                   {"[[limits]]\nusers = ['@staff']", "under groups"},
                   {"[access]\noperators = 'ada, olga'", "more than one name"},
                   {"[access]\noperators = '%wheel'", "\"@wheel\""},
                   {"[node]\nwhen_full = 'refused'", "nearest is \"refuse\""},
                   {"[devices]\ngpus = ['/dev/nvidia*']", "pattern"},
                   {"[devices]\ngpus = ['/dev/a', '/dev/a']", "twice"},
                   {"[metrics]\nfile = 'b.prom'", "absolute"},
                   {"[sampler]\nbpf = 'maybe'", "true or false"},
                   {"[records]\nkeep = '6M'", "months"},
                   {"[quota]\nlive_jobs = 0", "from 1 to"}});
}

TEST_F(SettingsFiles, BadShapesAndSyntaxAreRefusedWithTheRemedy) {
  using namespace std::string_view_literals;
  expect_mistakes({{"[limits]\nmem = '4G'", "write its heading as [[limits]]"},
                   {"[[node]]", "as [node]"},
                   {"mem = '4G'", "put it under [defaults] or [[limits]]"},
                   {"[node]\npids = 1", "mean it for [defaults]"},
                   {"[defaults]\r\nmem = 4G # big\r\n", "put the value in quotes: mem = \"4G\""},
                   {"[defaults]\nmem = 4G", "bridled.toml:2: "},
                   {"[defaults]\nmem = \u201c4G\u201d", "curly quotes"},
                   {"[node]\ncpus = 1\ncpus = 2", "once in a file"},
                   {"[access]\noperators = [ada]", "write a list like"},
                   {"# a\r[node]\r", "LF or CRLF"},
                   {"[defaults]\nmem = \"4G\n", "close the quotes"},
                   {"; note", "comment with #"},
                   {"# caf\xe9 noir\n", "save the file as UTF-8"},
                   {"\xff\xfe[\0n\0"sv, "UTF-16"}});
  const std::vector<char> parts(200'000, 'a');
  EXPECT_THAT(refusal(load(fmt::format("\n{} = 1", fmt::join(parts, ".")))),
              HasSubstr(":2: the line has over 4096 dots"));
}

TEST_F(SettingsFiles, OnlyRegularFilesOfModestSizeAreRead) {
  EXPECT_TRUE(load_settings({path(), false}).result());
  EXPECT_THAT(refusal(load_settings({path(), true}).result()), HasSubstr("No such file"));
  EXPECT_THAT(refusal(load_settings({path("bridled.d"), true}).result()), HasSubstr("it is a directory"));
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  EXPECT_THAT(refusal(load_settings({path("pipe"), true}).result()), HasSubstr("a pipe"));
  fs::create_symlink("gone", path("link"));
  EXPECT_THAT(refusal(load_settings({path("link"), false}).result()), HasSubstr("No such file"));
  EXPECT_TRUE(load(std::string(1 << 20, '\n')));
  EXPECT_THAT(refusal(load(std::string((1 << 20) + 1, '\n'))), HasSubstr("at most 1 MiB"));
}

TEST_F(SettingsFiles, RootTakesNoSettingsThatOthersCanWrite) {
  const auto check = [](uid_t owner, mode_t mode) {
    struct stat status {};
    status.st_uid = owner;
    status.st_mode = mode;
    return refusal(check_only_root_can_write("a b", status));
  };
  EXPECT_EQ(check(0, 0644), "(accepted)");
  EXPECT_THAT(check(1000, 0444), HasSubstr("chown root 'a b'"));
  EXPECT_THAT(check(0, 0664), HasSubstr("chmod go-w"));
  write("bridled.toml", "");
  for (const std::string& open_to_all : {path(), path("bridled.d")}) {
    chmod(open_to_all.c_str(), 0777);
    EXPECT_EQ(load_settings({path(), true}).result().has_value(), geteuid() != 0) << open_to_all;
    chmod(open_to_all.c_str(), 0700);
  }
}

}  // namespace
}  // namespace bridle
