// A polynomial in numbered atoms, whose coefficients wrap at 64 bits.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::tile {

class Polynomial {
public:
  /// The atoms of one product, in ascending order.
  using Monomial = SmallVector<unsigned, 2>;

  Polynomial(int64_t constant = 0) : Polynomial({}, constant) {}
  Polynomial(Monomial monomial, int64_t coefficient);

  /// No coefficient is zero.
  const std::map<Monomial, int64_t> &terms() const { return coefficients; }
  std::optional<int64_t> asConstant() const;
  /// The terms whose atoms all pass a test.
  Polynomial partWhere(function_ref<bool(unsigned)> test) const;

  Polynomial &operator+=(const Polynomial &other);
  Polynomial &operator-=(const Polynomial &other) { return *this += other * -1; }
  friend Polynomial operator+(Polynomial x, const Polynomial &y) { return x += y; }
  friend Polynomial operator-(Polynomial x, const Polynomial &y) { return x -= y; }
  friend Polynomial operator*(const Polynomial &x, const Polynomial &y);
  bool operator==(const Polynomial &) const = default;

private:
  std::map<Monomial, int64_t> coefficients;
};

} // namespace heddle::tile
