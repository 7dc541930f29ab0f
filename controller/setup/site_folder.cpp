#include "controller/setup/site_folder.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::setup {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kSecret = 0600;
constexpr mode_t kPublic = 0644;
constexpr mode_t kOpenFolder = 0755;
constexpr mode_t kClosedFolder = 0700;

bool is_there(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// Modes are set whatever the umask, since they go along with a copy.
Status make_folder(const std::string& path, mode_t mode = kOpenFolder) {
  if (mkdir(path.c_str(), mode) != 0 || chmod(path.c_str(), mode) != 0) {
    return fail_errno("cannot make the folder {}", path);
  }
  return {};
}

Status write_new(const std::string& path, std::string_view text, mode_t mode = kPublic) {
  const Fd file = TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL, mode));
  if (!write_all(file.get(), text) || fchmod(file.get(), mode) != 0 || fsync(file.get()) != 0) {
    return fail_errno("cannot write {}", path);
  }
  return {};
}

Status move_to(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0) {
    return fail_errno("cannot move {} to {}", from, to);
  }
  return {};
}

Status write_credentials(const std::string& folder, const Credentials& authority,
                         const CertificateOrder& order) {
  const Credentials issued = TRY(issue_certificate(authority, order));
  TRY(make_folder(folder));
  TRY(write_new(folder + "/authority.pem", authority.certificate));
  TRY(write_new(folder + "/certificate.pem", issued.certificate));
  return write_new(folder + "/key.pem", issued.key, kSecret);
}

std::string plan_text(const SitePlan& plan) {
  std::string text = plan.in_place ? "--in-place\n" : "";
  for (const Server& server : plan.servers) {
    text += fmt::format("{}:{}:{}\n", server.host, server.port, server.route_port);
  }
  return text;
}

Result<SitePlan> parse_plan(std::string_view text) {
  SitePlan plan;
  for (const std::string_view line : split(text)) {
    if (line == "--in-place") {
      plan.in_place = true;
    } else {
      plan.servers.push_back(TRY(parse_server(line)));
    }
  }
  return plan;
}

}  // namespace

Result<SiteFolder> SiteFolder::create(const std::string& path, const SitePlan& plan) {
  std::error_code error;
  const std::string whole = fs::absolute(path, error);
  if (plan.in_place && (whole != printable(whole) || whole.find_first_of("\"\\") != std::string::npos)) {
    return fail("settings cannot name {}; choose a path with no quote, backslash or control character",
                quote(whole));
  }
  if (!is_there(path)) {
    TRY(make_folder(path, kClosedFolder));
  }
  SiteFolder site;
  TRY(site.lock(path));
  if (!fs::is_empty(path, error)) {
    return fail("{} is not empty, and init overwrites nothing; name a new folder, or use add-node",
                quote(path));
  }
  site.plan_ = plan;
  site.authority_ = TRY(make_authority("Bridle cluster " + TRY(random_hex(4))));
  for (const char* name : {"authority", "authority/nodes", "brokers", "nodes", "revoked"}) {
    TRY(make_folder(site.root_ + "/" + name, kClosedFolder));
  }
  TRY(write_new(site.kept("certificate.pem"), site.authority_.certificate));
  TRY(write_new(site.kept("key.pem"), site.authority_.key, kSecret));
  TRY(write_new(site.kept("checkpoint.key"), TRY(random_hex(32)), kSecret));
  TRY(site.make_brokers());
  TRY(site.make_controller());
  TRY(site.write_users({}));
  // Last, so that a folder that was left half made cannot be opened.
  TRY(write_new(site.kept("plan"), plan_text(plan)));
  return site;
}

Result<SiteFolder> SiteFolder::open(const std::string& path) {
  SiteFolder site;
  TRY(site.lock(path));
  const auto plan = read_file(site.kept("plan"));
  if (!plan) {
    return fail("{}; name the folder that `bridle-controller init` made, as the user who made it",
                plan.error().message);
  }
  site.plan_ = TRY(parse_plan(*plan));
  site.authority_.certificate = TRY(read_file(site.kept("certificate.pem")));
  site.authority_.key = TRY(read_file(site.kept("key.pem")));
  return site;
}

Status SiteFolder::add_nodes(std::span<const std::string> names) {
  NodeIdentities nodes = TRY(read_nodes());
  for (const std::string& name : names) {
    if (nodes.contains(name)) {
      return fail("{} is a node already; for a new certificate, use revoke-node first", name);
    }
    if (is_there(node_folder(name))) {
      return fail("{} is in the way; remove it, since no node may connect with it", node_folder(name));
    }
    // The random part keeps a revoked certificate out when its name is used again.
    const std::string tag = TRY(random_hex(8));
    nodes[name] = fmt::format("{}@{}.node.bridle.invalid", name, tag);
  }
  for (const std::string& name : names) {
    TRY(make_node(name, nodes[name]));
  }
  return write_users(nodes);
}

