#pragma once

#include <filesystem>

#include "tests/support/agent.h"

// For tests in which the last release leaves its state to the programs that were just built.
namespace bridle::test {

// The folder with the release's bin/, lib/, include/, examples/ and `cluster`, from `tools/build release`.
std::filesystem::path release_directory();

// Replaces the sandbox's programs with those in `build`/bin, as a package would: running ones keep their
// files.
void install_programs(const Sandbox& box, const std::filesystem::path& build);

// Fails the test unless all that `before` holds is in `after` too, which may have more fields.
void expect_kept(const Json& before, const Json& after, const std::string& what);
// The same for a job's record. A live job's counters may have grown, and its gauges changed.
void expect_record_kept(const Json& before, const Json& after);

// A command that adds its job's id to the file `ran`, and then takes payload's steps.
Args noting_its_start(const Args& steps);
// Those ids. Any user's job can write to the file once `box.write("ran", "", 0666)` has made it.
Args jobs_that_started(const Sandbox& box);

// Options and a command for a job that CRIU can save. It writes numbered lines to `output`, waits for the
// file `go`, and writes some more.
Args counting_to(const std::string& output);
// Waits until it has begun.
void await_count(const Sandbox& box, const std::string& output);
// What it writes when nothing interrupts it.
std::string whole_count(const Sandbox& box);

}  // namespace bridle::test
