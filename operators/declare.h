#pragma once

// All that a file of op declarations needs.
#include "framework/registry.h"
#include "operators/expr.h"
#include "operators/rules.h"
