// The dialects that read what Gluon makes: Triton's IR with layouts, shared memory and mbarriers.
#pragma once

#include "compiler/frontend/triton/Triton.h"

// clang-format off
#include "compiler/frontend/gluon/NvidiaDialect.h.inc"
#include "compiler/frontend/gluon/AmdDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/frontend/gluon/GluonAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/frontend/gluon/GluonTypes.h.inc"
#define GET_OP_CLASSES
#include "compiler/frontend/gluon/GluonOps.h.inc"
// clang-format on
