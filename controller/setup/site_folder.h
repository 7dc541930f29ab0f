#pragma once

#include <vector>

#include "common/util/handles.h"
#include "controller/setup/certificates.h"
#include "controller/setup/settings_texts.h"

namespace bridle::setup {

constexpr std::string_view kBridleHome = "/etc/bridle";
constexpr std::string_view kBrokerHome = "/etc/bridle-broker";

struct SitePlan {
  std::vector<Server> servers;
  bool in_place = false;  // the settings name the files where they are made, and not in /etc
};

// What `bridle-controller init` makes. It is locked for as long as this lives.
//   authority/     what only these commands need, with a file in nodes/ for each node that may connect
//   brokers/N/, controller/, nodes/NAME/     what each host gets
//   revoked/       the folders of revoked nodes
class SiteFolder {
 public:
  static Result<SiteFolder> create(const std::string& path, const SitePlan& plan);
  static Result<SiteFolder> open(const std::string& path);

  Status add_nodes(std::span<const std::string> names);
  Status revoke_node(const std::string& name);

  [[nodiscard]] const SitePlan& plan() const { return plan_; }
  [[nodiscard]] std::string broker_folder(size_t index) const;
  [[nodiscard]] std::string controller_folder() const { return root_ + "/controller"; }
  [[nodiscard]] std::string node_folder(const std::string& name) const { return root_ + "/nodes/" + name; }

 private:
  Status lock(const std::string& path);
  Status make_brokers();
  Status make_controller();
  Status make_node(const std::string& name, const std::string& identity);
  [[nodiscard]] Status write_users(const NodeIdentities& nodes) const;
  [[nodiscard]] Result<NodeIdentities> read_nodes() const;
  [[nodiscard]] std::string home(const std::string& folder, std::string_view installed) const;
  [[nodiscard]] std::string kept(std::string_view name) const;

  std::string root_;
  Fd lock_;
  SitePlan plan_;
  Credentials authority_;
};

}  // namespace bridle::setup
