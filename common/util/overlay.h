#pragma once

#include <string_view>
#include <type_traits>

namespace bridle {

// `base`, with each member that `given` has in place of its own. An empty member was not given.
template <typename Struct>
Struct overlay(Struct base, const Struct& given) {
  Struct::fields(base, [&]<typename Held>(std::string_view name, Held& held) {
    Struct::fields(given, [&]<typename Given>(std::string_view other, const Given& value) {
      if constexpr (std::is_same_v<Held, Given>) {
        held = name == other && value != Given() ? value : held;
      }
    });
  });
  return base;
}

}  // namespace bridle
