#include "common/text/unit_text.h"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <csignal>
#include <cstring>

#include "common/util/files.h"
#include "common/util/scanner.h"
#include "common/util/text.h"

// Sizes, CPUs, counts, cores and signals. Durations and times have files of their own.
namespace bridle {
namespace {

// Each is 1024 times the one before, after plain bytes.
constexpr std::string_view kSizeUnits = "KMGTP";

constexpr int64_t size_unit(size_t index) { return int64_t{1024} << (10 * index); }

Result<int64_t> read_size_unit(std::string_view text) {
  Scanner scanner(text);
  int64_t unit = 1;
  for (size_t index = 0; index < kSizeUnits.size() && unit == 1; ++index) {
    if (scanner.take(kSizeUnits.substr(index, 1))) {
      unit = size_unit(index);
      scanner.take("i");
    }
  }
  if (!scanner.done() && !same_word(scanner.rest(), "B") && !same_word(scanner.rest(), "bytes")) {
    return fail("{} is not one of the units K, M, G, T and P", quote(text));
  }
  return unit;
}

Result<Bytes> read_size(std::string_view text) {
  Scanner scanner(text);
  const std::string_view number = TRY(scanner.take_number());
  scanner.skip_spaces();
  const int64_t unit = TRY(read_size_unit(scanner.rest()));
  if (unit == 1 && number.find('.') != std::string_view::npos) {
    return fail("it has decimals but no unit, and bytes are whole");
  }
  const Bytes size{scale(number, unit)};
  if (size > kLargestSize) {
    return fail("it is too large, the most being {}", format_size(kLargestSize));
  }
  if (size.count == 0 && number.find_first_of("123456789") != std::string_view::npos) {
    return fail("it is less than a byte");
  }
  return size;
}

Result<std::string_view> read_plain_number(std::string_view text) {
  Scanner scanner(text);
  const std::string_view number = TRY(scanner.take_number());
  if (!scanner.done()) {
    return fail("{} follows the number", quote(scanner.rest()));
  }
  return number;
}

Result<Cpus> read_cpus(std::string_view text) {
  const Cpus cpus{scale(TRY(read_plain_number(text)), Cpus::whole(1).milli)};
  if (cpus > Cpus::whole(kMostCores)) {
    return fail("it is too large, the most being {}", kMostCores);
  }
  return cpus;
}

Result<int64_t> read_count(std::string_view text) {
  const std::string_view number = TRY(read_plain_number(text));
  if (number.find('.') != std::string_view::npos) {
    return fail("it has decimals");
  }
  const int64_t count = scale(number, 1);
  if (count == kUnlimitedCount) {
    return fail("it is too large");
  }
  return count;
}

Result<int> read_core(std::string_view text) {
  const auto core = to_number(trim(text));
  if (!core || *core >= kMostCores) {
    return fail("{} is not a core's number, from 0 to {}", quote(text), kMostCores - 1);
  }
  return static_cast<int>(*core);
}

Result<CoreList> read_cores(std::string_view text) {
  std::bitset<kMostCores> chosen;
  for (const std::string_view range : split(text, ",")) {
    const size_t dash = range.find('-', 1);
    const int first = TRY(read_core(range.substr(0, dash)));
    const int last = dash == std::string_view::npos ? first : TRY(read_core(range.substr(dash + 1)));
    if (last < first) {
      return fail("the range {} runs backwards", quote(range));
    }
    chosen |= std::bitset<kMostCores>().set() >> (kMostCores - 1 - last + first) << first;
  }
  CoreList cores;
  for (int core = 0; core < kMostCores; ++core) {
    if (chosen.test(core)) {
      cores.push_back(core);
    }
  }
  if (cores.empty()) {
    return fail("it is empty");
  }
  return cores;
}

std::optional<int> signal_number(std::string_view name) {
  Scanner scanner(name);
  scanner.take("SIG");
  if (scanner.take("RTMIN+")) {
    const auto offset = to_number<uint8_t>(scanner.rest());
    return offset ? std::optional(SIGRTMIN + *offset) : std::nullopt;
  }
  if (scanner.take("RTMAX-")) {
    const auto offset = to_number<uint8_t>(scanner.rest());
    return offset && SIGRTMAX - *offset >= SIGRTMIN ? std::optional(SIGRTMAX - *offset) : std::nullopt;
  }
  // The C library knows this one only as SIGPOLL.
  if (same_word(scanner.rest(), "IO")) {
    return SIGIO;
  }
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    if (same_word(format_signal(signal), fmt::format("SIG{}", scanner.rest()))) {
      return signal;
    }
  }
  return to_number<int>(name);
}

}  // namespace

