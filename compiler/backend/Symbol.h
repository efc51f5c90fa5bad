#pragma once

#include "llvm/ADT/StringExtras.h"

namespace heddle::backend {

/// A kernel's name as every assembler can spell it.
inline std::string symbolOf(llvm::StringRef name) {
  std::string symbol = name.empty() || llvm::isDigit(name[0]) || name == "_" ? "_$" : "";
  for (char c : name)
    symbol += llvm::isAlnum(c) || c == '_' ? std::string(1, c)
                                           : "_$" + llvm::toHex(llvm::StringRef(&c, 1));
  return symbol;
}

} // namespace heddle::backend
