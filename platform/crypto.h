#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

// What oarlock takes from OpenSSL.
namespace oarlock {

// AES-128 in counter mode, from a counter of 0.
class Keystream {
 public:
  static constexpr size_t kSeedBytes = 16;

  explicit Keystream(std::string_view seed);

  void Fill(std::span<uint64_t> words);

 private:
  std::shared_ptr<void> cipher_;
};

// Both as PEM.
struct Identity {
  std::string private_key;
  std::string certificate;
};

// A new key on the curve P-256, and a certificate that it has signed for itself.
Identity MakeIdentity(const std::string& name, int days);

}  // namespace oarlock
