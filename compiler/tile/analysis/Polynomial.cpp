#include "compiler/tile/analysis/Polynomial.h"

namespace heddle::tile {

Polynomial::Polynomial(Monomial monomial, int64_t coefficient) {
  if (coefficient)
    coefficients.emplace(std::move(monomial), coefficient);
}

std::optional<int64_t> Polynomial::asConstant() const {
  if (coefficients.empty())
    return 0;
  const auto &[monomial, coefficient] = *coefficients.rbegin();
  return monomial.empty() ? std::optional(coefficient) : std::nullopt;
}

Polynomial Polynomial::partWhere(function_ref<bool(unsigned)> test) const {
  Polynomial part = *this;
  std::erase_if(part.coefficients,
                [&](const auto &term) { return !llvm::all_of(term.first, test); });
  return part;
}

Polynomial &Polynomial::operator+=(const Polynomial &other) {
  for (const auto &[monomial, coefficient] : other.coefficients) {
    int64_t &sum = coefficients[monomial];
    if (!(sum = int64_t(uint64_t(sum) + uint64_t(coefficient))))
      coefficients.erase(monomial);
  }
  return *this;
}

Polynomial operator*(const Polynomial &x, const Polynomial &y) {
  Polynomial product;
  for (const auto &[first, a] : x.coefficients)
    for (const auto &[second, b] : y.coefficients) {
      Polynomial::Monomial both;
      std::ranges::merge(first, second, std::back_inserter(both));
      product += {both, int64_t(uint64_t(a) * uint64_t(b))};
    }
  return product;
}

} // namespace heddle::tile
