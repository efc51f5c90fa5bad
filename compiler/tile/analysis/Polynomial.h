// A polynomial in numbered atoms, whose coefficients wrap at 64 bits.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::tile {

struct Polynomial {
  /// The atoms of one product, in ascending order.
  using Monomial = SmallVector<unsigned, 2>;
  using Term = std::pair<Monomial, int64_t>;
  /// In the order of their monomials. No coefficient is zero.
  SmallVector<Term, 2> terms;

  Polynomial(int64_t constant = 0) : Polynomial({}, constant) {}
  Polynomial(Monomial monomial, int64_t coefficient) {
    if (coefficient)
      terms.emplace_back(std::move(monomial), coefficient);
  }
  void add(const Monomial &monomial, int64_t coefficient);

  int64_t coefficientOf(const Monomial &monomial) const;
  std::optional<int64_t> constant() const;
  bool isMultipleOf(int64_t factor) const;
  /// The terms whose atoms all pass a test.
  Polynomial partWhere(function_ref<bool(unsigned)> test) const;

  Polynomial &operator+=(const Polynomial &other);
  Polynomial &operator-=(const Polynomial &other);
  bool operator==(const Polynomial &) const = default;
};

inline Polynomial operator+(Polynomial x, const Polynomial &y) { return std::move(x += y); }
inline Polynomial operator-(Polynomial x, const Polynomial &y) { return std::move(x -= y); }
Polynomial operator*(const Polynomial &x, const Polynomial &y);

} // namespace heddle::tile
