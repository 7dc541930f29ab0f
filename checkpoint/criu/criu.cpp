#include "checkpoint/criu/criu.h"

#include <checkpoint.pb-c.h>
#include <fmt/format.h>
#include <linux/sched.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "checkpoint/criu/watchdog.h"
#include "checkpoint/isolation/embedded.h"
#include "common/proto/codec.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

constexpr int kNotifyMessage = 6;
constexpr int kVersionMessage = 10;
constexpr int kIgnoreCgroups = 0;
constexpr int kLockByNftables = 2;
constexpr int kWarningsAndErrors = 2;
constexpr int64_t kLargestDeletedFile = int64_t{1} << 30;
constexpr int kMeanwhileMsec = 50;
constexpr size_t kLargestResponse = 1 << 16;

struct RpcOptions {
  const CriuCall& call;
  int images = -1;
  int work_directory = -1;

  static void fields(auto& self, auto&& field) {
    const CriuCall& call = self.call;
    field("images_dir_fd", self.images);
    field("work_dir_fd", self.work_directory);
    field("pid", call.tree);
    field("freeze_cgroup", call.freeze_cgroup);
    field("parent_img", call.parent_images);
    field("track_mem", call.tracks_memory);
    field("leave_running", call.leave_running);
    field("lazy_pages", call.is_lazy);
    field("external", call.external);
    field("inherit_fd", call.inherited);
    field("log_file", std::string("criu.log"));
    field("log_level", kWarningsAndErrors);
    field("manage_cgroups_mode", kIgnoreCgroups);
    field("network_lock", kLockByNftables);
    field("ghost_limit", kLargestDeletedFile);
    field("notify_scripts", call.kind != CriuCall::Kind::kPreDump);
    for (const char* flag :
         {"tcp_established", "file_locks", "link_remap", "manage_cgroups", "ext_sharing", "ext_masters"}) {
      field(flag, true);
    }
  }
};

struct RpcRequest {
  int type = 0;
  std::optional<RpcOptions> options;
  std::optional<bool> notify_success;
  std::optional<bool> keep_open;

  static void fields(auto& self, auto&& field) {
    field("type", self.type);
    field("opts", self.options);
    field("notify_success", self.notify_success);
    field("keep_open", self.keep_open);
  }
};

struct RpcResponse {
  struct Notice {
    std::string stage;
    pid_t tree = 0;

    static void fields(auto& self, auto&& field) {
      field("script", self.stage);
      field("pid", self.tree);
    }
  };
  struct Version {
    std::array<int, 3> parts{};

    static void fields(auto& self, auto&& field) {
      field("major_number", self.parts[0]);
      field("minor_number", self.parts[1]);
      field("sublevel", self.parts[2]);
    }
  };

  int type = 0;
  bool success = false;
  Notice notice;
  Version version;

  static void fields(auto& self, auto&& field) {
    field("type", self.type);
    field("success", self.success);
    field("notify", self.notice);
    field("version", self.version);
  }
};

// A failure to send shows when the answer does not come.
void send_request(int socket, const RpcRequest& request) {
  const std::string bytes = codec::encode(bridle__criu_request__descriptor, request);
  send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

// CRIU's children have its socket too, so its death is seen from its pidfd.
std::optional<RpcResponse> await_response(int socket, pid_t pid, int pidfd, const CriuCall& call) {
  Watchdog watchdog(pid);
  std::array<pollfd, 3> watched{{{.fd = socket, .events = POLLIN},
                                 {.fd = pidfd, .events = POLLIN},
                                 {.fd = call.wake, .events = POLLIN}}};
  while (poll(watched.data(), watched.size(), kMeanwhileMsec) <= 0 || watched[2].revents != 0) {
    if (call.meanwhile) {
      call.meanwhile();
    }
    if (watched[0].revents != 0 || watched[1].revents != 0) {
      break;
    }
    if (call.kind != CriuCall::Kind::kRestore) {
      watchdog.look();
    }
  }
  std::string bytes(kLargestResponse, '\0');
  bytes.resize(std::max<ssize_t>(recv(socket, bytes.data(), bytes.size(), MSG_DONTWAIT), 0));
  const auto response = codec::decode<RpcResponse>(bridle__criu_response__descriptor, bytes);
  return response && !bytes.empty() ? std::optional(*response) : std::nullopt;
}

// In place of the plugins that the system has, which are for devices that no image may hold.
Result<Fd> provide_plugin(const Order& order) {
  const std::string folder = order.work_directory + "/plugins";
  const std::string link = folder + "/owner.so";
  Fd plugin = TRY(owner_plugin());
  mkdir(folder.c_str(), 0700);
  unlink(link.c_str());
  if (symlink(fmt::format("/proc/self/fd/{}", plugin.get()).c_str(), link.c_str()) != 0) {
    return fail_errno("cannot make {}", link);
  }
  std::vector<uint32_t> ids{order.owner.uid, order.owner.gid};
  ids.insert(ids.end(), order.owner.groups.begin(), order.owner.groups.end());
  setenv("BRIDLE_OWNER", fmt::format("{}", fmt::join(ids, " ")).c_str(), 1);
  setenv("CRIU_LIBS_DIR", folder.c_str(), 1);
  return plugin;
}

Status exec_criu(const Order& order, const Criu::Placement& placement, int socket) {
  const Fd log =
      TRY(open_file(order.work_directory + "/criu.log", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600));
  dup2(log.get(), STDERR_FILENO);
  setpgid(0, 0);
  for (const auto& directory : placement.v1_cgroups) {
    TRY(write_control(directory + "/tasks", "0"));
  }
  fcntl(socket, F_SETFD, 0);
  for (const auto& inherited : placement.inherited) {
    fcntl(inherited.fd, F_SETFD, 0);
  }
  const Fd plugin = TRY(provide_plugin(order));
  std::ignore = std::signal(SIGPIPE, SIG_DFL);
  setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin", 1);
  // Before 3.19, CRIU's own check of build ids moves the position in each program or library that the job
  // has open. `roll_back` checks them in its place.
  execl(order.criu.c_str(), "criu", "--file-validation", "filesize", "swrk", std::to_string(socket).c_str(),
        nullptr);
  return fail_errno("cannot run it");
}

// CRIU 3 names its sockets by the pids that it restores, which are the same in every job. So such
// restores must take turns, whichever agent they are for. Closing the file ends the turn.
Result<Fd> await_turn_to_restore(int lock) {
  Fd turn = TRY(open_file(fmt::format("/proc/self/fd/{}", lock), O_RDONLY));
  if (flock(turn.get(), LOCK_EX) != 0) {
    return fail_errno("cannot wait for other restores");
  }
  return turn;
}

}  // namespace

