#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <limits>
#include <vector>

namespace bridle {

// In a limit, the largest value of each type stands for "unlimited", so the tighter of two is their minimum.

using Duration = std::chrono::microseconds;
// On the wall clock.
using Time = std::chrono::sys_time<Duration>;
// On CLOCK_MONOTONIC, which means nothing after a reboot.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline Time time_now() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }
inline Instant instant_now() { return std::chrono::floor<Duration>(std::chrono::steady_clock::now()); }
inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }
inline Duration from_seconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

struct Bytes {
  int64_t count = 0;

  static constexpr Bytes max() { return {std::numeric_limits<int64_t>::max()}; }
  auto operator<=>(const Bytes&) const = default;
  Bytes operator+(Bytes other) const { return {count + other.count}; }
  Bytes operator-(Bytes other) const { return {count - other.count}; }
};

constexpr Bytes mebibytes(int64_t count) { return {count << 20}; }

// For the ratio of two of a kind.
inline double as_real(Duration duration) { return to_seconds(duration); }
inline double as_real(Bytes size) { return static_cast<double>(size.count); }

inline Duration scaled(Duration duration, double factor) {
  return std::chrono::round<Duration>(duration * factor);
}

// A number of CPUs, in thousandths.
struct Cpus {
  int64_t milli = 0;

  static constexpr Cpus max() { return {std::numeric_limits<int64_t>::max()}; }
  static constexpr Cpus whole(int64_t count) { return {count * 1000}; }
  auto operator<=>(const Cpus&) const = default;
  Cpus operator+(Cpus other) const { return {milli + other.milli}; }
  Cpus operator-(Cpus other) const { return {milli - other.milli}; }
};

inline double in_cpus(Cpus cpus) { return static_cast<double>(cpus.milli) / 1000; }
inline double as_real(Cpus cpus) { return in_cpus(cpus); }

constexpr int64_t kUnlimitedCount = std::numeric_limits<int64_t>::max();

// Logical CPU numbers, ascending, each once.
using CoreList = std::vector<int>;

}  // namespace bridle
