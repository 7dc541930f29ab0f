#include "common/config/values.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>
#include <set>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle {
namespace {

using Texts = std::vector<std::string>;

Failure wrong_kind(const TomlValue& node, std::string_view wanted) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"a text", "a number", "true or false", "a list", "a table", "a date"});
  return fail("it must be {}, not {}", wanted, kNames.at(static_cast<size_t>(node.kind)));
}

Result<Texts> read_list(const TomlValue& node, Result<std::string> (*read_item)(const TomlValue&)) {
  if (node.kind == TomlValue::Kind::kTable) {
    return wrong_kind(node, "a list such as [\"one\", \"two\"]");
  }
  Texts texts;
  for (const TomlValue& item : items_of(node)) {
    texts.push_back(TRY(read_item(item)));
  }
  return texts;
}

Result<std::string> read_device(const TomlValue& node) {
  std::string path = TRY(read_path(node));
  if (path.find_first_of("*?[{") != std::string::npos) {
    return fail("{} is a pattern; list each device by its own path", quote(path));
  }
  return path;
}

// Names from a directory service may have spaces in them.
Result<std::string> read_name(const TomlValue& node) {
  std::string name(trim(TRY(read_text(node))));
  if (name.find(',') != std::string::npos) {
    return fail("{} is more than one name; write a list like [\"one\", \"two\"]", quote(name));
  }
  if (name.empty() || name == "@" || name.find_first_of("%*") == 0 || printable(name) != name) {
    return fail("{} is not a name; write a user like \"ada\", and a group like \"@wheel\"", quote(name));
  }
  return name;
}

Result<std::string> read_user(const TomlValue& node) {
  std::string name = TRY(read_name(node));
  if (name.starts_with('@')) {
    return fail("{} is a group; list it under groups", quote(name));
  }
  return name;
}

Result<std::string> read_group(const TomlValue& node) {
  if (node.kind == TomlValue::Kind::kNumber) {
    return wrong_kind(node, "a group's name");
  }
  const std::string name = TRY(read_name(node));
  return name.substr(name.starts_with('@') ? 1 : 0);
}

// Emptying a list of those whom a ceiling binds must not make it bind everyone.
Result<Texts> not_empty(Texts names) {
  if (names.empty()) {
    return fail("an empty list could mean no one or everyone; name someone, or remove the key");
  }
  return names;
}

// A text for each time that the option would be given on a command line.
Result<Texts> read_uses(const TomlValue& node, const JobOption& option) {
  if (option.repeats && node.kind == TomlValue::Kind::kTable) {
    Texts pairs;
    for (const TomlValue& child : node.children) {
      pairs.push_back(child.key + '=' + TRY(read_text(child)));
    }
    return pairs;
  }
  if (option.repeats) {
    return read_list(node, read_text);
  }
  if (option.value_name == "LIST" && node.kind == TomlValue::Kind::kNumber) {
    return fail(
        "{0} could be how many or which one; for core {0} alone write \"{0}\", and for several \"0-3\"",
        node.text);
  }
  if (option.value_name == "LIST") {
    const Texts items = TRY(read_list(node, read_text));
    return Texts{fmt::format("{}", fmt::join(items, ","))};
  }
  std::string text = TRY(read_text(node));
  return Texts{std::move(text)};
}

}  // namespace

std::span<const TomlValue> items_of(const TomlValue& node) {
  return node.kind == TomlValue::Kind::kList ? std::span(node.children) : std::span(&node, 1);
}

Result<std::string> read_text(const TomlValue& node) {
  if (node.kind != TomlValue::Kind::kText && node.kind != TomlValue::Kind::kNumber) {
    return wrong_kind(node, "one value in quotes");
  }
  return node.text;
}

Result<bool> read_boolean(const TomlValue& node) {
  if (!same_word(node.text, "true") && !same_word(node.text, "false")) {
    return fail("it must be true or false");
  }
  return same_word(node.text, "true");
}

Result<size_t> read_choice(const TomlValue& node, std::span<const std::string_view> words) {
  const std::string text = TRY(read_text(node));
  const auto word = std::ranges::find_if(words, [&](auto known) { return same_word(known, trim(text)); });
  if (word == words.end()) {
    return fail("{} is not one of {}; the nearest is \"{}\"", quote(text), fmt::join(words, ", "),
                nearest_word(text, words));
  }
  return word - words.begin();
}

Result<std::string> read_path(const TomlValue& node) {
  std::string path(trim(TRY(read_text(node))));
  if (!path.starts_with('/') || path.ends_with('/') || path.size() >= PATH_MAX ||
      path.find('\0') != std::string::npos) {
    return fail("{} is not the absolute path of a file; write it in full, from /", quote(path));
  }
  return path;
}

Result<Texts> read_devices(const TomlValue& node) {
  Texts paths = TRY(read_list(node, read_device));
  std::set<std::string_view> seen;
  std::map<dev_t, std::string_view> names;
  for (const std::string& path : paths) {
    if (!seen.insert(path).second) {
      return fail("{} is listed twice; list each device once", quote(path));
    }
    if (struct stat node{}; stat(path.c_str(), &node) == 0 && S_ISCHR(node.st_mode) &&
                            !names.try_emplace(node.st_rdev, path).second) {
      return fail("{} is the same device as {}; list each device once", quote(path),
                  quote(names[node.st_rdev]));
    }
  }
  return paths;
}

Result<Texts> read_principals(const TomlValue& node) { return read_list(node, read_name); }

Result<Texts> read_users(const TomlValue& node) { return read_list(node, read_user).and_then(not_empty); }

Result<Texts> read_groups(const TomlValue& node) { return read_list(node, read_group).and_then(not_empty); }

// It is written as a number of CPUs is.
Result<double> read_factor(const TomlValue& node) {
  const std::string text = TRY(read_text(node));
  const Cpus factor = parse_cpus(text).value_or(Cpus{0});
  if (factor < Cpus::whole(1) || factor > Cpus::whole(64)) {
    return fail("{} is not a number from 1 to 64", quote(text));
  }
  return static_cast<double>(factor.milli) / 1000;
}

Result<std::pair<uid_t, uid_t>> read_uid_bounds(const TomlValue& node) {
  const std::string text = TRY(read_text(node));
  const size_t dash = text.find('-');
  const auto first = to_number<uid_t>(trim(std::string_view(text).substr(0, dash)));
  const auto last =
      dash == std::string::npos ? first : to_number<uid_t>(trim(std::string_view(text).substr(dash + 1)));
  if (!first || !last || *first > *last || *last == UINT_MAX) {
    return fail("{} is not a range of uids such as \"1000-59999\"", quote(text));
  }
  return std::pair(*first, *last);
}

Status read_option(const TomlValue& node, const JobOption& option, JobOptions& options) {
  constexpr size_t kMostUses = 4096;
  const Texts uses = TRY(read_uses(node, option));
  if (uses.size() > kMostUses) {
    return fail("it has {} items, and the most is {}", uses.size(), kMostUses);
  }
  for (const std::string& text : uses) {
    TRY(option.apply(options, text));
  }
  return option.check != nullptr ? option.check(options) : Status();
}

}  // namespace bridle
