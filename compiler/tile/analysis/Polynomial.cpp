#include "compiler/tile/analysis/Polynomial.h"

namespace heddle::tile {

static int64_t times(int64_t x, int64_t y) { return int64_t(uint64_t(x) * uint64_t(y)); }

void Polynomial::add(const Monomial &monomial, int64_t coefficient) {
  Term *term = std::ranges::lower_bound(terms, monomial, std::less(), &Term::first);
  if (term == terms.end() || term->first != monomial)
    term = terms.insert(term, {monomial, 0});
  term->second = int64_t(uint64_t(term->second) + coefficient);
  if (!term->second)
    terms.erase(term);
}

int64_t Polynomial::coefficientOf(const Monomial &monomial) const {
  const Term *term = std::ranges::find(terms, monomial, &Term::first);
  return term == terms.end() ? 0 : term->second;
}

std::optional<int64_t> Polynomial::constant() const {
  if (terms.empty())
    return 0;
  return terms.back().first.empty() ? std::optional(terms.back().second) : std::nullopt;
}

bool Polynomial::isMultipleOf(int64_t factor) const {
  return llvm::all_of(terms, [&](const Term &term) { return term.second % factor == 0; });
}

Polynomial Polynomial::partWhere(function_ref<bool(unsigned)> test) const {
  Polynomial part = *this;
  llvm::erase_if(part.terms, [&](const Term &term) { return !llvm::all_of(term.first, test); });
  return part;
}

Polynomial &Polynomial::operator+=(const Polynomial &other) {
  assert(&other != this && "adding would move the terms that are being read");
  for (const auto &[monomial, coefficient] : other.terms)
    add(monomial, coefficient);
  return *this;
}

Polynomial &Polynomial::operator-=(const Polynomial &other) {
  assert(&other != this && "subtracting would move the terms that are being read");
  for (const auto &[monomial, coefficient] : other.terms)
    add(monomial, times(coefficient, -1));
  return *this;
}

Polynomial operator*(const Polynomial &x, const Polynomial &y) {
  Polynomial product;
  for (const auto &[first, a] : x.terms)
    for (const auto &[second, b] : y.terms) {
      Polynomial::Monomial both;
      std::ranges::merge(first, second, std::back_inserter(both));
      product.add(both, times(a, b));
    }
  return product;
}

} // namespace heddle::tile
