#include "tests/unit/either_store.h"

#include <csignal>
#include <filesystem>

#include "controller/store/leadership.h"
#include "tests/support/checked.h"
#include "tests/support/process.h"

namespace bridle::test {
namespace {

class PostgresServer {
 public:
  PostgresServer() {
    constexpr uid_t kNobody = 65534;
    checked(mkdtemp(directory_.data()) != nullptr ? 0 : -1, "mkdtemp");
    RunOptions options{.directory = "/"};
    if (geteuid() == 0) {
      checked(chown(directory_.c_str(), kNobody, kNobody), "chown");
      options.user = User{kNobody};
    }
    server_.emplace(Args{"sh", "-ec",
                         R"sh(cd "$(ls -d /usr/lib/postgresql/*/bin | tail -n 1)"
                            ./initdb --pgdata "$0" --username bridle --auth trust --encoding UTF8 --no-locale --no-sync
                            exec ./postgres -D "$0" -k "$0" -h '' -F)sh",
                         directory_},
                    options);
    server_->await_output("ready to accept connections");
  }
  PostgresServer(const PostgresServer&) = delete;
  PostgresServer& operator=(const PostgresServer&) = delete;
  ~PostgresServer() {
    kill(server_->pid(), SIGQUIT);
    EXPECT_NO_THROW(server_->wait());
    std::error_code ignored;
    std::filesystem::remove_all(directory_, ignored);
  }

  std::string make_database() {
    const std::string server = fmt::format("host={} user=bridle dbname=", directory_);
    const std::string name = fmt::format("test{}", ++databases_);
    checked(checked(controller::Postgres::connect(server + "postgres", "test"))
                ->run_script("CREATE DATABASE " + name));
    return server + name;
  }

 private:
  std::string directory_ = "/tmp/bridle-postgres.XXXXXX";
  std::optional<Process> server_;
  int databases_ = 0;
};

}  // namespace

std::string make_database() {
  static PostgresServer server;
  return server.make_database();
}

EitherStore::EitherStore() : postgres(GetParam() == "postgres" ? make_database() : "") {
  checked(mkdtemp(directory.data()) != nullptr ? 0 : -1, "mkdtemp");
}

EitherStore::~EitherStore() {
  std::error_code ignored;
  std::filesystem::remove_all(directory, ignored);
}

controller::ClusterStore EitherStore::open_store() const {
  return checked(postgres.empty() ? controller::ClusterStore::open(directory + "/cluster.db")
                                  : controller::ClusterStore::open(
                                        checked(controller::connect_as_controller(postgres, "test"))));
}

}  // namespace bridle::test
