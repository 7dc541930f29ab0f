// What a job on virtual nodes sees and reaches, and who reaches it.
#include "tests/cluster/joint_lab.h"

namespace bridle::test {
namespace {

// Says what comes to its UDP port, and from where.
constexpr std::string_view kListener = R"(
import socket
s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("", 7000))
print("listening", flush=True)
while True:
    text, sender = s.recvfrom(99)
    print(text.decode(), sender[0], flush=True)
)";

// send.py TEXT ADDRESS [VNI SOURCE_PORT]: to that port, either plainly or wrapped as the job's second node
// would.
constexpr std::string_view kSender = R"(
import socket, struct, sys
text, address = sys.argv[1].encode(), sys.argv[2]
s = socket.socket(type=socket.SOCK_DGRAM)
if len(sys.argv) == 3:
    sys.exit(not s.sendto(text, (address, 7000)))
ip = struct.pack("!BBHIBBH4B4B", 0x45, 0, 28 + len(text), 0, 64, 17, 0, 198, 18, 0, 2, 198, 18, 0, 1)
ip = ip[:10] + struct.pack("!H", 0xffff - sum(struct.unpack("!10H", ip)) % 0xffff) + ip[12:]
frame = bytes.fromhex("0200c6120001 0200c6120002 0800") + ip + struct.pack("!4H", 9, 7000, 8 + len(text), 0) + text
s.bind(("", int(sys.argv[4])))
s.sendto(struct.pack("!II", 8 << 24, int(sys.argv[3]) << 8) + frame, (address, 479))
)";

TEST(PrivateNetwork, ItsNamesAddressesAndScratchDirectoriesFollowTheJob) {
  const JointLab lab(4);
  lab.write("look",
            "echo $(hostname) $BRIDLE_NODE $(hostname -I) $(getent hosts c1n1) $(cat $BRIDLE_SCRATCH/mine "
            "/dev/shm/mine)");
  const std::string id = lab.start_job(2,
                                       "bridle launch sh -c 'echo $BRIDLE_RANK | tee $BRIDLE_SCRATCH/mine "
                                       ">/dev/shm/mine'; payload mark ready await go; "
                                       "bridle launch sh look | sort; bridle left >/dev/null",
                                       {"--wall-time", "1h"});
  lab.await_pid("ready");
  const Args first = lab.nodes_of(id);
  EXPECT_EQ(lab.must({"exec", id, "--node", first.at(1), "--", "sh", "-c", "cat $BRIDLE_SCRATCH/mine"}), "1");
  lab.must({"migrate", id});
  lab.write("go", "");
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  EXPECT_THAT(lab.lines("out"), ElementsAre("c1n0 c1n0 198.18.0.1 198.18.0.2 c1n1 0 0",
                                            "c1n1 c1n1 198.18.0.2 198.18.0.2 c1n1 1 1"));
  for (const std::string& node : join(first, lab.nodes_of(id))) {
    EXPECT_EQ(output_of(lab.run(lab.inside(node, {"/usr/sbin/nft", "list", "tables"}))), "");
    EXPECT_TRUE(eventually([&] { return lab.shell("ls " + lab.file(node + ".scratch")).out.empty(); }));
  }
}

TEST(PrivateNetwork, NeitherAUserNorAnotherJobReachesIt) {
  const JointLab lab(3);
  lab.write("listen.py", kListener);
  lab.write("send.py", kSender);
  const Args on_two{"--node", "node1,node2"};
  const std::string id = lab.start_job(2, "exec python3 listen.py", on_two);
  ASSERT_TRUE(eventually([&] { return lab.lines("out").size() == 1; }));
  const Args nodes = lab.nodes_of(id);
  const std::string address = "192.0.2." + nodes.at(0).substr(4);
  const std::string table = output_of(lab.run(lab.inside(nodes.at(0), {"/usr/sbin/nft", "list", "tables"})));
  const std::string vni = table.substr(table.rfind('-') + 1);
  const Args as_user{"setpriv", "--reuid", std::to_string(kStranger)};
  const auto forge = [&](const std::string& text, const std::string& port) {
    return Args{"python3", "send.py", text, address, vni, port};
  };
  for (const std::string& node : nodes) {
    output_of(lab.run(lab.inside(node, join(as_user, forge("user", "0")))));
  }
  output_of(lab.run(lab.inside("node3", forge("root-elsewhere", "600"))));
  const std::string other = lab.submit(join(
      on_two, {"--nodes", "2", "--checkpoint", "criu", "--", "bridle", "launch", "sh", "-c",
               fmt::format("python3 send.py job 198.18.0.1; python3 send.py job {} {} 600", address, vni)}));
  EXPECT_EQ(lab.await_end(other)["exit_code"], 0);
  // This one is trusted, and shows that the others were well made.
  output_of(lab.run(lab.inside(nodes.at(1), forge("root", "600"))));
  ASSERT_TRUE(eventually([&] { return lab.lines("out").size() > 1; }));
  EXPECT_THAT(lab.lines("out"), ElementsAre("listening", "root 198.18.0.2"));
}

TEST(PrivateNetwork, TheJobReachesTheSitesServicesAsItsOwner) {
  const JointLab lab(2);
  lab.write("greeting", "hello\n");
  Process server = lab.background(lab.inside("hub", {"python3", "-u", "-m", "http.server", "8000"}));
  server.await_output("Serving");
  for (const std::string node : {"node1", "node2"}) {
    output_of(lab.run(lab.inside(
        node,
        {"/usr/sbin/nft",
         fmt::format("table inet site {{ chain out {{ type filter hook output priority 0; tcp dport 8000 "
                     "meta skuid != {} reject; }}; }}",
                     kOwner)})));
  }
  const Args job{"--nodes",
                 "2",
                 "--checkpoint",
                 "criu",
                 "--",
                 "bridle",
                 "launch",
                 "python3",
                 "-c",
                 R"py(import urllib.request as web
print(web.urlopen('http://192.0.2.254:8000/greeting').read().decode(), end=''))py"};
  EXPECT_EQ(lab.await_end(lab.submit(join({"-o", "out"}, job), lab.on("node1", kOwner)))["exit_code"], 0);
  EXPECT_EQ(lab.read("out"), "hello\nhello\n");
  EXPECT_EQ(lab.await_end(lab.submit(job, lab.on("node1", kStranger)))["exit_code"], 1);
}

TEST(PrivateNetwork, NodesThatShareAHostHaveOneToo) {
  const Lab lab({.wrapper = kOwnNetwork});
  const std::string id =
      lab.running_job({"--nodes", "2", "--each-node", "--checkpoint", "criu", "-o", "out", "--", "sh", "-c",
                       "payload await go; bridle rsh c1n1 hostname; payload await end"});
  lab.must({"checkpoint", "--vacate", id});
  lab.write("go", "");
  lab.must({"restore", id});
  EXPECT_TRUE(eventually([&] { return lab.read("out") == "c1n1\nc1n1\n"; })) << lab.must({"show", id});
  lab.write("end", "");
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
}

}  // namespace
}  // namespace bridle::test