Status SiteFolder::revoke_node(const std::string& name) {
  NodeIdentities nodes = TRY(read_nodes());
  const auto revoked = nodes.extract(name);
  if (!revoked) {
    return fail("there is no node {}; the nodes are the files in {}", name, kept("nodes"));
  }
  // The list comes first, so that the command can be repeated if it is cut short.
  TRY(write_users(nodes));
  if (is_there(node_folder(name))) {
    TRY(move_to(node_folder(name), root_ + "/revoked/" + revoked.mapped()));
  }
  if (unlink(kept("nodes/" + name).c_str()) != 0) {
    return fail_errno("cannot remove {}", kept("nodes/" + name));
  }
  return {};
}

std::string SiteFolder::broker_folder(size_t index) const {
  return fmt::format("{}/brokers/{}", root_, index + 1);
}

Status SiteFolder::lock(const std::string& path) {
  lock_ = TRY(open_file(path, O_RDONLY | O_DIRECTORY));
  std::error_code error;
  root_ = fs::canonical(path, error);
  if (error || flock(lock_.get(), LOCK_EX) != 0) {
    return fail_errno("cannot lock {}", path);
  }
  return {};
}

Status SiteFolder::make_brokers() {
  // Its key is not kept, so nothing else can ever join the routes.
  const Credentials routes = TRY(make_authority("Bridle routes"));
  for (size_t index = 0; index < plan_.servers.size(); ++index) {
    const std::string folder = broker_folder(index);
    const std::string name = fmt::format("Bridle broker {}", index + 1);
    const std::string host = alternative_name(plan_.servers[index]);
    TRY(write_credentials(folder, authority_, {name, host, "serverAuth"}));
    if (plan_.servers.size() > 1) {
      TRY(write_credentials(folder + "/routes", routes, {name, host, "serverAuth,clientAuth"}));
    }
    TRY(write_new(folder + "/nats-server.conf",
                  broker_settings_text(plan_.servers, index, home(folder, kBrokerHome))));
    TRY(plan_.in_place ? Status() : write_new(folder + "/unit.conf", broker_unit_text()));
  }
  return {};
}

Status SiteFolder::make_controller() {
  const std::string folder = controller_folder();
  TRY(make_folder(folder));
  TRY(make_folder(folder + "/controller.d"));
  TRY(write_credentials(folder + "/controller", authority_,
                        {"Bridle controller", fmt::format("email:{}", kControllerIdentity), "clientAuth"}));
  return write_new(folder + "/controller.toml",
                   controller_settings_text(plan_.servers, home(folder, kBridleHome) + "/controller"));
}

Status SiteFolder::make_node(const std::string& name, const std::string& identity) {
  const std::string folder = node_folder(name);
  TRY(make_folder(folder));
  TRY(write_credentials(folder + "/cluster", authority_, {name, "email:" + identity, "clientAuth"}));
  TRY(write_new(folder + "/cluster/checkpoint.key", TRY(read_file(kept("checkpoint.key"))), kSecret));
  TRY(make_folder(folder + "/bridled.d"));
  TRY(write_new(folder + "/bridled.d/cluster.toml",
                node_settings_text(name, plan_.servers, home(folder, kBridleHome) + "/cluster")));
  TRY(write_new(fmt::format("{}/{}", folder, kComputeNodeFile), compute_node_text()));
  return write_new(kept("nodes/" + name), identity + "\n");
}

Status SiteFolder::write_users(const NodeIdentities& nodes) const {
  const std::string text = users_text(nodes);
  for (size_t index = 0; index < plan_.servers.size(); ++index) {
    const std::string path = broker_folder(index) + "/users.conf";
    const std::string draft = path + ".new";
    unlink(draft.c_str());
    TRY(write_new(draft, text));
    TRY(move_to(draft, path));
  }
  return {};
}

Result<NodeIdentities> SiteFolder::read_nodes() const {
  NodeIdentities nodes;
  std::error_code error;
  for (fs::directory_iterator file(kept("nodes"), error), end; !error && file != end; file.increment(error)) {
    const std::string name = file->path().filename();
    const std::string identity = TRY(read_file(file->path()));
    if (!identity.starts_with(name + "@")) {
      return fail("{} does not hold a node's identity; remove it", file->path().string());
    }
    nodes[name] = trim(identity);
  }
  if (error) {
    return fail("cannot list {}: {}", kept("nodes"), error.message());
  }
  return nodes;
}

std::string SiteFolder::home(const std::string& folder, std::string_view installed) const {
  return plan_.in_place ? folder : std::string(installed);
}

std::string SiteFolder::kept(std::string_view name) const {
  return fmt::format("{}/authority/{}", root_, name);
}

}  // namespace bridle::setup
