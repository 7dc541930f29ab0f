#include "common/config/cluster_values.h"

#include <algorithm>

#include "common/util/files.h"
#include "common/util/scanner.h"
#include "common/util/text.h"

namespace bridle {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kLongestNodeName = 63;
constexpr size_t kMostListedNodes = 65536;

bool is_plain_word(std::string_view word, std::string_view punctuation) {
  return !word.empty() && std::ranges::all_of(word, [punctuation](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || punctuation.find(letter) != std::string_view::npos;
  });
}

// It becomes one part of a subject at the broker, where a dot would divide it.
Result<std::string> checked_node_name(std::string name) {
  if (name.size() > kLongestNodeName || !is_plain_word(name, "-_")) {
    return fail("{} is not a node's name; use 1 to {} letters, digits, '-' and '_'{}", quote(name),
                kLongestNodeName,
                name.find('.') == std::string::npos ? "" : ", and leave out the DNS domain");
  }
  return name;
}

Failure too_many_nodes() { return fail("it names over {} nodes; check the ranges", kMostListedNodes); }

// What is between the brackets. A range keeps the leading zeros of its first number.
Result<Names> numbers_in(std::string_view ranges) {
  Names numbers;
  for (const std::string_view range : split(ranges, ",")) {
    const size_t dash = range.find('-');
    const std::string_view from = trim(range.substr(0, dash));
    const auto first = to_number<uint32_t>(from);
    const auto last =
        dash == std::string_view::npos ? first : to_number<uint32_t>(trim(range.substr(dash + 1)));
    if (!first || !last || *first > *last || from.size() > kLongestNodeName) {
      return fail("{} is not a rising range of numbers; write it like \"node[1-8,12]\"", quote(range));
    }
    if (numbers.size() + (*last - *first) >= kMostListedNodes) {
      return too_many_nodes();
    }
    for (uint64_t number = *first; number <= *last; ++number) {
      numbers.push_back(fmt::format("{:0{}}", number, from.size()));
    }
  }
  return numbers;
}

Result<Names> each_followed_by(const Names& heads, const Names& tails) {
  if (heads.size() * tails.size() > kMostListedNodes) {
    return too_many_nodes();
  }
  Names names;
  for (const std::string& head : heads) {
    for (const std::string& tail : tails) {
      names.push_back(TRY(checked_node_name(head + tail)));
    }
  }
  return names;
}

// Takes one name or pattern, up to a comma or a space outside brackets.
Result<Names> take_node_pattern(Scanner& scanner) {
  Names names(1);
  while (true) {
    if (const std::string_view part = scanner.take_until("[, "); !part.empty()) {
      names = TRY(each_followed_by(names, Names(1, std::string(part))));
    }
    if (!scanner.take("[")) {
      return names;
    }
    const Names numbers = TRY(numbers_in(scanner.take_until("]")));
    if (!scanner.take("]") || numbers.empty()) {
      return fail("a range is empty or lacks its ']'; write it like \"node[1-8,12]\"");
    }
    names = TRY(each_followed_by(names, numbers));
  }
}

Names in_order_once(Names names) {
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Result<std::string> read_server(const TomlValue& node) {
  const std::string text = TRY(read_text(node));
  Scanner scanner(trim(text));
  scanner.take("tls://");
  const std::string_view address = scanner.rest();
  if (address.find("://") != std::string_view::npos) {
    return fail("{} does not use TLS, as all of a cluster's traffic must; begin it with tls://", quote(text));
  }
  const size_t colon = address.ends_with(']') ? std::string_view::npos : address.rfind(':');
  if (!is_plain_word(address.substr(0, colon), "-_.:[]") ||
      (colon != std::string_view::npos && to_number<uint16_t>(address.substr(colon + 1)).value_or(0) == 0)) {
    return fail("{} is not one server's address; write a list like [\"tls://head:4222\"]", quote(text));
  }
  return fmt::format("tls://{}", address);
}

}  // namespace

Result<std::string> read_node_name(const TomlValue& node) {
  return checked_node_name(std::string(trim(TRY(read_text(node)))));
}

Result<Names> read_node_list(const TomlValue& node) {
  Names names;
  for (const TomlValue& item : items_of(node)) {
    const std::string text = TRY(read_text(item));
    for (Scanner scanner(text); !scanner.done();) {
      if (scanner.take(",") || scanner.take(" ")) {
        continue;
      }
      const Names more = TRY(take_node_pattern(scanner));
      names.insert(names.end(), more.begin(), more.end());
      if (names.size() > kMostListedNodes) {
        return too_many_nodes();
      }
    }
  }
  return in_order_once(std::move(names));
}

Result<Names> read_features(const TomlValue& node) {
  Names features;
  for (const TomlValue& item : items_of(node)) {
    features.emplace_back(trim(TRY(read_text(item))));
    if (!is_plain_word(features.back(), "-_.")) {
      return fail(
          "{} is not one feature; use letters, digits, '-', '_' and '.', in a list like [\"ssd\", \"ib\"]",
          quote(features.back()));
    }
  }
  return in_order_once(std::move(features));
}

Result<Names> read_servers(const TomlValue& node) {
  Names servers;
  for (const TomlValue& item : items_of(node)) {
    servers.push_back(TRY(read_server(item)));
  }
  return servers;
}

Status check_broker_is_given(const BrokerSettings& broker) {
  if (broker.servers.empty()) {
    return fail("it needs servers, the broker's addresses, such as [\"tls://head:4222\"]");
  }
  if (broker.authority.empty()) {
    return fail("it needs authority, the path of the certificate that signed the cluster's others");
  }
  if (broker.certificate.empty()) {
    return fail("it needs certificate, the path of the one to show to the broker");
  }
  return broker.key.empty() ? fail("it needs key, the path of the certificate's private key") : Status();
}

Status check_broker_files(const BrokerSettings& broker) {
  for (const auto& [key, path] :
       {std::pair{"authority", broker.authority}, {"certificate", broker.certificate}, {"key", broker.key}}) {
    // Whoever checks the settings need not be allowed to see the key.
    if (access(path.c_str(), F_OK) != 0 && errno != EACCES) {
      return fail("{}: there is no file {}; correct the path, or copy the file there", key, quote(path));
    }
  }
  return {};
}

}  // namespace bridle
