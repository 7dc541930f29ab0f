#include "common/text/node_ranges.h"

#include <fmt/ranges.h>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle {
namespace {

constexpr size_t kMostNodesNamed = 100'000;
constexpr size_t kMostDigits = 9;

struct NumberedName {
  std::string_view stem;
  std::string_view digits;
};

NumberedName take_apart(std::string_view name) {
  const size_t start = name.find_last_not_of("0123456789") + 1;
  return name.size() - start > kMostDigits ? NumberedName{name}
                                           : NumberedName{name.substr(0, start), name.substr(start)};
}

bool follows(std::string_view digits, std::string_view before) {
  return digits == fmt::format("{:0{}}", to_number(before).value_or(0) + 1, before.size());
}

// Each of `stems` with each number of "01-04,09".
Result<std::vector<std::string>> with_numbers(const std::vector<std::string>& stems,
                                              std::string_view ranges) {
  std::vector<std::string> names;
  for (const std::string& stem : stems) {
    for (const std::string_view range : split(ranges, ",")) {
      const std::string_view low = range.substr(0, range.find('-'));
      const auto first = to_number<uint32_t>(low);
      const auto last = to_number<uint32_t>(range.substr(range.find('-') + 1));
      if (!first || last < first) {
        return fail("{} is not a range such as 1-4", quote(range));
      }
      if (names.size() + (*last - *first) >= kMostNodesNamed) {
        return fail("it names more than {} nodes", kMostNodesNamed);
      }
      for (uint64_t number = *first; number <= *last; ++number) {
        names.push_back(fmt::format("{}{:0{}}", stem, number, low.size()));
      }
    }
  }
  return names;
}

}  // namespace

std::string format_node_ranges(std::span<const std::string> nodes) {
  std::vector<std::string> groups;
  for (size_t first = 0, end = 0; first < nodes.size(); first = end) {
    const auto [stem, digits] = take_apart(nodes[first]);
    std::vector<std::pair<std::string_view, std::string_view>> runs{{digits, digits}};
    for (end = first + 1; end < nodes.size() && !digits.empty(); ++end) {
      const NumberedName next = take_apart(nodes[end]);
      if (next.stem != stem || next.digits.empty()) {
        break;
      }
      (follows(next.digits, runs.back().second) ? runs.back() : runs.emplace_back(next.digits, "")).second =
          next.digits;
    }
    std::vector<std::string> ranges;
    ranges.reserve(runs.size());
    for (const auto& [low, high] : runs) {
      ranges.push_back(low == high ? std::string(low) : fmt::format("{}-{}", low, high));
    }
    groups.push_back(end == first + 1 ? nodes[first] : fmt::format("{}[{}]", stem, fmt::join(ranges, ",")));
  }
  return fmt::format("{}", fmt::join(groups, ","));
}

Result<std::vector<std::string>> parse_node_ranges(std::string_view text) {
  std::vector<std::string> nodes;
  std::vector<std::string> names{""};
  for (size_t at = 0; at <= text.size(); ++at) {
    const size_t end = std::min(text.find_first_of("[, \t\n", at), text.size());
    for (std::string& name : names) {
      name += text.substr(at, end - at);
    }
    at = end;
    if (text.substr(end).starts_with('[')) {
      at = text.find(']', end);
      if (at == std::string_view::npos || at == end + 1) {
        return fail("{} has a bracket with no range in it; write it like node[1-4]", quote(text));
      }
      names = TRY(with_numbers(names, text.substr(end + 1, at - end - 1)));
      continue;
    }
    std::erase(names, "");
    nodes.insert(nodes.end(), names.begin(), names.end());
    names = {""};
    if (nodes.size() > kMostNodesNamed) {
      return fail("it names more than {} nodes", kMostNodesNamed);
    }
  }
  return nodes;
}

}  // namespace bridle
