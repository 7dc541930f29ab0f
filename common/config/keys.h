#pragma once

#include <functional>
#include <set>

#include "common/config/references.h"
#include "common/config/values.h"

// Describes the tables and keys of a settings file that is read into a struct `Target`.
namespace bridle {

template <typename Target>
struct SchemaKey {
  std::string name;
  std::function<Status(const TomlValue&, Target&)> read;
  // Why a key that people will try is not allowed. Such a key has no `read`.
  std::string_view refusal;
  Referent referent = Referent::kNothing;

  // The same key, with its values marked as names of things that should exist.
  [[nodiscard]] SchemaKey naming(Referent kind) const { return {name, read, refusal, kind}; }
};

template <typename Target>
struct SchemaTable {
  std::string_view name;
  std::vector<SchemaKey<Target>> keys;
  // For a table that may repeat, as [[name]]: makes the element that its keys then fill.
  void (*append)(Target&) = nullptr;
  // For a table whose presence turns a rule on.
  void (*turn_on)(Target&) = nullptr;
  // Whether its keys agree, once all files have been read. `given` are those that some file set.
  Status (*check)(const Target&, const std::set<std::string>& given) = nullptr;
};

template <typename Table>
Table& being_read(Table& table) {
  return table;
}

template <typename Table>
Table& being_read(std::vector<Table>& tables) {
  return tables.back();
}

template <typename Outer, typename Inner>
Outer owner_of_member(Inner Outer::*member);

template <auto kFirst, auto... kRest>
auto& follow_members(auto& outer) {
  if constexpr (sizeof...(kRest) == 0) {
    return being_read(outer.*kFirst);
  } else {
    return follow_members<kRest...>(being_read(outer.*kFirst));
  }
}

// A key that `read` turns into `member` of the struct to which the members `kTable` and `kInner` lead.
template <auto kTable, auto... kInner>
auto key(std::string name, auto member, auto read) {
  using Target = decltype(owner_of_member(kTable));
  return SchemaKey<Target>{std::move(name), [=](const TomlValue& node, Target& target) {
                             return read(node).map([&](auto value) {
                               follow_members<kTable, kInner...>(target).*member = std::move(value);
                             });
                           }};
}

}  // namespace bridle