bool means_unlimited(std::string_view text) { return same_word(trim(text), "unlimited"); }

Result<Bytes> parse_size(std::string_view text) {
  auto size = means_unlimited(text) ? Bytes::max() : read_size(trim(text));
  return size ? size : not_a("a size", text, size.error(), "512M, 1.5G or unlimited");
}

Result<Cpus> parse_cpus(std::string_view text) {
  auto cpus = means_unlimited(text) ? Cpus::max() : read_cpus(trim(text));
  return cpus ? cpus : not_a("a number of CPUs", text, cpus.error(), "2 or 0.5");
}

Result<int64_t> parse_count(std::string_view text) {
  auto count = means_unlimited(text) ? kUnlimitedCount : read_count(trim(text));
  return count ? count : not_a("a count", text, count.error(), "2 or 1000");
}

Result<double> parse_number(std::string_view text, double most) {
  const std::string_view digits = trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  const bool is_in_range = number >= 0 && number <= most;
  if (error != std::errc() || end != digits.end() || !is_in_range) {
    return fail("{} is not a number from 0 to {:.0f}, such as 0.5", quote(text), most);
  }
  return number;
}

Result<CoreList> parse_cores(std::string_view text) {
  auto cores = read_cores(trim(text));
  return cores ? cores : not_a("a list of cores", text, cores.error(), "0-3,8");
}

Result<int> parse_signal(std::string_view text) {
  const auto signal = signal_number(trim(text));
  if (!signal || *signal < 1 || *signal > SIGRTMAX) {
    return fail("{} is not a signal; write a name such as TERM, USR1 or RTMIN+1, or a number from 1 to {}",
                quote(text), SIGRTMAX);
  }
  return *signal;
}

std::string format_size(Bytes size) {
  if (size == Bytes::max()) {
    return "unlimited";
  }
  auto value = static_cast<double>(size.count);
  if (std::abs(value) < 1024) {
    return size.count == 0 ? "0" : fmt::format("{}B", size.count);
  }
  size_t index = 0;
  for (value /= 1024; std::abs(value) >= 1023.5 && index + 1 < kSizeUnits.size(); value /= 1024) {
    ++index;
  }
  return std::abs(value) < 100 ? fmt::format("{:.3g}{}", value, kSizeUnits[index])
                               : fmt::format("{:.0f}{}", value, kSizeUnits[index]);
}

std::string format_cpus(Cpus cpus) {
  return cpus == Cpus::max() ? "unlimited" : fmt::format("{}", static_cast<double>(cpus.milli) / 1000);
}

std::string format_exactly(Bytes size) {
  if (std::string rounded = format_size(size); parse_size(rounded) == size) {
    return rounded;
  }
  for (size_t index = kSizeUnits.size(); index-- > 0;) {
    if (size.count % size_unit(index) == 0) {
      return fmt::format("{}{}", size.count / size_unit(index), kSizeUnits[index]);
    }
  }
  return fmt::format("{}B", size.count);
}

std::string format_exactly(Cpus cpus) { return format_cpus(cpus); }

std::string format_exactly(int64_t count) {
  return count == kUnlimitedCount ? "unlimited" : std::to_string(count);
}

std::string format_cores(const CoreList& cores) {
  std::string text;
  for (auto first = cores.begin(); first != cores.end();) {
    auto last = first;
    while (last + 1 != cores.end() && last[1] == int64_t{*last} + 1) {
      ++last;
    }
    text += text.empty() ? "" : ",";
    text += first == last ? std::to_string(*first) : fmt::format("{}-{}", *first, *last);
    first = last + 1;
  }
  return text;
}

std::string format_signal(int signal) {
  if (const char* name = sigabbrev_np(signal)) {
    return fmt::format("SIG{}", name);
  }
  if (signal == SIGRTMIN || signal == SIGRTMAX) {
    return signal == SIGRTMIN ? "SIGRTMIN" : "SIGRTMAX";
  }
  if (signal > SIGRTMIN && signal < SIGRTMAX) {
    return fmt::format("SIGRTMIN+{}", signal - SIGRTMIN);
  }
  return fmt::format("SIG{}", signal);
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string counted(Cpus count, std::string_view noun) {
  return fmt::format("{} {}{}", format_cpus(count), noun, count == Cpus::whole(1) ? "" : "s");
}

}  // namespace bridle
