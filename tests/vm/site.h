#pragma once

#include <gtest/gtest.h>

#include <string>

#include "tests/support/agent.h"

namespace bridle::test {

// The VM as a site runs it: the package is installed, and two users log in through sshd on loopback.
class Site : public testing::Test {
 protected:
  static void SetUpTestSuite();
  static void TearDownTestSuite();
  void SetUp() override;
  void TearDown() override;

  // Shell commands. Each of a user's is a login session of its own.
  static Outcome as_root(const std::string& script);
  static Outcome as_user(const std::string& user, const std::string& script);
  // The commands for a session without a terminal, and with one.
  static Args session(const std::string& user, const std::string& script);
  static Args login(const std::string& user, const std::string& script);
  // The output of a command of root's that must succeed.
  static std::string must(const std::string& script);

  virtual void install();
  // Their names have spaces between.
  static void add_users(const std::string& names);
  // Returns the id of the user's new detached job.
  static std::string detach(const std::string& user, const std::string& arguments);
  static Json record(const std::string& id);
  // What bridle-controller has told its user to run on one of these hosts.
  static void do_as_told(const std::string& instructions, const Args& hosts);
  static std::string service_property(const std::string& name);
};

}  // namespace bridle::test
