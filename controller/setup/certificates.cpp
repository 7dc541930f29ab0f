#include "controller/setup/certificates.h"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <algorithm>

#include "common/util/handles.h"

namespace bridle::setup {
namespace {

using Certificate = Handle<X509, X509_free>;
using Key = Handle<EVP_PKEY, EVP_PKEY_free>;
using Buffer = Handle<BIO, BIO_free_all>;
using Extensions = std::vector<std::pair<int, std::string>>;

// Access ends by revocation. An expiry would only stop a whole cluster on a day that nobody remembers.
constexpr int kValidDays = 30 * 365;
// For hosts whose clocks are behind this one's.
constexpr int kBackdatedDays = 1;

Failure crypto_failure(std::string_view attempt) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  return fail("cannot {}: {}", attempt, reason != nullptr ? reason : "OpenSSL gives no reason");
}

Buffer buffer_of(const std::string& text) {
  return Buffer(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

std::string text_in(const Buffer& buffer) {
  char* data = nullptr;
  const long size = BIO_get_mem_data(buffer.get(), &data);
  return {data, static_cast<size_t>(size)};
}

bool describe(X509* certificate, const std::string& name, EVP_PKEY* key) {
  uint64_t serial = 0;
  return RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) == 1 &&
         X509_set_version(certificate, X509_VERSION_3) == 1 &&
         ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) == 1 &&
         X509_time_adj_ex(X509_getm_notBefore(certificate), -kBackdatedDays, 0, nullptr) != nullptr &&
         X509_time_adj_ex(X509_getm_notAfter(certificate), kValidDays, 0, nullptr) != nullptr &&
         X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8,
                                    reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) == 1 &&
         X509_set_pubkey(certificate, key) == 1;
}

bool extend(X509* certificate, X509* issuer, const Extensions& extensions) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  return std::ranges::all_of(extensions, [&](const auto& wanted) {
    const Handle<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, wanted.first, wanted.second.c_str()));
    return extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  });
}

// With no issuer, it signs itself.
Result<Credentials> make_credentials(const std::string& name, const Extensions& extensions, X509* issuer,
                                     EVP_PKEY* issuer_key) {
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Certificate made(X509_new());
  const Buffer certificate_text(BIO_new(BIO_s_mem()));
  const Buffer key_text(BIO_new(BIO_s_mem()));
  if (issuer == nullptr) {
    issuer = made.get();
    issuer_key = key.get();
  }
  const bool worked =
      key && made && certificate_text && key_text && describe(made.get(), name, key.get()) &&
      X509_set_issuer_name(made.get(), X509_get_subject_name(issuer)) == 1 &&
      extend(made.get(), issuer, extensions) && X509_sign(made.get(), issuer_key, EVP_sha256()) > 0 &&
      PEM_write_bio_X509(certificate_text.get(), made.get()) == 1 &&
      PEM_write_bio_PrivateKey(key_text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) == 1;
  if (!worked) {
    return crypto_failure("make a certificate for " + name);
  }
  return Credentials{text_in(certificate_text), text_in(key_text)};
}

}  // namespace

Result<Credentials> make_authority(const std::string& name) {
  return make_credentials(name,
                          {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                           {NID_key_usage, "critical,keyCertSign"},
                           {NID_subject_key_identifier, "hash"}},
                          nullptr, nullptr);
}

Result<Credentials> issue_certificate(const Credentials& authority, const CertificateOrder& order) {
  const Certificate issuer(
      PEM_read_bio_X509(buffer_of(authority.certificate).get(), nullptr, nullptr, nullptr));
  const Key key(PEM_read_bio_PrivateKey(buffer_of(authority.key).get(), nullptr, nullptr, nullptr));
  if (!issuer || !key || X509_check_private_key(issuer.get(), key.get()) != 1) {
    return fail("the authority's certificate or key is damaged; restore the folder authority from a backup");
  }
  return make_credentials(order.common_name,
                          {{NID_basic_constraints, "critical,CA:FALSE"},
                           {NID_key_usage, "critical,digitalSignature"},
                           {NID_ext_key_usage, order.purposes},
                           {NID_subject_alt_name, order.alternative_name},
                           {NID_authority_key_identifier, "keyid"}},
                          issuer.get(), key.get());
}

Result<std::string> random_hex(size_t bytes) {
  std::vector<unsigned char> random(bytes);
  if (RAND_bytes(random.data(), static_cast<int>(bytes)) != 1) {
    return crypto_failure("get random bytes");
  }
  return fmt::format("{:02x}", fmt::join(random, ""));
}

}  // namespace bridle::setup
