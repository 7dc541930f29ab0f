#pragma once

#include "agent/settings/schema.h"
#include "agent/settings/values.h"

// For the files that list the tables.
namespace bridle {

template <typename Table>
Table& being_read(Table& table) {
  return table;
}

template <typename Table>
Table& being_read(std::vector<Table>& tables) {
  return tables.back();
}

// A key that `read` turns into `member` of the table `kTable`.
template <auto kTable>
SettingsKey key(std::string name, auto member, auto read) {
  return {
      std::move(name), [=](const TomlValue& node, Settings& settings) {
        return read(node).map([&](auto value) { being_read(settings.*kTable).*member = std::move(value); });
      }};
}

std::vector<SettingsTable> guard_tables();

}  // namespace bridle
