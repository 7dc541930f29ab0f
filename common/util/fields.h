// A struct that is sent or stored lists its members once: `BRIDLE_FIELDS(resource, soft, hard);`. That
// defines `fields(self, field)`, which calls `field("resource", self.resource)` and so on. See
// common/proto/codec.h.
#pragma once

#define BRIDLE_FIELDS(...)                                                         \
  static void fields([[maybe_unused]] auto& self, [[maybe_unused]] auto&& field) { \
    __VA_OPT__(BRIDLE_SCAN_64(BRIDLE_EACH_FIELD(__VA_ARGS__)))                     \
  }                                                                                \
  static_assert(true)

// The preprocessor has no recursion, so each further scan of the list takes one more member.
#define BRIDLE_EACH_FIELD(name, ...) \
  field(#name, self.name);           \
  __VA_OPT__(BRIDLE_NEXT_FIELD BRIDLE_CALL(__VA_ARGS__))
#define BRIDLE_NEXT_FIELD() BRIDLE_EACH_FIELD
#define BRIDLE_CALL ()
#define BRIDLE_SCAN_64(...) BRIDLE_SCAN_16(BRIDLE_SCAN_16(BRIDLE_SCAN_16(BRIDLE_SCAN_16(__VA_ARGS__))))
#define BRIDLE_SCAN_16(...) BRIDLE_SCAN_4(BRIDLE_SCAN_4(BRIDLE_SCAN_4(BRIDLE_SCAN_4(__VA_ARGS__))))
#define BRIDLE_SCAN_4(...) BRIDLE_SCAN(BRIDLE_SCAN(BRIDLE_SCAN(BRIDLE_SCAN(__VA_ARGS__))))
#define BRIDLE_SCAN(...) __VA_ARGS__
