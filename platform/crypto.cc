#include "platform/crypto.h"

#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <algorithm>

#include "platform/errors.h"
#include "platform/function_ref.h"

namespace oarlock {
namespace {

void Require(bool succeeded, std::string_view what) {
  OARLOCK_CHECK_AS(kState, succeeded, "OpenSSL could not ", what);
}

// The library's folder of settings is one of the machine that built it.
void StartOpenSsl() {
  Require(OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr) == 1,
          "start");
}

std::string AsPem(FunctionRef<int(BIO*)> write) {
  const std::shared_ptr<BIO> memory(BIO_new(BIO_s_mem()), BIO_free);
  Require(memory && write(memory.get()) == 1, "write PEM");
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(memory.get(), &text));
  return {text, size};
}

}  // namespace

Keystream::Keystream(std::string_view seed) {
  OARLOCK_CHECK(seed.size() == kSeedBytes, "a seed must have ", kSeedBytes, " bytes, but got ",
                seed.size());
  StartOpenSsl();
  const std::shared_ptr<EVP_CIPHER_CTX> cipher(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  const auto* key = reinterpret_cast<const unsigned char*>(seed.data());
  const unsigned char counter[16] = {};
  Require(cipher && EVP_EncryptInit_ex(cipher.get(), EVP_aes_128_ctr(), nullptr, key, counter) == 1,
          "start AES");
  cipher_ = cipher;
}

void Keystream::Fill(std::span<uint64_t> words) {
  static constexpr unsigned char kZeros[8192] = {};
  auto* bytes = reinterpret_cast<unsigned char*>(words.data());
  for (size_t at = 0; at < words.size_bytes(); at += sizeof kZeros) {
    const auto size = static_cast<int>(std::min(sizeof kZeros, words.size_bytes() - at));
    int written = 0;
    const int status = EVP_EncryptUpdate(static_cast<EVP_CIPHER_CTX*>(cipher_.get()), bytes + at,
                                         &written, kZeros, size);
    Require(status == 1 && written == size, "run AES");
  }
}

Identity MakeIdentity(const std::string& name, int days) {
  StartOpenSsl();
  const std::shared_ptr<EVP_PKEY> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const std::shared_ptr<X509> owned(X509_new(), X509_free);
  const std::shared_ptr<X509_NAME> subject(X509_NAME_new(), X509_NAME_free);
  Require(key && owned && subject, "make a key");
  X509* certificate = owned.get();
  const auto* text = reinterpret_cast<const unsigned char*>(name.c_str());
  // It holds from yesterday, as clocks differ.
  Require(X509_NAME_add_entry_by_txt(subject.get(), "CN", MBSTRING_UTF8, text, -1, -1, 0) == 1 &&
              X509_set_version(certificate, X509_VERSION_3) == 1 &&
              ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) == 1 &&
              X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr &&
              X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, nullptr) != nullptr &&
              X509_set_subject_name(certificate, subject.get()) == 1 &&
              X509_set_issuer_name(certificate, subject.get()) == 1 &&
              X509_set_pubkey(certificate, key.get()) == 1 &&
              X509_sign(certificate, key.get(), EVP_sha256()) > 0,
          "make a certificate");
  return {AsPem([&](BIO* to) {
            return PEM_write_bio_PrivateKey(to, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          }),
          AsPem([&](BIO* to) { return PEM_write_bio_X509(to, certificate); })};
}

}  // namespace oarlock
