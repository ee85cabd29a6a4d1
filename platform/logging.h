#pragma once

#include <string>

#include "platform/text.h"

namespace oarlock {

// glog's VLOG, behind a header that is cheap to include. FLAGS_v sets the level; 0 is silent.
bool LogEnabled(int level);
void Log(const char* file, int line, std::initializer_list<Piece> message);

#define OARLOCK_VLOG(level, ...) \
  (::oarlock::LogEnabled(level) ? ::oarlock::Log(__FILE__, __LINE__, {__VA_ARGS__}) : void())

// Warnings go to the log until a handler takes them, as Python's does. A handler may throw.
using WarningHandler = void (*)(const std::string&);
void SetWarningHandler(WarningHandler handler);
void Warn(std::initializer_list<Piece> message);

}  // namespace oarlock
