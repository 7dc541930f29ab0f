#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/config/keys.h"
#include "common/config/loaded.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle {

// Gathers the settings of several files, and every mistake in them.
template <typename Target>
class SettingsLoader {
 public:
  using Table = SchemaTable<Target>;
  using Key = SchemaKey<Target>;

  SettingsLoader(std::vector<Table> schema, Target defaults)
      : schema_(std::move(schema)), settings_(std::move(defaults)) {}

  void read(const SettingsText& file) {
    path_ = file.path;
    const auto document =
        file.text.and_then([&](const std::string& text) { return parse_document(file.path, text); });
    if (!document) {
      mistakes_.push_back(document.error().message);
      return;
    }
    for (const TomlValue& node : document->children) {
      read_top_level(node);
    }
  }

  Loaded<Target> finish(SettingsTexts files) {
    for (const auto& [key, value] : last_values_) {
      take_value(*key, value);
    }
    for (const auto& [table, given] : given_) {
      const Status agree = table->check != nullptr ? table->check(settings_, given.keys) : Status();
      if (agree && table->turn_on != nullptr) {
        table->turn_on(settings_);
      }
      // After another mistake, this one may be only its consequence.
      if (!agree && mistakes_.empty()) {
        mistakes_.push_back(fmt::format("{}: {}: {}", given.place, heading(*table), agree.error().message));
      }
    }
    if (mistakes_.size() > kMostMistakesShown) {
      mistakes_.at(kMostMistakesShown) = fmt::format("and {} more", mistakes_.size() - kMostMistakesShown);
      mistakes_.resize(kMostMistakesShown + 1);
    }
    const Status status = mistakes_.empty() ? Status() : fail("{}", fmt::join(mistakes_, "\n"));
    return {std::move(settings_), status, std::move(references_), std::move(files)};
  }

 private:
  static constexpr size_t kMostMistakesShown = 50;

  struct Value {
    TomlValue node;
    std::string place;  // "FILE:LINE: [table] key"
  };

  static std::string heading(const Table& table) {
    return table.append != nullptr ? fmt::format("[[{}]]", table.name) : fmt::format("[{}]", table.name);
  }

  static bool is_list_of_tables(const TomlValue& node) {
    return node.kind == TomlValue::Kind::kList &&
           std::ranges::all_of(node.children,
                               [](const TomlValue& item) { return item.kind == TomlValue::Kind::kTable; });
  }

  // Whether a number that was refused would be read with a unit after it.
  static bool lacks_unit(const Table& table, const Key& key, const TomlValue& number) {
    Target scratch;
    if (table.append != nullptr) {
      table.append(scratch);
    }
    const auto reads_with = [&](std::string_view unit) {
      return key.read({.kind = TomlValue::Kind::kText, .text = number.text + std::string(unit)}, scratch)
          .has_value();
    };
    return number.kind == TomlValue::Kind::kNumber && (reads_with("M") || reads_with("s"));
  }

  template <typename... Args>
  void complain(const TomlValue& node, fmt::format_string<Args...> format, Args&&... args) {
    mistakes_.push_back(fmt::format("{}:{}: {}", printable(path_), node.line,
                                    fmt::format(format, std::forward<Args>(args)...)));
  }

  void read_top_level(const TomlValue& node) {
    const auto table = std::ranges::find(schema_, node.key, &Table::name);
    const bool repeats = table != schema_.end() && table->append != nullptr;
    if (node.kind != TomlValue::Kind::kTable && !is_list_of_tables(node)) {
      complain(node, "{} is outside any table; put it under {}", quote(node.key),
               tables_with(node.key).value_or("a heading such as " + heading(schema_.front())));
    } else if (table == schema_.end()) {
      complain(node, "there is no table {}; the nearest is {}", quote(node.key),
               heading(nearest_table(node.key)));
    } else if (repeats != (node.kind == TomlValue::Kind::kList)) {
      complain(node, "there may be {} of this table; write its heading as {}",
               repeats ? "several" : "only one", heading(*table));
    } else if (repeats) {
      for (const TomlValue& element : node.children) {
        table->append(settings_);
        read_table(*table, element);
      }
    } else {
      read_table(*table, node);
    }
  }

