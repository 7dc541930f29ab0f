// The README's installation and the guides, as their readers follow them.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/guide.h"
#include "tests/vm/site.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

// One machine stands for all of a guide's hosts. At a bare prompt is `admin`, who may use sudo.
class Guides : public Site {
 protected:
  static void SetUpTestSuite() {
    Site::SetUpTestSuite();
    ASSERT_TRUE(in_vm());
    add_users("admin ada ben");
    must(R"(echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
      echo '127.0.0.1 head node1' >>/etc/hosts
      echo 'APT::Get::Assume-Yes true;' >/etc/apt/apt.conf.d/yes
      ln -s /opt/build ~admin/build; ln -s /opt/build /root/build)");
  }

  static Args shell_for(const std::string& prompt) {
    if (prompt.ends_with('#')) {
      return {"env", "--chdir", "/root", "bash"};
    }
    return session(prompt == "$" ? "admin" : prompt.substr(0, prompt.size() - 1), "exec bash");
  }

  void install() override {
    Guide guide("README.md", shell_for);
    guide.begin("Install it");
    guide.pass_over("sudo tools/build package");
    guide.run_rest();
  }

  // Stands in for a program of the reader's own.
  static void provide(const std::string& path, const std::string& command) {
    must(fmt::format("printf '#!/bin/sh\\nexec {1}\\n' >{0}; chmod 755 {0}", path, command));
  }

  static bool comes_to(const std::string& id, std::string_view state) {
    return eventually([&] { return record(id)["state"] == state; });
  }
};

TEST_F(Guides, PoliceALoginNode) {
  const std::string slice = fmt::format("user-{}.slice", must("id -u ada"));
  const auto quota = [&] { return must(fmt::format("cat /sys/fs/cgroup/user.slice/{}/cpu.max", slice)); };
  // The site's own limit, and figures that an emulated machine soon exceeds.
  must(fmt::format("systemctl set-property --runtime {} CPUQuota=150%", slice));
  provide("~ada/analyse", "payload spin 500");
  Process quiet(login("ben", "payload hold"), {.terminal = true});
  Process hog(login("ada", "./analyse & echo $! >hog; read line"),
              {.keep_input_open = true, .terminal = true});

  Guide guide("docs/guides/login-node.md", shell_for);
  guide.begin("Watch first");
  guide.run_through("login.toml");
  must(R"(printf '%s\n' [login] 'exempt_users = "admin"' 'cpus = 0.5' 'throttle_cpus = 0.3' 'window = "2s"' \
    'steps = ["warn", "throttle"]' 'recovery = "1h"' >/etc/bridle/bridled.d/quick.toml)");
  guide.run_through("reload");
  ASSERT_TRUE(
      eventually([] { return must("bridle events --rule login").find("throttle") != std::string::npos; }));
  guide.run_rest();
  EXPECT_EQ(quota(), "150000 100000");
  EXPECT_EQ(hog.out(), "");

  guide.begin("Enforce");
  guide.run_through("reload");
  hog.await_output("your processes were throttled");
  guide.expect_text(hog.out());
  guide.run_rest();
  EXPECT_EQ(quota(), "30000 100000");
  must("systemctl kill --signal KILL bridled; systemctl restart bridled");
  EXPECT_EQ(quota(), "30000 100000");

  must("kill $(cat ~ada/hog); sed -i s/1h/1s/ /etc/bridle/bridled.d/quick.toml; systemctl reload bridled");
  hog.await_output("no longer throttled");
  EXPECT_EQ(quota(), "150000 100000");
  const auto offences = [] { return Json::parse(must("bridle why --json --user ada")).at("offences"); };
  EXPECT_TRUE(eventually([&] { return offences() == 1; }));
  guide.follow("Pardon a user");
  EXPECT_EQ(offences(), 0);
  EXPECT_EQ(must("bridle events --json --user ben"), "[]");
  EXPECT_EQ(quiet.out(), "");
  must(fmt::format("systemctl revert {}; systemctl daemon-reload", slice));
}

TEST_F(Guides, ShareAWorkstation) {
  provide("~ben/sweep", "payload count 50000 0.1");
  provide("~ada/train", "payload hold");
  provide("~ada/prepare", "payload touch 8");
  Guide guide("docs/guides/workstation.md", shell_for);
  guide.follow("Set the house rules");
  guide.follow("Run a job");

  guide.begin("Use idle time, and give it back");
  guide.run_through("./sweep");
  const std::string sweep = must("bridle ls --quiet --user ben");
  ASSERT_TRUE(eventually([] { return as_root("test -s ~ben/sweep.out").status == 0; }));
  guide.run_through("./train");
  ASSERT_TRUE(comes_to(must("bridle ls --quiet --user ada"), "running"));
  guide.run_rest();

  guide.follow("Change your mind");
  ASSERT_TRUE(comes_to(sweep, "running"));

  guide.begin("Stop for maintenance");
  guide.run_through("bridle drain");
  ASSERT_TRUE(comes_to(sweep, "checkpointed"));
  guide.run_rest();
  ASSERT_TRUE(comes_to(sweep, "running"));
  EXPECT_EQ(record(sweep)["restarts"], 2);
  guide.follow("See who used it");
}

