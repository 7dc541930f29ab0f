#include "tests/upgrade/upgrade.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>

#include "common/util/files.h"

namespace bridle::test {
namespace {

namespace fs = std::filesystem;

constexpr std::array kCounters{"cpu_seconds",        "user_seconds",         "system_seconds",
                               "wall_seconds",       "suspended_seconds",    "peak_memory_bytes",
                               "peak_swap_bytes",    "memory_byte_seconds",  "processes",
                               "minor_faults",       "major_faults",         "read_bytes",
                               "voluntary_switches", "involuntary_switches", "write_bytes"};
constexpr std::array kGauges{"memory_bytes",    "cache_bytes",    "swap_bytes", "largest_process",
                             "busiest_process", "live_processes", "history"};
constexpr std::array kQueueGauges{"estimated_start", "priority", "priority_parts", "conditions"};

// Takes those fields out of `before`, once it has seen that `after` still has them.
void set_aside(Json& before, const Json& after, std::span<const char* const> fields) {
  for (const char* field : fields) {
    EXPECT_TRUE(after.contains(field)) << field;
    before.erase(field);
  }
}

}  // namespace

fs::path release_directory() {
  const fs::path link = build_directory() / "release";
  if (!fs::exists(link)) {
    throw std::runtime_error("the release is not built: run `sudo tools/build release`");
  }
  return fs::canonical(link);
}

void install_programs(const Sandbox& box, const fs::path& build) {
  for (const auto& program : fs::directory_iterator(build / "bin")) {
    const fs::path installed = box.root() / "bin" / program.path().filename();
    fs::remove(installed);
    fs::copy_file(program, installed);
    fs::permissions(installed, fs::perms{0755});
  }
}

void expect_kept(const Json& before, const Json& after, const std::string& what) {
  if (before.is_object() && after.is_object()) {
    for (const auto& [key, value] : before.items()) {
      if (after.contains(key)) {
        expect_kept(value, after[key], fmt::format("{}.{}", what, key));
      } else {
        ADD_FAILURE() << what << " has lost " << key;
      }
    }
  } else if (before.is_array() && after.is_array() && before.size() == after.size()) {
    for (size_t index = 0; index < before.size(); ++index) {
      expect_kept(before[index], after[index], fmt::format("{}[{}]", what, index));
    }
  } else if (what.ends_with("requested_cpu_seconds")) {
    // Each job's part is rounded to the microsecond.
    EXPECT_NEAR(before.get<double>(), after.get<double>(), 1e-5) << what;
  } else {
    EXPECT_EQ(before.dump(), after.dump()) << what;
  }
}

void expect_record_kept(const Json& before, const Json& after) {
  const std::string what = fmt::format("job {} ({})", before.at("id").dump(), before.at("state").dump());
  SCOPED_TRACE(what);
  Json fixed = before;
  if (before["state"] == "running" || before["state"] == "suspended") {
    for (const char* counter : kCounters) {
      // The kernel's split of the CPU time is an estimate, and JSON's null is less than any number.
      const bool is_split =
          std::string_view(counter) == "user_seconds" || std::string_view(counter) == "system_seconds";
      EXPECT_GE(after.at(counter), is_split ? Json(0) : before.at(counter)) << counter;
    }
    set_aside(fixed, after, kCounters);
    set_aside(fixed, after, kGauges);
  } else if (before["state"] != "ended" && before["queue"].is_object()) {
    set_aside(fixed["queue"], after.at("queue"), kQueueGauges);
  }
  // A new daemon says again why a job waits.
  Json later = after;
  while (before["state"] == "queued" && later["events"].size() > before["events"].size() &&
         later["events"].back()["action"] == "queue") {
    later["events"].erase(later["events"].size() - 1);
  }
  expect_kept(fixed, later, what);
}

Args noting_its_start(const Args& steps) {
  return join({"--", "sh", "-c", "echo $BRIDLE_JOB_ID >>ran; exec payload \"$@\"", "sh"}, steps);
}

Args jobs_that_started(const Sandbox& box) {
  const std::string text = box.read("ran");
  const auto ids = split(text, "\n");
  return {ids.begin(), ids.end()};
}

Args counting_to(const std::string& output) {
  return join({"--checkpoint", "criu", "--output", output},
              noting_its_start({"count", "100", "0.01", "await", "go", "count", "20", "0"}));
}

void await_count(const Sandbox& box, const std::string& output) {
  if (!eventually([&] { return box.exists(output) && !box.read(output).empty(); })) {
    throw std::runtime_error("no job wrote to " + output);
  }
}

std::string whole_count(const Sandbox& box) {
  return box.run({"payload", "count", "100", "0", "count", "20", "0"}).out;
}

}  // namespace bridle::test
