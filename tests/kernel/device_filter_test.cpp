#include "bpf/device_filter.h"

#include <gtest/gtest.h>
#include <sys/sysmacros.h>

#include "bpf/cgroup_programs.h"
#include "common/util/files.h"
#include "tests/support/checked.h"
#include "tests/support/test_cgroup.h"

namespace bridle::test {
namespace {

DeviceNumber zero_device() { return {.number = makedev(1, 5)}; }
DeviceNumber full_device() { return {.number = makedev(1, 7)}; }

Fd directory_of(const TestCgroup& cgroup) {
  return checked(open_file(cgroup.job().directory, O_RDONLY | O_DIRECTORY));
}

void deny(const TestCgroup& cgroup, const std::vector<DeviceNumber>& devices) {
  checked(deny_devices(directory_of(cgroup).get(), devices));
}

bool is_denied(const TestCgroup& cgroup, const std::string& path) {
  Child process([&] {
    const auto device = open_file(path, O_RDONLY);
    _exit(!device && device.error().code == EPERM ? 0 : 1);
  });
  cgroup.add(process.pid());
  process.start();
  return process.reap() == 0;
}

TEST(DeviceFilter, DeniesOnlyTheListedDevices) {
  const TestCgroup job;
  const TestCgroup other;
  std::vector<DeviceNumber> devices{{.block = true, .number = full_device().number}};
  for (unsigned minor = 0; minor < 500; ++minor) {
    devices.push_back({.number = makedev(195, minor)});
  }
  devices.push_back(zero_device());
  deny(job, devices);
  EXPECT_TRUE(is_denied(job, "/dev/zero"));
  EXPECT_FALSE(is_denied(job, "/dev/full")) << "only the block device with that number is denied";
  EXPECT_FALSE(is_denied(job, "/dev/null"));
  EXPECT_FALSE(is_denied(other, "/dev/zero"));
}

TEST(DeviceFilter, AddsToTheFiltersAbove) {
  const TestCgroup outer;
  const TestCgroup inner(&outer);
  deny(outer, {zero_device()});
  deny(inner, {full_device()});
  EXPECT_TRUE(is_denied(inner, "/dev/zero"));
  EXPECT_TRUE(is_denied(inner, "/dev/full"));
  EXPECT_FALSE(is_denied(outer, "/dev/full"));
}

TEST(DeviceFilter, CopiesOutliveTheCgroupTheyCameFrom) {
  const TestCgroup job;
  {
    const TestCgroup slice;
    const TestCgroup origin(&slice);
    deny(slice, {zero_device()});
    deny(origin, {full_device()});
    const CgroupPrograms shed = checked(programs_shed(directory_of(origin).get(), directory_of(job).get()));
    checked(add_cgroup_programs(directory_of(job).get(), shed));
    checked(add_cgroup_programs(directory_of(job).get(), shed));
  }
  EXPECT_TRUE(is_denied(job, "/dev/zero"));
  EXPECT_TRUE(is_denied(job, "/dev/full"));
  EXPECT_FALSE(is_denied(job, "/dev/null"));
}

}  // namespace
}  // namespace bridle::test
