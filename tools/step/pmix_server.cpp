#include "tools/step/pmix_server.h"

#include <fmt/ranges.h>
#include <pmix.h>
#include <pmix_server.h>
#include <sys/eventfd.h>

#include <functional>
#include <mutex>
#include <numeric>
#include <utility>

namespace bridle::step {
namespace {

using Notification = std::function<void(const RankEvents&)>;

// The library's callbacks have no argument that could lead here.
struct Inbox {
  Fd wake{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  std::vector<Notification> notifications;
};

Inbox& inbox() {
  static Inbox only;
  return only;
}

void post(Notification notification) {
  const std::scoped_lock lock(inbox().mutex);
  inbox().notifications.push_back(std::move(notification));
  eventfd_write(inbox().wake.get(), 1);
}

pmix_status_t on_connected(const pmix_proc_t* /*rank*/, void* /*object*/, pmix_op_cbfunc_t /*done*/,
                           void* /*data*/) {
  post([](const RankEvents& events) { events.joined(); });
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t on_finalized(const pmix_proc_t* process, void* /*object*/, pmix_op_cbfunc_t /*done*/,
                           void* /*data*/) {
  post([rank = process->rank](const RankEvents& events) { events.finalized(rank); });
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t on_abort(const pmix_proc_t* process, void* /*object*/, int status, const char* /*message*/,
                       pmix_proc_t* /*victims*/, size_t /*count*/, pmix_op_cbfunc_t done, void* data) {
  post([rank = process->rank, status, done, data](const RankEvents& events) {
    events.aborted(rank, status);
    done(PMIX_SUCCESS, data);
  });
  return PMIX_SUCCESS;
}

pmix_status_t on_fence(const pmix_proc_t* ranks, size_t count, const pmix_info_t* /*info*/, size_t /*infos*/,
                       char* bytes, size_t size, pmix_modex_cbfunc_t done,
                       void* data) {  // NOLINT(readability-non-const-parameter)
  if (count != 1 || ranks->rank != PMIX_RANK_WILDCARD) {
    return PMIX_ERR_NOT_SUPPORTED;
  }
  post([own = size > 0 ? std::string(bytes, size) : std::string(), done, data](const RankEvents& events) {
    events.fence(own, [done, data](std::string all) {
      std::string* kept = std::make_unique<std::string>(std::move(all)).release();
      done(
          PMIX_SUCCESS, kept->data(), kept->size(), data,
          [](void* used) { std::default_delete<std::string>()(static_cast<std::string*>(used)); }, kept);
    });
  });
  return PMIX_SUCCESS;
}

Status check(pmix_status_t status, std::string_view attempt) {
  return status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED
             ? Status()
             : fail("PMIx cannot {}: {}", attempt, PMIx_Error_string(status));
}

// What they point to lasts as long as the process.
class Infos {
 public:
  Infos& add(const char* key, const void* value, pmix_data_type_t type) {
    PMIX_INFO_LOAD(&infos_.emplace_back(), key, value, type);
    return *this;
  }
  Infos& text(const char* key, const std::string& value) { return add(key, value.c_str(), PMIX_STRING); }
  template <typename Number = uint32_t>
  Infos& number(const char* key, int64_t value, pmix_data_type_t type = PMIX_UINT32) {
    const auto narrow = static_cast<Number>(value);
    return add(key, &narrow, type);
  }
  Infos& nested(const char* key, Infos inner) {
    const pmix_data_array_t array{PMIX_INFO, inner.size(), inner.data()};
    return add(key, &array, PMIX_DATA_ARRAY);
  }
  pmix_info_t* data() { return infos_.data(); }
  [[nodiscard]] size_t size() const { return infos_.size(); }

 private:
  std::vector<pmix_info_t> infos_;
};

std::string ranks_on(const stream::RankLayout& layout, int64_t node) {
  std::vector<int64_t> ranks(layout.ranks.at(node));
  std::iota(ranks.begin(), ranks.end(), layout.first_on(node));
  return fmt::format("{}", fmt::join(ranks, ","));
}

Status add_maps(const stream::RankLayout& layout, Infos& job) {
  std::vector<std::string> blocks;
  for (int64_t node = 0; node < std::ssize(layout.nodes); ++node) {
    blocks.push_back(ranks_on(layout, node));
  }
  char* nodes = nullptr;
  char* ranks = nullptr;
  TRY(check(PMIx_generate_regex(fmt::format("{}", fmt::join(layout.nodes, ",")).c_str(), &nodes),
            "describe the nodes"));
  TRY(check(PMIx_generate_ppn(fmt::format("{}", fmt::join(blocks, ";")).c_str(), &ranks),
            "describe the ranks"));
  job.add(PMIX_NODE_MAP, nodes, PMIX_REGEX).add(PMIX_PROC_MAP, ranks, PMIX_REGEX);
  return {};
}

Result<Infos> describe_job(const stream::RankLayout& layout, const std::string& name,
                           const std::string& directory) {
  const int64_t here = layout.own_node;
  Infos job;
  job.text(PMIX_JOBID, name)
      .text(PMIX_TMPDIR, directory)
      .text(PMIX_NSDIR, directory)
      .text(PMIX_LOCAL_PEERS, ranks_on(layout, here));
  for (const char* key : {PMIX_UNIV_SIZE, PMIX_JOB_SIZE, PMIX_MAX_PROCS, PMIX_APP_SIZE}) {
    job.number(key, layout.size());
  }
  job.number(PMIX_LOCAL_SIZE, layout.ranks.at(here)).number(PMIX_NODE_SIZE, layout.ranks.at(here));
  job.number(PMIX_NUM_NODES, std::ssize(layout.nodes)).number(PMIX_JOB_NUM_APPS, 1);
  job.number(PMIX_LOCALLDR, layout.first_on(here), PMIX_PROC_RANK);
  TRY(add_maps(layout, job));
  for (int64_t node = 0, rank = 0; node < std::ssize(layout.nodes); ++node) {
    for (int64_t local = 0; local < layout.ranks.at(node); ++local, ++rank) {
      Infos one;
      for (const char* key : {PMIX_RANK, PMIX_GLOBAL_RANK, PMIX_APP_RANK}) {
        one.number(key, rank, PMIX_PROC_RANK);
      }
      one.number<uint16_t>(PMIX_LOCAL_RANK, local, PMIX_UINT16)
          .number<uint16_t>(PMIX_NODE_RANK, local, PMIX_UINT16);
      one.number(PMIX_APPNUM, 0).number(PMIX_NODEID, node).text(PMIX_HOSTNAME, layout.nodes.at(node));
      job.nested(PMIX_PROC_DATA, std::move(one));
    }
  }
  return job;
}

}  // namespace

Result<PmixServer> PmixServer::start(const stream::RankLayout& layout, const Topology& topology,
                                     const std::string& secret, const std::string& directory,
                                     RankEvents events) {
  static pmix_server_module_t module{.client_connected = on_connected,
                                     .client_finalized = on_finalized,
                                     .abort = on_abort,
                                     .fence_nb = on_fence};
  PmixServer server;
  server.name_ = "bridle." + secret;
  server.events_ = std::move(events);
  // Its other stores keep files in shared memory, which a step that is killed would leave behind.
  setenv("PMIX_MCA_gds", "hash", 1);
  std::string source = "hwloc";
  const pmix_topology_t known{source.data(), topology.handle()};
  Infos settings;
  settings.text(PMIX_SERVER_TMPDIR, directory).text(PMIX_SYSTEM_TMPDIR, directory);
  settings.text(PMIX_HOSTNAME, layout.nodes.at(layout.own_node)).add(PMIX_TOPOLOGY2, &known, PMIX_TOPO);
  TRY(check(PMIx_server_init(&module, settings.data(), settings.size()), "start"));
  Infos job = TRY(describe_job(layout, server.name_, directory));
  pmix_proc_t all{};
  server.name_.copy(&all.nspace[0], PMIX_MAX_NSLEN);
  TRY(check(PMIx_server_register_nspace(&all.nspace[0], static_cast<int>(layout.ranks.at(layout.own_node)),
                                        job.data(), job.size(), nullptr, nullptr),
            "take the step"));
  return server;
}

Status PmixServer::add_rank(int64_t rank, std::vector<std::string>& environment) const {
  pmix_proc_t process{.rank = static_cast<pmix_rank_t>(rank)};
  name_.copy(&process.nspace[0], PMIX_MAX_NSLEN);
  char** variables = nullptr;
  TRY(check(PMIx_server_register_client(&process, getuid(), getgid(), nullptr, nullptr, nullptr),
            "take a rank"));
  TRY(check(PMIx_server_setup_fork(&process, &variables), "prepare a rank"));
  for (char** variable = variables; *variable != nullptr; ++variable) {
    environment.emplace_back(*variable);
  }
  return {};
}

int PmixServer::fd() { return inbox().wake.get(); }

void PmixServer::serve() const {
  std::unique_lock lock(inbox().mutex);
  eventfd_t count = 0;
  eventfd_read(fd(), &count);
  const std::vector<Notification> notifications = std::exchange(inbox().notifications, {});
  lock.unlock();
  for (const Notification& notification : notifications) {
    notification(events_);
  }
}

}  // namespace bridle::step
