#include <algorithm>
#include <csignal>

#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

// Arguments: the broker's settings, which of its ports, and a folder with a certificate, if any.
// $SAY is sent once it is connected.
constexpr std::string_view kKnock = R"py(
import os, re, socket, ssl, sys
port = re.findall(r'listen: "127.0.0.1:(\d+)"', open(sys.argv[1]).read())[int(sys.argv[2])]
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
for folder in sys.argv[3:]:
    context.load_cert_chain(folder + "/certificate.pem", folder + "/key.pem")
plain = socket.create_connection(("127.0.0.1", port), timeout=20)
is_route = sys.argv[2] == "1"
if not is_route:
    plain.makefile("rb").readline()
try:
    secure = context.wrap_socket(plain)
    if not is_route:
        secure.sendall(b'CONNECT {"verbose": false}\r\n' + os.getenvb(b"SAY", b"") + b'PING\r\n')
    print("admitted" if secure.recv(4) in (b"PONG", b"INFO") else "refused")
except (ssl.SSLError, ConnectionError):
    print("refused")
)py";

enum class Port { kClients, kRoutes };

std::string knock(const Lab& lab, Port port, const Args& folder = {}, const std::string& say = "") {
  return output_of(
      lab.run(join({"python3", "-c", std::string(kKnock), lab.file("setup/brokers/1/nats-server.conf"),
                    port == Port::kRoutes ? "1" : "0"},
                   folder),
              {.env = {{"SAY", say}}}));
}

void change_nodes(const Lab& lab, const std::string& verb, const std::string& name) {
  const auto reloads = [&] {
    return std::ranges::count_if(lab.lines(lab.file("broker.log")), [](const auto& line) {
      return line.ends_with("Reloaded server configuration");
    });
  };
  const auto before = reloads();
  output_of(lab.run({"bridle-controller", verb, lab.file("setup"), name}));
  lab.signal("broker", SIGHUP);
  ASSERT_TRUE(eventually([&] { return reloads() > before; }));
}

TEST(Trust, NeedsACertificateOfThisClusterAndForThatPort) {
  const Lab lab({.nodes = 1, .options = {"--brokers", "2"}});
  const Args node{lab.file("setup/nodes/node1/cluster")};
  output_of(lab.run({"bridle-controller", "init", "other", "--server", "localhost"}));
  EXPECT_EQ(knock(lab, Port::kClients, node), "admitted");
  EXPECT_EQ(knock(lab, Port::kClients), "refused");
  EXPECT_EQ(knock(lab, Port::kClients, {"other/controller/controller"}), "refused");
  EXPECT_EQ(knock(lab, Port::kRoutes, {lab.file("setup/brokers/2/routes")}), "admitted");
  EXPECT_EQ(knock(lab, Port::kRoutes, node), "refused");
  EXPECT_EQ(knock(lab, Port::kRoutes), "refused");
}

// The broker answers what it does not permit with an error, ahead of its PONG.
TEST(Trust, LetsANodeReadAndWriteOnlyItsOwnStreams) {
  const Lab lab({.nodes = 3});
  const auto node3_says = [&](const std::string& line) {
    return knock(lab, Port::kClients, {lab.file("setup/nodes/node3/cluster")}, line + "\r\n");
  };
  EXPECT_EQ(node3_says("SUB bridle.stream.node3.* 1\r\nPUB bridle.stream.node2.node3 0\r\n"), "admitted");
  for (const char* line : {"SUB bridle.stream.node2.node1 1", "SUB bridle.stream.*.* 1", "SUB > 1",
                           "PUB bridle.stream.node2.node1 0\r\n"}) {
    EXPECT_EQ(node3_says(line), "refused") << line;
  }
}

TEST(Trust, EndsWithRevocationEvenIfTheNameReturns) {
  const Lab lab({.settings = {{"controller", "[nodes]\nsilence = \"3s\"\n"}}});
  const std::string folder = lab.file("setup/nodes/node2/cluster");
  output_of(lab.run({"cp", "-r", folder, "old"}));
  change_nodes(lab, "revoke-node", "node2");
  EXPECT_EQ(knock(lab, Port::kClients, {"old"}), "refused");
  EXPECT_TRUE(lab.node_comes_to("node2", "down"));

  lab.stop("node2");
  change_nodes(lab, "add-node", "node2");
  EXPECT_EQ(knock(lab, Port::kClients, {"old"}), "refused");
  lab.start("node2");
  EXPECT_TRUE(lab.node_comes_to("node2", "up"));
}