Result<Criu> Criu::start(const Order& order, const Placement& placement) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("cannot make a socket for CRIU");
  }
  Criu criu;
  criu.work_directory_ = order.work_directory;
  criu.socket_.reset(ends[0]);
  Fd theirs(ends[1]);
  const Fd cgroup =
      placement.cgroup.empty() ? Fd() : TRY(open_file(placement.cgroup, O_RDONLY | O_DIRECTORY));
  int pidfd = -1;
  clone_args arguments{.flags = CLONE_PIDFD | (cgroup ? CLONE_INTO_CGROUP : 0),
                       .pidfd = reinterpret_cast<uintptr_t>(&pidfd),
                       .exit_signal = SIGCHLD,
                       .cgroup = static_cast<uint64_t>(std::max(cgroup.get(), 0))};
  const auto pid = syscall(SYS_clone3, &arguments, sizeof(arguments));
  if (pid < 0) {
    return fail_errno("cannot start CRIU");
  }
  if (pid == 0) {
    std::ignore = write_all(STDERR_FILENO, exec_criu(order, placement, theirs.get()).error().message);
    _exit(1);
  }
  criu.pid_ = static_cast<pid_t>(pid);
  criu.pidfd_.reset(pidfd);
  theirs.reset();
  TRY(criu.greet(order.criu));
  return criu;
}

Criu::~Criu() {
  socket_.reset();
  if (!pidfd_) {
    return;
  }
  // Killed while it probes the kernel, it leaves a stopped child. Later, a child may have hold of the job.
  if (siginfo_t end{};
      waitid(P_PID, pid_, &end, WEXITED | WNOWAIT) == 0 && end.si_code != CLD_EXITED && !cut_short_) {
    kill(-pid_, SIGKILL);
  }
  waitpid(pid_, nullptr, 0);
}

Status Criu::greet(const std::string& program) {
  send_request(socket_.get(), {.type = kVersionMessage, .keep_open = true});
  const auto response = await_response(socket_.get(), pid_, pidfd_.get(), {});
  if (!response || !response->success) {
    const std::string said = read_file(log_path()).value_or("");
    return Failure(Error{
        fmt::format(
            "CRIU ({}) does not work on this host: {}; have the administrator install one that does", program,
            first_complaint().value_or(said.empty() ? "it stopped at once" : std::string(trim(said)))),
        EIO});
  }
  version_ = fmt::format("{}", fmt::join(response->version.parts, "."));
  return {};
}

// "(00.01) Error (criu/files.c:1): TEXT"
std::optional<std::string> Criu::first_complaint() const {
  const std::string log = read_file(log_path()).value_or("");
  for (const auto line : split(log, "\n")) {
    const size_t text = line.find("): ", line.find("Error ("));
    // It probes for optional programs, and complains of each that is missing.
    if (text != std::string_view::npos && line.find("/util.c:") == std::string_view::npos) {
      return std::string(line.substr(text + 3));
    }
  }
  return std::nullopt;
}

Status Criu::call(const CriuCall& call) {
  const Fd turn = call.kind == CriuCall::Kind::kRestore && version_.starts_with("3.")
                      ? TRY(await_turn_to_restore(call.turn))
                      : Fd();
  const Fd images = TRY(open_file(call.images, O_RDONLY | O_DIRECTORY));
  const Fd work_directory = TRY(open_file(work_directory_, O_RDONLY | O_DIRECTORY));
  send_request(socket_.get(), {.type = static_cast<int>(call.kind),
                               .options = RpcOptions{call, images.get(), work_directory.get()}});
  return converse(call);
}

Status Criu::converse(const CriuCall& call) {
  Status ours;
  // A dump has a stage before it touches the job. A pre-dump has none, and is done by a child of CRIU.
  bool has_begun = call.kind == CriuCall::Kind::kPreDump;
  std::optional<RpcResponse> response;
  while ((response = await_response(socket_.get(), pid_, pidfd_.get(), call)) &&
         response->type == kNotifyMessage) {
    has_begun = true;
    const Status staged =
        call.at_stage ? call.at_stage(response->notice.stage, response->notice.tree) : Status();
    ours = ours ? staged : ours;
    send_request(socket_.get(), {.type = kNotifyMessage, .notify_success = staged.has_value()});
  }
  if (response && response->success) {
    return ours;
  }
  const auto complaint = first_complaint();
  cut_short_ = has_begun && (!response || (ours && !complaint));
  TRY(ours);
  if (!complaint || cut_short_) {
    return Failure(Error{"CRIU stopped before it had finished", EINTR});
  }
  return Failure(Error{"CRIU says: " + *complaint, EPROTO});
}

}  // namespace bridle::checkpoint