  void read_table(const Table& table, const TomlValue& values) {
    given_[&table].place = fmt::format("{}:{}", printable(path_), values.line);
    for (const TomlValue& node : values.children) {
      given_[&table].keys.insert(node.key);
      const auto key = std::ranges::find(table.keys, node.key, &Key::name);
      if (key == table.keys.end()) {
        const auto elsewhere = tables_with(node.key);
        complain(node, "{} has no key {}; the nearest is {}{}", heading(table), quote(node.key),
                 nearest_key(table, node.key),
                 elsewhere ? ", or did you mean it for " + *elsewhere + "?" : "");
      } else if (!key->read) {
        complain(node, "{} cannot be in {}: {}", key->name, heading(table), key->refusal);
      } else {
        read_value(table, *key, node);
      }
    }
  }

  // Every value is checked, but in a table that does not repeat only a key's last one takes effect. So a
  // later list replaces an earlier one, and is not added to it.
  void read_value(const Table& table, const Key& key, const TomlValue& node) {
    Target scratch;
    if (table.append != nullptr) {
      table.append(scratch);
    }
    const Value value{node,
                      fmt::format("{}:{}: {} {}", printable(path_), node.line, heading(table), key.name)};
    if (const Status read = key.read(node, scratch); !read) {
      mistakes_.push_back(fmt::format("{}: {}{}", value.place, read.error().message,
                                      lacks_unit(table, key, node) ? " (give it a unit, in quotes)" : ""));
    } else if (table.append == nullptr) {
      last_values_[&key] = value;
    } else {
      take_value(key, value);
    }
  }

  void take_value(const Key& key, const Value& value) {
    if (const Status read = key.read(value.node, settings_); !read) {
      mistakes_.push_back(fmt::format("{}: {}", value.place, read.error().message));
      return;
    }
    for (const TomlValue& item : items_of(value.node)) {
      if (key.referent != Referent::kNothing) {
        references_.push_back({value.place, key.referent, std::string(trim(item.text))});
      }
      if (key.referent == Referent::kProgram) {
        break;
      }
    }
  }

  [[nodiscard]] const Table& nearest_table(std::string_view name) const {
    std::vector<std::string_view> names;
    std::ranges::transform(schema_, std::back_inserter(names), &Table::name);
    return *std::ranges::find(schema_, nearest_word(name, names), &Table::name);
  }

  static std::string_view nearest_key(const Table& table, std::string_view name) {
    std::vector<std::string_view> names;
    for (const Key& key : table.keys) {
      if (key.read) {
        names.emplace_back(key.name);
      }
    }
    return nearest_word(name, names);
  }

  // "[defaults] or [[limits]]"
  [[nodiscard]] std::optional<std::string> tables_with(std::string_view name) const {
    std::vector<std::string> headings;
    for (const Table& table : schema_) {
      if (std::ranges::any_of(table.keys, [name](const auto& key) { return key.read && key.name == name; })) {
        headings.push_back(heading(table));
      }
    }
    return headings.empty() ? std::nullopt : std::optional(fmt::format("{}", fmt::join(headings, " or ")));
  }

  struct Given {
    std::string place;  // of its last heading
    std::set<std::string> keys;
  };

  std::vector<Table> schema_;
  std::string path_;
  Target settings_;
  std::map<const Key*, Value> last_values_;
  std::map<const Table*, Given> given_;
  std::vector<std::string> mistakes_;
  std::vector<Reference> references_;
};

template <typename Target>
Loaded<Target> load_by_schema(std::vector<SchemaTable<Target>> schema, Target defaults, SettingsTexts files) {
  SettingsLoader<Target> loader(std::move(schema), std::move(defaults));
  for (const SettingsText& file : files) {
    loader.read(file);
  }
  return loader.finish(std::move(files));
}

}  // namespace bridle