TEST_F(Guides, PrepareANodeForSlurm) {
  Guide guide("docs/guides/slurm.md", shell_for);
  guide.follow("Prepare the nodes");
  must("rm /etc/bridle/checkpoint.key");
}

TEST_F(Guides, MakeAClusterOfOneWorkstation) {
  EXPECT_THAT(as_user("ada", "bridle submit -- true").err, HasSubstr("bridle-controller init --here"));
  Guide guide("docs/guides/sweep.md", shell_for);
  guide.follow("Make one workstation a cluster");
  EXPECT_EQ(output_of(as_user("ada", "echo hello | bridle shell -- bridle launch sh -c 'cat; nproc'")),
            "hello\n1");
  EXPECT_THAT(as_root("bridle-controller init --here").err, HasSubstr("in a cluster already"));
  must("dpkg --purge bridle-controller; systemctl stop nats-server");
  must(
      "cd /etc/bridle; rm -r cluster controller controller.* bridled.d/cluster.toml ../bridle-broker "
      "../bridle-cluster /var/lib/bridle-scratch");
}

TEST_F(Guides, SetUpACluster) {
  Guide guide("docs/guides/cluster.md", shell_for);
  guide.begin("Set it up");
  do_as_told(guide.run_through("bridle-controller init"), {"head", "the controller", "node1"});
  const auto clock_is_known = [] { return as_root("bridle nodes | grep 'up .*ms'").status == 0; };
  ASSERT_TRUE(eventually(clock_is_known, Seconds(10))) << must("journalctl --lines 40");
  guide.run_rest();
  EXPECT_EQ(must("systemd-analyze verify --man=no bridle-controller.service 2>&1"), "");
  EXPECT_EQ(must("ps -o user:32= -C bridle-controller"), "bridle-controller");

  guide.follow("Name the operators");
  guide.follow("Submit a job");
  EXPECT_THAT(as_user("ada", "bridle run true").err, HasSubstr("use `bridle submit`"));

  EXPECT_EQ(output_of(as_user(
                "ada", R"(bridle submit --wait --output limits -- sh -c 'ulimit -l; ulimit -s' >/dev/null
    cat limits)")),
            "unlimited\nunlimited");

  // The unit's sandbox lets it write its metrics where the manual says.
  must(R"(install -d -g bridle-controller -m 1775 /var/lib/prometheus/node-exporter
    printf '[metrics]\nfile = "/var/lib/prometheus/node-exporter/c.prom"\n' >/etc/bridle/controller.d/metrics.toml
    systemctl restart bridle-controller)");
  EXPECT_TRUE(eventually([] {
    return as_user("ada", "grep '^bridle_controller_leader.* 1$' /var/lib/prometheus/node-exporter/c.prom")
               .status == 0;
  }));

  // The broker comes back by the drop-in that `init` made, and by the package's.
  for (const char* change :
       {"true", "rm -r /etc/systemd/system/nats-server.service.d; systemctl daemon-reload"}) {
    must(change);
    const std::string main_pid = "systemctl show --value --property MainPID nats-server";
    const std::string broker = must(main_pid);
    must("kill -KILL " + broker);
    ASSERT_TRUE(eventually([&] { return must(main_pid) != broker && must(main_pid) != "0"; }, Seconds(3)));
  }

  // An upgrade keeps the queue, even with a mistake in the settings.
  const std::string held = output_of(as_user("ada", "bridle submit --hold -- true"));
  EXPECT_THAT(must(R"(echo '[acess]' >/etc/bridle/controller.d/typo.toml
    dpkg --install /opt/build/bridle-controller_*.deb 2>&1)"),
              HasSubstr("typo.toml:1"));
  EXPECT_THAT(must("systemctl show --property StatusText bridle-controller"), HasSubstr("typo.toml:1"));
  output_of(as_user("ada", fmt::format("bridle release {0}; bridle wait {0}", held)));

  guide.begin("Add and remove nodes");
  do_as_told(guide.run_through("add-node"), {"head"});
  EXPECT_THAT(must("cat /etc/bridle-broker/users.conf"), HasSubstr("node3"));
  do_as_told(guide.run_through("revoke-node"), {"head"});
  EXPECT_TRUE(
      eventually([] { return as_root("journalctl -u bridle-controller | grep silent").status == 0; }));

  must("dpkg --purge bridle-controller; systemctl stop nats-server");
  EXPECT_EQ(as_root("pgrep -u bridle-controller || ls -d /var/lib/bridle-controller").out, "");
  must("cd /etc/bridle; rm -r cluster controller controller.* ../bridle-broker /var/lib/bridle-scratch");
}

}  // namespace
}  // namespace bridle::test
