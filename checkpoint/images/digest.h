#pragma once

#include <memory>

#include "checkpoint/formats/formats.h"

struct evp_md_ctx_st;

namespace bridle::checkpoint {

// SHA-256, in hexadecimal.
class Digest {
 public:
  Digest();
  void add(std::string_view bytes);
  [[nodiscard]] std::string finish();

 private:
  std::shared_ptr<evp_md_ctx_st> context_;
};

// The site's key or, if it has none, one that only this agent has, which is made when it is first needed.
Result<std::string> load_key(const Order& order);

// A line with the HMAC of the text, and then the text.
std::string sealed(std::string_view key, std::string_view text);
// The text, if it was sealed with that key.
std::optional<std::string_view> unsealed(std::string_view key, std::string_view bytes);

}  // namespace bridle::checkpoint
