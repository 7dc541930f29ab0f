#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "bpf/sampler.h"
#include "tests/support/checked.h"
#include "tests/support/sandbox.h"
#include "tests/support/test_cgroup.h"

namespace bridle::test {

inline double in_mebibytes(const std::optional<Bytes>& bytes) {
  return static_cast<double>(bytes.value().count) / static_cast<double>(mebibytes(1).count);
}

// A sampler that watches one job.
class SamplerFixture : public testing::Test {
 protected:
  explicit SamplerFixture(std::string_view kind) : kind_(kind) {
    open_sampler();
    checked(sampler->watch(cgroup.job()));
  }
  ~SamplerFixture() override { remove_bpf_pins(place); }

  void open_sampler() { sampler = kind_ == "bpf" ? checked(open_bpf_sampler(place)) : open_proc_sampler(); }

  [[nodiscard]] Args payload(const Args& steps) const {
    return join({sandbox.root() / "bin/payload"}, steps);
  }

  void lead(Child& leader, const TestCgroup& job) const {
    job.add(leader.pid());
    checked(sampler->mark_leader(job.group(), leader.pidfd()));
    leader.start();
  }

  [[nodiscard]] Measurement measure(const TestCgroup& job) const {
    return checked(sampler->measure(std::array{job.group()})).at(job.group());
  }

  [[nodiscard]] Measurement finish(const Child& leader, const TestCgroup& job) const {
    leader.await_exit();
    EXPECT_TRUE(eventually([&] { return job.is_empty(); }));
    return checked(sampler->finish(job.group()));
  }

  // Runs a command or a function as the job, to its end.
  [[nodiscard]] Measurement run(const auto& work) const {
    Child leader(work);
    lead(leader, cgroup);
    return finish(leader, cgroup);
  }

  void await_file(std::string_view name) const {
    ASSERT_TRUE(eventually([&] { return sandbox.exists(name); })) << name;
  }

  Sandbox sandbox;
  TestCgroup cgroup;
  PinPlace place{.instance = fmt::format("test-{}", getpid()), .private_mount = sandbox.root() / "bpf"};
  std::unique_ptr<Sampler> sampler;

 private:
  std::string kind_;
};

class BpfSampler : public SamplerFixture {
 protected:
  BpfSampler() : SamplerFixture("bpf") {}
};

}  // namespace bridle::test
