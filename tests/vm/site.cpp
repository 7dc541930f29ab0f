#include "tests/vm/site.h"

#include <fmt/format.h>

#include "common/util/files.h"

namespace bridle::test {

void Site::SetUpTestSuite() {
  ASSERT_TRUE(in_vm()) << "these tests change the whole machine; run them with tests/vm/run";
  if (std::filesystem::exists("/root/key")) {
    return;
  }
  must("ssh-keygen -q -t ed25519 -N '' -f /root/key");
  add_users("owner stranger");
  must(R"(
    loginctl enable-linger owner  # so that their service manager outlasts each login
    install -m 755 /opt/build/tests/bin/payload /usr/local/bin
    systemctl start ssh)");
}

void Site::TearDownTestSuite() {
  if (in_vm()) {
    must("dpkg --purge python3-bridle bridle");
  }
}

void Site::SetUp() {
  ASSERT_TRUE(in_vm());
  if (!std::filesystem::exists("/usr/bin/bridle")) {
    install();
  }
}

void Site::TearDown() {
  if (!in_vm()) {
    return;
  }
  if (HasFailure()) {
    printf("%s", as_root("journalctl --unit bridled --lines 40").out.c_str());
  }
  if (std::filesystem::exists("/usr/bin/bridle")) {
    must("rm -f /etc/bridle/bridled.d/*; systemctl reload-or-restart bridled");
    for (const Json& job : Json::parse(must("bridle ls --json"))) {
      as_root("bridle kill " + job.at("id").get<std::string>());
    }
  }
}

Outcome Site::as_root(const std::string& script) { return run_command({"sh", "-ec", script}); }

Args Site::login(const std::string& user, const std::string& script) {
  return {"ssh",
          "-tt",
          "-i",
          "/root/key",
          "-o",
          "BatchMode=yes",
          "-o",
          "LogLevel=error",
          "-o",
          "NoHostAuthenticationForLocalhost=yes",
          "-o",
          "KexAlgorithms=curve25519-sha256",
          user + "@127.0.0.1",
          "set -e; " + script};
}

Args Site::session(const std::string& user, const std::string& script) {
  Args command = login(user, script);
  std::erase(command, "-tt");
  return command;
}

Outcome Site::as_user(const std::string& user, const std::string& script) {
  return run_command(session(user, script));
}

std::string Site::must(const std::string& script) { return output_of(as_root(script)); }

void Site::install() { must("dpkg --install /opt/build/bridle_*.deb"); }

void Site::add_users(const std::string& names) {
  must(fmt::format(R"(for user in {}; do
      useradd --create-home --shell /bin/sh --password '*' $user
      install -D -m 644 /root/key.pub /home/$user/.ssh/authorized_keys
    done)",
                   names));
}

std::string Site::detach(const std::string& user, const std::string& arguments) {
  return output_of(as_user(user, "bridle run --detach " + arguments));
}

Json Site::record(const std::string& id) { return Json::parse(must("bridle show --json " + id)); }

void Site::do_as_told(const std::string& instructions, const Args& hosts) {
  std::string script;
  bool applies = false;
  for (const std::string_view line : split(instructions, "\n")) {
    if (line.starts_with("  ")) {
      script += applies ? fmt::format("{}\n", line) : "";
      continue;
    }
    applies = std::ranges::any_of(hosts, [&](const auto& host) { return line.starts_with("On " + host); });
    script += applies ? fmt::format("cd {}\n", split(line, " :").back()) : "";
  }
  ASSERT_NE(script, "") << instructions;
  must(script);
}

std::string Site::service_property(const std::string& name) {
  return must(fmt::format("systemctl show --value --property {} bridled", name));
}

}  // namespace bridle::test
