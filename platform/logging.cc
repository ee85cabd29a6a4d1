#include "platform/logging.h"

#include <glog/logging.h>

#include <atomic>
#include <mutex>

namespace oarlock {
namespace {

void StartGlog() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (google::IsGoogleLoggingInitialized()) return;
    FLAGS_logtostderr = true;
    google::InitGoogleLogging("oarlock");
  });
}

void LogWarning(const std::string& message) {
  StartGlog();
  LOG(WARNING) << message;
}

std::atomic<WarningHandler> warning_handler = &LogWarning;

}  // namespace

bool LogEnabled(int level) { return FLAGS_v >= level; }

void Log(const char* file, int line, std::initializer_list<Piece> message) {
  StartGlog();
  google::LogMessage(file, line).stream() << Join(message);
}

void SetWarningHandler(WarningHandler handler) { warning_handler = handler; }

void Warn(std::initializer_list<Piece> message) { warning_handler.load()(Join(message)); }

}  // namespace oarlock
