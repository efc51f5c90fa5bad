#include "compiler/tile/analysis/Window.h"

#include "compiler/tile/ir/Kernel.h"

namespace heddle::tile {

using enum arith::CmpIPredicate;

constexpr StringLiteral noInterval = "its mask is not one interval in each dimension";
constexpr StringLiteral unaligned =
    "its address or a bound is not known to be a multiple of 16 bytes";
constexpr StringLiteral badStride =
    "TMA needs this access's strides to be positive, and its tile to span less than 2^31 elements";

Window::Window(HostCode &host, const AlignmentAnalysis &alignment, AccessInterface access)
    : access(access), scalars(host, /*lowBitsOnly=*/true), alignment(alignment) {
  obstacle = describe();
  if (obstacle.empty() && scalars.isImpossible())
    obstacle = "a stride is not a positive multiple of 16 bytes";
}

bool Window::hasUnusedWrap(const BlockDescription::Axis &axis) const {
  auto unused = access->getAttrOfType<DenseI32ArrayAttr>(unusedWrapsAttr);
  return axis.modulus && unused && llvm::is_contained(unused.asArrayRef(), int32_t(axis.dim));
}

bool Window::isAligned() const {
  AccessInterface op = access;
  Run run = op.getRunOrDefault();
  auto measured = op->getAttrOfType<RunAttr>("run");
  return run.dim == dims[0].ofTile && !(measured && measured.getRagged()) &&
         run.vector * elementBytes(op.getTile()) >= chipOf(op).tma->globalAlignment;
}

StringRef Window::describe() {
  auto op = access.getAddress().getDefiningOp<BlockOp>();
  if (!op)
    return "its addresses are not a base plus strides";
  if (access.getMask() && !access.getMask().getDefiningOp<SplatOp>())
    return noInterval;
  HostCode &host = scalars.host;
  RankedTensorType tile = access.getTile();
  BlockDescription block = op.describe();
  for (unsigned dim : llvm::reverse(llvm::seq(unsigned(tile.getRank()))))
    if (tile.getDimSize(dim) > 1)
      dims.push_back({.ofTile = dim, .side = tile.getDimSize(dim), .stride = host.constant(0)});
  if (int(dims.size() + addressStrides.size()) > chipOf(access).tma->maxRank)
    return "it has more than three dimensions";
  for (const auto &term : block.terms)
    for (const auto &axis : term.axes)
      if (StringRef found = addAxis(axis); !found.empty())
        return found;
  for (const Bound &bound : block.bounds)
    if (StringRef found = addBound(bound); !found.empty())
      return found;

  auto *inner = llvm::find_if(
      dims, [&](const Dim &dim) { return getConstantIntValue(dim.stride) == elementBytes(tile); });
  if (inner == dims.end())
    return "no dimension is contiguous";
  std::rotate(dims.begin(), inner, inner + 1);
  for (Dim &dim : dims) {
    if (StringRef found = chooseExtent(dim); !found.empty())
      return found;
    // A 32-bit term must be able to span the tile, with its other dimensions.
    int64_t most = INT32_MAX / (dim.isNarrow ? int64_t(dims.size()) * dim.side : 1);
    scalars.failure = badStride;
    scalars.requireOrder(host.constant(1), dim.stride);
    scalars.requireOrder(dim.stride, host.constant(most * elementBytes(tile)));
  }
  return requireAlignment(block);
}

StringRef Window::addAxis(const BlockDescription::Axis &axis) {
  HostCode &host = scalars.host;
  auto *dim = llvm::find_if(dims, [&](const Dim &each) { return each.ofTile == axis.dim; });
  if (dim == dims.end())
    return {};
  if (!host.isUniform(axis.stride))
    return "a stride differs between programs or iterations";
  Value stride = host.valueOf(axis.stride);
  dim->isNarrow |= elementBytes(axis.stride) < 8;
  scalars.failure = badStride;
  scalars.require(host.compare(ult, stride, host.constant(INT32_MAX)));
  dim->stride = host.apply<arith::AddIOp>(
      host.apply<arith::MulIOp>(stride, host.constant(elementBytes(access.getTile()))),
      dim->stride);
  if (hasUnusedWrap(axis))
    return addBound({axis.dim, slt, axis.offset, axis.modulus});
  if (!axis.modulus)
    return {};
  // If the offset and the modulus are multiples of the side, no tile straddles the wrap.
  if (!host.isUniform(axis.modulus) || alignment.divisibilityOf(axis.offset) < dim->side)
    return "its indices may wrap inside a tile";
  scalars.failure = "TMA needs the divisor in this access's `%` to be a multiple of its tile";
  scalars.requireOrder(host.constant(1), host.valueOf(axis.modulus));
  scalars.requireMultiple(host.valueOf(axis.modulus), dim->side);
  return {};
}

StringRef Window::addBound(const Bound &bound) {
  auto *dim = llvm::find_if(dims, [&](const Dim &each) { return each.ofTile == bound.dim; });
  if (dim == dims.end())
    wholeBounds.push_back(bound);
  else if (llvm::is_contained({slt, sle, ult}, bound.predicate))
    dim->uppers.push_back(bound);
  else if (llvm::is_contained({sge, sgt}, bound.predicate) && !dim->lower)
    dim->lower = bound;
  else
    return noInterval;
  return {};
}

StringRef Window::chooseExtent(Dim &dim) {
  HostCode &host = scalars.host;
  scalars.failure = "TMA needs this access's extents to lie between 1 and 2^31";
  dim.extent = host.constant(openExtent);
  if (dim.lower && isa<StoreOp>(access))
    return "it may start before its array";
  const Bound *upper = dim.uppers.size() == 1 ? &dim.uppers[0] : nullptr;
  bool isKnown = upper && host.isUniform(upper->limit);
  if (dim.lower && !dim.uppers.empty()) {
    if (!isKnown || upper->predicate == ult || upper->first != dim.lower->first ||
        !host.isUniform(dim.lower->limit))
      return "it has two bounds in one dimension, whose distance the host cannot know";
    for (Value limit : {upper->limit, dim.lower->limit})
      if (elementBytes(limit) > 4) {
        scalars.requireOrder(host.constant(INT32_MIN), host.valueOf(limit));
        scalars.requireOrder(host.valueOf(limit), host.constant(INT32_MAX));
      }
    dim.extent = host.apply<arith::AddIOp>(
        host.apply<arith::SubIOp>(host.valueOf(upper->limit), host.valueOf(dim.lower->limit)),
        host.constant((upper->predicate == sle) - (dim.lower->predicate == sgt)));
    dim.isTrue = true;
  } else if (isKnown && upper->predicate == ult && elementBytes(upper->first) == 4) {
    dim.extent = host.valueOf(upper->limit);
    dim.isTrue = true;
  }
  if (dim.isTrue) {
    scalars.requireOrder(host.constant(1), dim.extent);
    scalars.requireOrder(dim.extent, host.constant(INT32_MAX));
    return {};
  }
  // Such a tile would be right, but would be moved element by element.
  auto mayStartEarly = [&](const Bound &bound) {
    return bound.predicate == ult && llvm::any_of(scalars.modular(bound.first).terms,
                                                  [](auto &term) { return term.second < 0; });
  };
  return llvm::any_of(dim.uppers, mayStartEarly) ? "it may start before an array of unknown extent"
                                                 : "";
}

/// What is proved needs no test, and a factor that differs between programs cannot have one.
bool Window::requireMultiple(const Polynomial &value, int64_t powerOfTwo) {
  Polynomial open;
  for (const auto &[monomial, coefficient] : value.terms) {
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
    if (proved % powerOfTwo && uniform == monomial)
      open += term;
    else if (proved % powerOfTwo)
      scalars.requireMultiple(scalars.onHost(term), powerOfTwo);
  }
  scalars.requireMultiple(scalars.onHost(open), powerOfTwo);
  return !scalars.isImpossible();
}

StringRef Window::requireAlignment(const BlockDescription &block) {
  HostCode &host = scalars.host;
  int bytes = elementBytes(access.getTile()), unit = chipOf(access).tma->globalAlignment;
  scalars.failure =
      "TMA needs this access's rows to start, and a store's to end, at multiples of 16 bytes";
  for (const Dim &dim : llvm::drop_begin(dims))
    scalars.requireMultiple(dim.stride, unit);
  if (isAligned())
    return {};
  // A launch that failed a store's test would lose TMA for its loads too. So only a descriptor's
  // store is tested, since descriptors promise to be aligned.
  Dim &inner = dims[0];
  if (isa<StoreOp>(access) && !inner.isTrue)
    return unaligned;

  Polynomial address = scalars.modular(block.base);
  for (const auto &term : block.terms) {
    address += scalars.modular(term.start) * bytes;
    for (const auto &axis : term.axes)
      address += scalars.modular(axis.offset) * scalars.modular(axis.stride) * bytes;
  }
  if (!requireMultiple(address, unit))
    return unaligned;
  auto roomBelow = [&](const Bound &bound) {
    return scalars.modular(bound.limit) - scalars.modular(bound.first) +
           (bound.predicate == sle || bound.predicate == sgt);
  };
  int vector = unit / bytes;
  if (inner.lower || inner.isTrue) {
    // The ISA does not say what a store does to the rest of a row's last 16 bytes.
    if (isa<StoreOp>(access))
      scalars.requireMultiple(inner.extent, vector);
    Polynomial start =
        inner.lower ? roomBelow(*inner.lower) : scalars.modular(inner.uppers[0].first);
    return requireMultiple(start, vector) ? "" : unaligned;
  }
  for (const Bound &bound : inner.uppers) {
    Polynomial room = roomBelow(bound);
    if ((inner.isRagged = inner.uppers.size() == 1)) {
      Polynomial known = scalars.uniformPart(room);
      room -= known;
      inner.extent = host.apply<arith::AddIOp>(
          host.apply<arith::AndIOp>(scalars.onHost(known), host.constant(vector - 1)),
          inner.extent);
    }
    if (!requireMultiple(room, vector))
      return unaligned;
  }
  return {};
}

} // namespace heddle::tile
