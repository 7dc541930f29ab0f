#include "checkpoint/images/digest.h"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <sys/stat.h>

#include <array>

#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

constexpr size_t kShortestKey = 16;
using Sum = std::array<unsigned char, 32>;

std::string in_hex(const Sum& sum) { return fmt::format("{:02x}", fmt::join(sum, "")); }

// A sum that was never computed must not pass for one.
void require_crypto(bool worked) {
  if (!worked) {
    std::abort();
  }
}

std::string seal_of(std::string_view key, std::string_view text) {
  Sum sum{};
  require_crypto(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                      reinterpret_cast<const unsigned char*>(text.data()), text.size(), sum.data(),
                      nullptr) != nullptr);
  return in_hex(sum) + "\n";
}

// By link, so that of two at once only one wins.
Status make_key(const std::string& path, const std::string& draft) {
  Sum random{};
  if (getentropy(random.data(), random.size()) != 0) {
    return fail_errno("cannot get random bytes");
  }
  const Fd file = TRY(open_file(draft, O_WRONLY | O_CREAT | O_EXCL, 0600));
  TRY(write_all(file.get(), in_hex(random)));
  if (fsync(file.get()) != 0 || (link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST)) {
    return fail_errno("cannot make the key {}", path);
  }
  return {};
}

}  // namespace

Digest::Digest() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require_crypto(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

void Digest::add(std::string_view bytes) {
  require_crypto(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Digest::finish() {
  Sum sum{};
  require_crypto(EVP_DigestFinal_ex(context_.get(), sum.data(), nullptr) == 1);
  return in_hex(sum);
}

Result<std::string> load_key(const Order& order) {
  const std::string path = order.key_file.value_or(order.root + "/key");
  if (!order.key_file && access(path.c_str(), F_OK) != 0) {
    TRY(make_key(path, order.work_directory + "/key"));
  }
  const Fd file = TRY(open_file(path, O_RDONLY));
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || status.st_uid != 0 || (status.st_mode & 077) != 0) {
    return fail("others than root can get at the key {}; have the administrator replace it, with mode 600",
                path);
  }
  auto key = read_all(file.get());
  if (key && key->size() < kShortestKey) {
    return fail("the key {} is shorter than {} bytes; have the administrator replace it", path, kShortestKey);
  }
  return key;
}

std::string sealed(std::string_view key, std::string_view text) { return seal_of(key, text).append(text); }

std::optional<std::string_view> unsealed(std::string_view key, std::string_view bytes) {
  constexpr size_t kSealSize = 2 * sizeof(Sum) + 1;
  if (bytes.size() < kSealSize) {
    return std::nullopt;
  }
  const std::string_view text = bytes.substr(kSealSize);
  return CRYPTO_memcmp(seal_of(key, text).data(), bytes.data(), kSealSize) == 0 ? std::optional(text)
                                                                                : std::nullopt;
}

}  // namespace bridle::checkpoint