TEST(Trust, LetsNoNodeSpeakAsAnother) {
  const Lab lab;
  change_nodes(lab, "add-node", "head");
  lab.stop("node2");
  lab.configure("node2", "[cluster]\nname = \"head\"\n");
  lab.start("node2");
  EXPECT_TRUE(
      eventually([&] { return lab.log("node2").find("Permissions Violation") != std::string::npos; }));
  const Args node{lab.file("setup/nodes/node2/cluster")};
  EXPECT_EQ(knock(lab, Port::kClients, node, "PUB bridle.from.node2 0\r\n\r\n"), "admitted");
  for (const char* say : {"PUB bridle.from.node1 0\r\n\r\n", "PUB bridle.to.node1 0\r\n\r\n",
                          "SUB bridle.to.* 1\r\n", "SUB bridle.from.node1 1\r\n"}) {
    EXPECT_EQ(knock(lab, Port::kClients, node, say), "refused") << say;
  }
  EXPECT_THAT(lab.must({"nodes"}), testing::Not(HasSubstr("head")));
}

TEST(Trust, MakesOneNodesRootNoOtherNodes) {
  const Lab lab(
      {.settings = {{"controller", "[access]\nuids = \"1000-65000\"\noperator_nodes = [\"node1\"]\n"}}});
  const RunOptions root = lab.on("node2");
  EXPECT_THAT(refusal(lab.bridle({"submit", "--", "true"}, root)), HasSubstr("uid 0"));
  EXPECT_THAT(refusal(lab.bridle({"drain", "--node", "node1"}, root)), HasSubstr("operator_nodes"));
  const std::string id = lab.submit({"--begin", "+1h", "--", "true"}, lab.on("node1", kOwner));
  EXPECT_THAT(refusal(lab.bridle({"kill", id}, root)), HasSubstr("operator_nodes"));
  lab.must({"kill", id});
}

TEST(Trust, IsCheckedAgainByTheNodeThatRunsTheJob) {
  const Lab lab({.nodes = 1, .settings = {{"nodes", "[cluster]\nuids = \"1000-59999\"\n"}}});
  const std::string id = lab.submit({"--", "touch", "ran"});
  EXPECT_EQ(lab.await_end(id)["reason"], "launch-failed");
  EXPECT_TRUE(lab.explains(id, "uid"));
  EXPECT_FALSE(lab.exists("ran"));
}

TEST(Setup, KeepsKeysSecretAndOverwritesNothing) {
  const Sandbox box;
  const auto set_up = [&](const Args& args) { return box.run(join({"bridle-controller"}, args)); };
  const Args init{"init", "site", "--server", "head", "--server", "[fd00::1]:4000", "--node", "n1"};
  EXPECT_THAT(output_of(set_up(init)), AllOf(HasSubstr("On head, as root"), HasSubstr("On n1, as root")));
  EXPECT_EQ(output_of(box.shell("find site -name '*key*' -printf '%m\\n' | sort -u")), "600");
  const std::string key = box.read("site/nodes/n1/cluster/key.pem");

  EXPECT_THAT(set_up(init).err, HasSubstr("not empty"));
  EXPECT_THAT(set_up({"add-node", "site", "n1"}).err, HasSubstr("already"));
  EXPECT_THAT(set_up({"revoke-node", "site", "n2"}).err, HasSubstr("no node n2"));
  for (const char* name : {"a.b", "*", "", "../n1"}) {
    EXPECT_THAT(set_up({"add-node", "site", name}).err, HasSubstr("cannot be a node's name"));
  }
  for (const char* server : {"head:0", "head:", "head:70000", "a b", "fd00::1", "[fd00::1"}) {
    EXPECT_THAT(set_up({"init", "new", "--server", server}).err, HasSubstr("is not a server"));
  }
  EXPECT_EQ(box.read("site/nodes/n1/cluster/key.pem"), key);
  EXPECT_FALSE(box.exists("new"));
}

}  // namespace
}  // namespace bridle::test
