#include "framework/party.h"

#include <atomic>

#include "platform/errors.h"

namespace oarlock {
namespace {

std::atomic<Peers*> installed = nullptr;

}  // namespace

void SetPeers(Peers* peers) { installed = peers; }

Peers& OtherParties() {
  OARLOCK_CHECK_AS(kState, installed.load(), "it needs three parties, which oarlock.mpc connects");
  return *installed;
}

}  // namespace oarlock
