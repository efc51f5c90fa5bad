// The syntax of operands and of constant expressions.
#pragma once

#include "simulator/ptx/Lexer.h"
#include "simulator/ptx/Syntax.h"

namespace heddle::sim::ptx {

Operand parseOperand(Lexer &lexer, unsigned depth = 0);

/// The operands up to `closer`, which is taken too. Only in a call does `(` open a list.
std::vector<Operand> parseOperands(Lexer &lexer, std::string_view closer, unsigned depth = 0,
                                   bool isCall = false);

/// One integer literal, of at most `limit`.
uint64_t parseCount(Lexer &lexer, uint64_t limit = UINT32_MAX);

/// The bits that a literal has as a value of `type`. None if it cannot be one.
std::optional<uint64_t> literalBits(const Operand &literal, const Type &type);

} // namespace heddle::sim::ptx
