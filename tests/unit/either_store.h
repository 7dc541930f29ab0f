#pragma once

#include <gtest/gtest.h>

#include "controller/store/cluster_store.h"

namespace bridle::test {

// An empty store of the controller's, in "sqlite" or in "postgres". The first of those starts a private
// server, which lasts as long as the process.
class EitherStore : public testing::TestWithParam<std::string> {
 protected:
  EitherStore();
  ~EitherStore() override;

  [[nodiscard]] controller::ClusterStore open_store() const;

  std::string directory = "/tmp/bridle-unit.XXXXXX";
  std::string postgres;  // a connection string, or else empty
};

// That of a new database on the private server.
std::string make_database();

inline auto both_stores() { return testing::Values("sqlite", "postgres"); }
inline std::string name_of_store(const testing::TestParamInfo<std::string>& info) { return info.param; }

}  // namespace bridle::test
