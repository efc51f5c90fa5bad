#include "compiler/frontend/proton/Proton.h"

// clang-format off
#include "compiler/frontend/proton/ProtonDialect.cpp.inc"
#include "compiler/frontend/proton/ProtonEnums.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/frontend/proton/ProtonOps.cpp.inc"
// clang-format on

void heddle::proton::ProtonDialect::initialize() { addOperations<RecordOp>(); }
