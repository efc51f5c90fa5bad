#include "compiler/tile/analysis/Window.h"

#include "compiler/tile/ir/Kernel.h"

namespace heddle::tile {

using arith::CmpIPredicate;
using Bound = BlockDescription::Bound;

constexpr StringLiteral unknownRange =
    "its offsets depend on memory, or on arithmetic whose range is not known at launch";

Window::Window(HostCode &host, const AlignmentAnalysis &alignment, AccessInterface access)
    : access(access), scalars(host) {
  obstacle = describe(alignment);
  if (obstacle.empty() && scalars.isImpossible())
    obstacle = "an offset may be negative, or may wrap";
}

StringRef Window::describe(const AlignmentAnalysis &alignment) {
  auto op = access.getAddress().getDefiningOp<BlockOp>();
  if (!op)
    return "its addresses are not a base plus strides";
  BlockDescription block = op.describe();
  base = scalars.modular(block.base);
  for (int dim : llvm::reverse(llvm::seq<int>(int(access.getTile().getRank()))))
    dims.push_back({dim});
  for (const auto &term : block.terms)
    if (StringRef found = addTerm(term, alignment, block.bounds); !found.empty())
      return found;
  for (Dim &dim : dims)
    if (StringRef found = applyBounds(dim, block.bounds); !found.empty())
      return found;
  llvm::erase_if(dims, [&](const Dim &dim) { return sideOf(dim) == 1 && !dim.extent; });

  auto *inner = llvm::find_if(
      dims, [&](const Dim &dim) { return dim.stride == elementBytes(access.getTile()); });
  if (inner == dims.end())
    return "no dimension is contiguous";
  std::rotate(dims.begin(), inner, inner + 1);
  return shareOutOffsets();
}

/// Adds a term's value at the tile's first element to `base`, and its strides to `dims`.
StringRef Window::addTerm(const BlockDescription::Term &term, const AlignmentAnalysis &alignment,
                          SmallVectorImpl<Bound> &bounds) {
  HostCode &host = scalars.host;
  int bytes = elementBytes(access.getTile());
  Polynomial first = scalars.modular(term.start), reach;
  for (const auto &axis : term.axes) {
    Dim &dim = dims[dims.size() - 1 - axis.dim];
    Polynomial stride = scalars.modular(axis.stride);
    if (!scalars.isUniform(stride))
      return "a stride differs between programs or iterations";
    Value offset = axis.offset;
    auto unused = access->getAttrOfType<DenseI32ArrayAttr>(unusedWrapsAttr);
    if (axis.modulus && unused && llvm::is_contained(unused.asArrayRef(), dim.ofTile)) {
      bounds.push_back({axis.dim, CmpIPredicate::slt, offset, axis.modulus});
    } else if (axis.modulus) {
      // Aligned tiles wrap whole.
      if (!host.isUniform(axis.modulus) || alignment.divisibilityOf(offset) < sideOf(dim))
        return "its indices may wrap inside a tile";
      scalars.requireMultiple(host.valueOf(axis.modulus), sideOf(dim));
      ImplicitLocOpBuilder b(access.getLoc(), access);
      offset = arith::RemSIOp::create(b, offset, axis.modulus);
      if (!scalars.rangeOf(scalars.modular(offset)))
        return unknownRange;
    }
    scalars.requireOrder(host.constant(0), scalars.onHost(stride));
    dim.stride += stride * bytes;
    first += scalars.modular(offset) * stride;
    reach += stride * (sideOf(dim) - 1);
  }
  base += first * bytes;
  if (elementBytes(term.start) == 8)
    return {};
  std::optional<Scalars::Range> lowest = scalars.rangeOf(first),
                                highest = scalars.rangeOf(first + reach);
  if (!lowest || !highest)
    return unknownRange;
  scalars.requireOrder(host.constant(INT32_MIN), lowest->low);
  scalars.requireOrder(highest->high, host.constant(INT32_MAX));
  return {};
}

/// The engine's own bounds are 0 <= coordinate + i < extent.
StringRef Window::applyBounds(Dim &dim, ArrayRef<Bound> bounds) {
  std::optional<Polynomial> above, room;
  Polynomial upperFirst;
  bool isInt32 = false;
  for (const Bound &bound : bounds) {
    if (int(bound.dim) != dim.ofTile)
      continue;
    using enum CmpIPredicate;
    bool isUpper = llvm::is_contained({slt, sle, ult}, bound.predicate);
    bool isLower = llvm::is_contained({sge, sgt, ult}, bound.predicate);
    if ((!isUpper && !isLower) || (isUpper && room) || (isLower && above))
      return "its mask is not one interval in each dimension";
    Polynomial first = scalars.exact(bound.first), limit = scalars.exact(bound.limit);
    isInt32 |= bound.predicate == ult && elementBytes(bound.first) == 4;
    if (!isInt32 && !scalars.requireInt32(first + (sideOf(dim) - 1)))
      return unknownRange;
    limit += bound.predicate == sle || bound.predicate == sgt;
    if (isLower)
      above = bound.predicate == ult ? first : first - limit;
    if (isUpper) {
      room = limit - first;
      upperFirst = first - (limit - scalars.uniformPart(limit));
    }
  }
  if (!above && !room)
    return {};

  dim.coordinate = above.value_or(upperFirst);
  base -= dim.coordinate * dim.stride;
  std::optional<Scalars::Range> range;
  if (!isInt32 && !(range = scalars.requireInt32(dim.coordinate, /*natural=*/!above)))
    return unknownRange;
  if (room && !scalars.isUniform(*room + dim.coordinate))
    return "its bounds differ between programs or iterations";
  dim.extent =
      room ? scalars.onHost(*room + dim.coordinate)
           : scalars.host.apply<arith::AddIOp>(range->high, scalars.host.constant(sideOf(dim)));
  return {};
}

StringRef Window::shareOutOffsets() {
  auto give = [&](Dim &dim, const Polynomial &part) {
    Polynomial quotient = part.dividedBy(dim.stride);
    dim.coordinate += quotient;
    base -= quotient * dim.stride;
  };
  auto isPointer = [&](unsigned n) { return !scalars.atom(n).getType().isInteger(); };
  auto varies = [&](unsigned n) { return !scalars.host.isUniform(scalars.atom(n)); };
  for (const auto &[monomial, coefficient] : base.terms())
    if (llvm::any_of(monomial, isPointer) && (monomial.size() > 1 || varies(monomial[0])))
      return "its base is not one of the kernel's parameters";

  for (Dim &dim : llvm::reverse(llvm::drop_begin(dims)))
    if (!dim.extent)
      give(dim, base - base.partWhere(isPointer));
  if (!dims[0].extent)
    give(dims[0], base.partWhere(varies) - scalars.uniformPart(base.partWhere(varies)));

  std::map<Polynomial::Monomial, Polynomial> strides;
  Polynomial rest = base - scalars.uniformPart(base);
  for (const auto &[monomial, coefficient] : rest.terms()) {
    Polynomial::Monomial varying, uniform;
    std::ranges::partition_copy(monomial, std::back_inserter(varying), std::back_inserter(uniform),
                                varies);
    strides[varying] += {uniform, coefficient};
  }
  base -= rest;
  for (const auto &[monomial, stride] : strides)
    dims.push_back({-1, {monomial, 1}, stride});

  HostCode &host = scalars.host;
  for (Dim &dim : dims) {
    if (!dim.extent) {
      std::optional<Scalars::Range> range = scalars.requireInt32(dim.coordinate, /*natural=*/true);
      if (!range)
        return unknownRange;
      dim.extent = host.apply<arith::AddIOp>(range->high, host.constant(sideOf(dim)));
    }
    for (Value size : {dim.extent, scalars.onHost(dim.stride)})
      scalars.require(host.compare(CmpIPredicate::ult,
                                   host.apply<arith::SubIOp>(size, host.constant(1)),
                                   host.constant(INT32_MAX)));
  }
  return {};
}

void Window::requireCopyEngine(const AlignmentAnalysis &alignment) {
  const CopyEngine &engine = *chipOf(access).copyEngine;
  if (int(dims.size()) > engine.maxRank) {
    obstacle = "it has too many dimensions, with those for offsets that differ between programs";
    return;
  }
  // What is proved needs no test, and a factor that differs between programs cannot have one.
  auto requireAligned = [&](const Polynomial &bytes) {
    Polynomial open;
    for (const auto &[monomial, coefficient] : bytes.terms()) {
      Polynomial::Monomial uniform;
      uint64_t varying = coefficient, proved = coefficient;
      for (unsigned number : monomial) {
        Value atom = scalars.atom(number);
        int64_t factor = scf::getForInductionVarOwner(atom) ? 1 : alignment.divisibilityOf(atom);
        proved *= factor;
        if (scalars.host.isUniform(atom))
          uniform.push_back(number);
        else
          varying *= factor;
      }
      Polynomial term(uniform, int64_t(varying));
      if (proved % engine.globalAlignment && uniform == monomial)
        open += term;
      else if (proved % engine.globalAlignment)
        scalars.requireMultiple(scalars.onHost(term), engine.globalAlignment);
    }
    scalars.requireMultiple(scalars.onHost(open), engine.globalAlignment);
  };
  requireAligned(base);
  for (const Dim &dim : llvm::drop_begin(dims))
    requireAligned(dim.stride);
  int bytes = elementBytes(access.getTile());
  if (access.getRunOrDefault().vector * bytes < engine.globalAlignment)
    requireAligned(dims[0].coordinate * bytes);
  if (scalars.isImpossible())
    obstacle = "its address or a stride is not known to be a multiple of 16 bytes";
  if (!obstacle.empty() || !isa<StoreOp>(access))
    return;
  // The ISA does not say what a store does to the rest of a row's last 16 bytes.
  scalars.requireMultiple(dims[0].extent, engine.globalAlignment / bytes);
  auto isNatural = [&](const Dim &dim) {
    return bool(scalars.requireInt32(dim.coordinate, /*natural=*/true));
  };
  if (!llvm::all_of(dims, isNatural) || scalars.isImpossible())
    obstacle = "it may start before its array, or its rows do not end at a multiple of 16 bytes";
}

Value Window::endOnHost() {
  HostCode &host = scalars.host;
  Value end = scalars.onHost(base + elementBytes(access.getTile()));
  for (const Dim &dim : dims) {
    Value last = host.apply<arith::SubIOp>(dim.extent, host.constant(1));
    Value reach = host.apply<arith::MulIOp>(last, scalars.onHost(dim.stride));
    scalars.requireOrder(reach, host.constant(int64_t(1) << 56));
    end = host.apply<arith::AddIOp>(end, reach);
  }
  return end;
}

void Window::requireApartFrom(Window &other) {
  HostCode &host = scalars.host;
  Value below = host.compare(CmpIPredicate::ule, endOnHost(), other.scalars.onHost(other.base));
  Value above = host.compare(CmpIPredicate::ule, other.endOnHost(), scalars.onHost(base));
  scalars.require(host.apply<arith::OrIOp>(below, above));
  for (Value condition : other.scalars.conditions())
    scalars.require(condition);
}

} // namespace heddle::tile
