#include "compiler/frontend/gluon/Encodings.h"

#include "compiler/layout/TensorMemory.h"

namespace heddle::tt {

using List = SmallVector<int64_t>;

List numbersIn(Attribute list) {
  List numbers;
  if (auto array = dyn_cast_or_null<ArrayAttr>(list))
    for (Attribute entry : array)
      numbers.push_back(isa<IntegerAttr>(entry) ? cast<IntegerAttr>(entry).getInt() : -1);
  return numbers;
}

namespace {

/// Deals out the bits of each dimension, lowest first. Those beyond its extent make copies.
///
/// A field that is missing or out of range sets `problem`, and reads as something harmless.
class Dealer {
public:
  Dealer(ArrayRef<int64_t> extents, EncodingAttr encoding)
      : shape(extents), dealt(extents.size(), 1),
        fields(encoding ? encoding.getFields() : nullptr) {}

  void deal(Layout::Axis axis, int64_t dim, int64_t count) {
    for (; count > 1; count /= 2) {
      bases[axis].push_back(elementAt(dim, dealt[dim]));
      dealt[dim] = std::min(2 * dealt[dim], shape.extent(dim));
    }
  }
  void dealUpTo(Layout::Axis axis, int64_t dim, int64_t extent) {
    deal(axis, dim, std::min(extent, shape.extent(dim)) / dealt[dim]);
  }
  void dealRest(Layout::Axis axis, ArrayRef<int64_t> order) {
    for (int64_t dim : order)
      dealUpTo(axis, dim, shape.extent(dim));
  }
  Bits elementAt(int64_t dim, int64_t position) const {
    return position < shape.extent(dim) ? position << shape.shift(dim) : 0;
  }

  int64_t number(StringRef name, int64_t otherwise) const {
    auto given = fields.getAs<IntegerAttr>(name);
    return given ? given.getValue().trySExtValue().value_or(-1) : otherwise;
  }
  int64_t count(StringRef name, int64_t otherwise = -1) { return checked(number(name, otherwise)); }
  /// One for each dimension.
  List counts(StringRef name) { return counts(fields.get(name), shape.rank()); }
  List tilesPerWarp() {
    return fields.contains("tilesPerWarp") ? counts("tilesPerWarp") : List(shape.rank(), 1);
  }
  List counts(Attribute field, size_t size) {
    List list = numbersIn(field);
    require(list.size() >= size);
    list.resize(size, 1);
    return llvm::map_to_vector(list, [&](int64_t entry) { return checked(entry); });
  }
  List order() {
    List list = numbersIn(fields.get("order"));
    List all = llvm::to_vector(llvm::seq<int64_t>(shape.rank()));
    return require(std::ranges::is_permutation(list, all)) ? list : all;
  }
  /// A list of positions, each a list of coordinates, which may count in larger units.
  BitList elements(Attribute field, ArrayRef<int64_t> unit = {}) {
    BitList list;
    auto positions = dyn_cast_or_null<ArrayAttr>(field);
    for (Attribute position :
         require(bool(positions)) ? positions.getValue() : ArrayRef<Attribute>()) {
      List coordinates = numbersIn(position);
      Bits &element = list.emplace_back();
      for (auto [dim, coordinate] : llvm::enumerate(coordinates))
        if (require(coordinates.size() == shape.rank() && coordinate >= 0))
          element |= elementAt(int64_t(dim), coordinate * (unit.empty() ? 1 : unit[dim]));
    }
    return list;
  }
  bool require(bool holds, StringRef otherwise = "it is malformed, or not of this rank") {
    problem = holds || !problem.empty() ? problem : otherwise;
    return holds;
  }

  Shape shape;
  List dealt;
  DictionaryAttr fields;
  Layout::Bases bases;
  StringRef problem;

private:
  int64_t checked(int64_t count) {
    return require(count > 0 && count <= tile::maxTileElements && llvm::isPowerOf2_64(count),
                   "a size in it is missing, or is not a power of two")
               ? count
               : 1;
  }
};

using enum Layout::Axis;

bool isSet(DictionaryAttr fields, StringRef name) {
  auto flag = fields.getAs<BoolAttr>(name);
  return flag && flag.getValue();
}

List lastFirst(unsigned rank) { return llvm::to_vector(llvm::reverse(llvm::seq<int64_t>(rank))); }

/// A, B or the result of a dot.
struct Operand {
  /// The dimensions across K and along it, or -1 for the result.
  int64_t across = -1, k = -1, kWidth = 1;
};

/// Warps that differ along an operand's K in the result hold the same part of it.
void dealOrCopy(Dealer &d, Layout::Axis axis, ArrayRef<int64_t> counts, ArrayRef<int64_t> order,
                Operand operand) {
  for (int64_t dim : order)
    if (dim == operand.k)
      d.bases[axis].append(llvm::Log2_64(counts[dim]), 0);
    else
      d.deal(axis, dim, counts[dim]);
}

void spreadBlocked(Dealer &d, Operand operand) {
  List order = d.order(), held = d.counts("sizePerThread");
  for (int64_t dim : order)
    d.deal(Register, dim, dim == operand.k ? d.shape.extent(dim) : held[dim]);
  dealOrCopy(d, Lane, d.counts("threadsPerWarp"), order, operand);
  dealOrCopy(d, Warp, d.counts("warpsPerCTA"), order, operand);
  d.dealRest(Register, order);
}

void spreadNvidia(Dealer &d, Operand operand) {
  unsigned rank = d.shape.rank();
  bool isWarpgroup = d.number("versionMajor", 0) == 3, isResult = operand.k < 0;
  List size = d.counts("instrShape"), order = lastFirst(rank);
  int64_t outer = isResult ? rank - 2 : operand.across, inner = isResult ? rank - 1 : operand.k;
  d.deal(Register, inner, isResult ? 2 : operand.kWidth);
  d.deal(Lane, inner, 4);
  d.deal(Lane, outer, 8);
  d.deal(Register, outer, outer == rank - 2 ? size[outer] / 8 : 1);
  d.deal(Register, inner, isResult ? size[inner] / 8 : size[rank - 2] / 8);
  if (isWarpgroup)
    std::swap(order[0], order[1]);
  dealOrCopy(d, Warp, d.counts("warpsPerCTA"), order, operand);
  d.dealRest(Register, {inner, outer, 0});
}

void spreadAmd(Dealer &d, Operand operand) {
  constexpr int lanes = 64;
  unsigned rank = d.shape.rank(), m = rank - 2, n = rank - 1;
  List size = d.counts(d.fields.get("instrShape"), 2), warps = d.counts("warpsPerCTA");
  List tiles = d.tilesPerWarp();
  bool isResult = operand.k < 0, isTransposed = isSet(d.fields, "isTransposed");
  int64_t outer = isResult ? (isTransposed ? m : n) : operand.across, inner = m + n - outer;
  int64_t height = d.count("elementBitWidth", 32) == 64 ? 1 : 4, side = size[outer - m];
  d.deal(Register, inner, isResult ? height : operand.kWidth);
  d.deal(Lane, outer, side);
  d.deal(Lane, inner, lanes / side);
  d.deal(Register, inner,
         isResult ? size[0] * size[1] / lanes / height : d.shape.extent(inner) / d.dealt[inner]);
  for (int64_t dim : lastFirst(rank)) {
    d.deal(Register, dim, dim == operand.k ? 1 : tiles[dim]);
    dealOrCopy(d, Warp, warps, dim, operand);
    d.dealRest(Register, dim);
  }
}

/// A tile of 16x16, and then bases that count in such tiles. 3.6 has counts in their place.
void spreadWmma(Dealer &d, Operand operand) {
  constexpr int side = 16;
  unsigned rank = d.shape.rank(), m = rank - 2, n = rank - 1;
  bool isFirst = d.number("version", 0) == 1, isResult = operand.k < 0;
  d.require(isFirst || d.number("version", 0) == 2, "only the WMMA of gfx11 and gfx12 is known");
  int64_t outer = isResult ? (isSet(d.fields, "isTranspose") ? m : n) : operand.across;
  int64_t inner = m + n - outer;
  d.deal(Register, inner, isResult ? (isFirst ? 1 : side / 2) : operand.kWidth);
  d.deal(Lane, outer, side);
  if (isFirst && !isResult)
    d.bases[Lane].push_back(0);
  else
    d.deal(Lane, inner, 2);
  d.dealUpTo(Register, inner, side);
  if (auto bases = d.fields.getAs<DictionaryAttr>("ctaLayout")) {
    List unit(rank, 1);
    unit[m] = unit[n] = side;
    if (!isResult)
      unit[inner] = 0;
    for (auto [axis, name] : {std::pair(Register, "register"), {Warp, "warp"}})
      if (bases.contains(name))
        d.bases[axis].append(d.elements(bases.get(name), unit));
  } else {
    List tiles = d.tilesPerWarp();
    for (int64_t dim : lastFirst(rank)) {
      d.deal(Register, dim, dim == operand.k ? 1 : tiles[dim]);
      dealOrCopy(d, Warp, d.counts("warpsPerCTA"), dim, operand);
    }
  }
  Bits rest = d.shape.all() & ~Layout(d.bases).all();
  Bits first = rest & d.shape.field(isResult ? n : inner);
  d.bases[Register].append(splitBits(first));
  d.bases[Register].append(splitBits(rest & ~first));
}

Dealer spread(Attribute attribute, ArrayRef<int64_t> extents, Operand operand = {}) {
  auto encoding = dyn_cast_or_null<EncodingAttr>(attribute);
  Dealer d(extents, encoding);
  if (!d.require(bool(encoding), "it has not been resolved"))
    return d;
  StringRef kind = encoding.getKind();
  int64_t rank = d.shape.rank();
  auto below = [&](StringRef name, int64_t limit) {
    return d.require(uint64_t(d.number(name, -1)) < uint64_t(limit)) ? d.number(name, -1) : 0;
  };
  if (kind == "blocked") {
    spreadBlocked(d, operand);
  } else if (kind == "nvidia_mma" && d.require(rank == 2 || rank == 3)) {
    spreadNvidia(d, operand);
  } else if (kind == "amd_mfma" && d.require(rank == 2 || rank == 3)) {
    spreadAmd(d, operand);
  } else if (kind == "amd_wmma" && d.require(rank == 2 || rank == 3)) {
    spreadWmma(d, operand);
  } else if (kind == "slice" && operand.k < 0) {
    // A dimension of one element leaves every index as it is.
    List parent(extents);
    parent.insert(parent.begin() + below("dim", rank + 1), 1);
    Dealer whole = spread(d.fields.get("parent"), parent);
    llvm::erase(whole.bases[Register], 0);
    return d.problem.empty() ? whole : d;
  } else if (kind == "dot_op" && operand.k < 0 && d.require(rank >= 2)) {
    int64_t which = below("opIdx", 2);
    operand = {rank - 2 + which, rank - 1 - which, d.number("kWidth", 0) ? d.count("kWidth") : 1};
    return d.problem.empty() ? spread(d.fields.get("parent"), extents, operand) : d;
  } else if (kind.ends_with("linear") && operand.k < 0) {
    for (auto [axis, name] : {std::pair(Register, "register"), {Lane, "lane"}, {Warp, "warp"}})
      d.bases[axis] = d.elements(d.fields.get(name));
    llvm::append_range(d.bases[Register], splitBits(d.shape.all() & ~Layout(d.bases).all()));
  } else {
    d.require(false, "Heddle has no layout of that kind");
  }
  return d;
}

/// Row r of each matrix has its columns XORed with a multiple of `vec`.
void arrangeSwizzled(Dealer &d, bool rotates) {
  List order = d.order();
  int64_t vec = d.count("vec"), perPhase = d.count("perPhase");
  int64_t phases = d.count("maxPhase"), columns = d.shape.extent(order[0]);
  d.dealRest(Offset, order);
  for (int64_t row = 1; order.size() > 1 && row < d.shape.extent(order[1]); row *= 2) {
    int64_t phase = (row / perPhase ^ (rotates ? row / perPhase / phases : 0)) % phases;
    d.bases[Offset][llvm::Log2_64(columns * row)] ^= d.elementAt(order[0], vec * phase % columns);
  }
}

/// The boxes of TMA, one after another.
Boxing arrangeBoxes(Dealer &d) {
  constexpr int64_t maxSide = 256, pieceBytes = 16, lineBytes = 128, patternRows = 8;
  int64_t swizzle = d.number("swizzlingByteWidth", 0) ? d.count("swizzlingByteWidth") : 0;
  int64_t bytes = std::max<int64_t>(d.count("elementBitWidth") / 8, 1);
  d.require(bytes <= 8 && llvm::is_contained({0, 32, 64, 128}, swizzle));
  List order = lastFirst(d.shape.rank());
  if (isSet(d.fields, "transposed"))
    std::rotate(order.begin(), order.end() - 1, order.end());
  for (int64_t dim : order)
    d.dealUpTo(Offset, dim, swizzle && dim == order[0] ? swizzle / bytes : maxSide);
  List box = d.dealt;
  BitList &offsets = d.bases[Offset];
  if (swizzle &&
      d.require(box[order[0]] * bytes == swizzle &&
                    bytes << offsets.size() >= patternRows * swizzle,
                "the tile is smaller than the pattern of its swizzle") &&
      d.problem.empty())
    for (int64_t piece = pieceBytes, line = lineBytes; piece < swizzle; piece *= 2, line *= 2)
      offsets[llvm::Log2_64(line / bytes)] ^= offsets[llvm::Log2_64(piece / bytes)];
  d.dealRest(Offset, llvm::to_vector(llvm::seq<int64_t>(d.shape.rank())));
  return {box, int(swizzle), Layout::shared(offsets)};
}

void arrangePadded(Dealer &d) {
  if (d.fields.contains("order"))
    d.dealRest(Offset, d.order());
  else
    d.bases[Offset] = d.elements(d.fields.get("offset"));
  auto pads = d.fields.getAs<ArrayAttr>("padding");
  for (Attribute pad : pads ? pads.getValue() : ArrayRef<Attribute>()) {
    List pair = d.counts(pad, 2);
    BitList &gaps = d.bases[Layout::Padding];
    gaps.resize(std::max<size_t>(gaps.size(), llvm::Log2_64(pair[0]) + 1));
    gaps[llvm::Log2_64(pair[0])] += pair[1];
  }
}

/// Blocks of 64 rows leave half of the lanes to the next block, or to a pair's later columns.
void arrangeMatrix(Dealer &d) {
  int64_t rows = d.count("blockM");
  BitList &lanes = d.bases[Lane], &offsets = d.bases[Offset];
  d.require((rows == 64 || rows == 128) && rows <= d.shape.extent(0),
            "its block must have 64 or 128 rows, and no more than the tile");
  d.require(!isSet(d.fields, "fp4Padded"), "4-bit floats are padded only in shared memory");
  offsets.append(llvm::Log2_64(d.count("colStride")), 0);
  d.dealUpTo(Offset, 1, d.count("blockN"));
  d.deal(Lane, 0, rows == 64 ? 64 : 128);
  if (rows == 64 && isSet(d.fields, "twoCTAs") && d.require(!offsets.empty())) {
    lanes.push_back(offsets.pop_back_val());
  } else if (rows == 64) {
    d.deal(Lane, d.shape.extent(0) > rows ? 0 : 1, 2);
    std::rotate(lanes.begin() + 4, lanes.end() - 1, lanes.end());
  }
}

void arrangeScales(Dealer &d) {
  d.require(!d.fields.contains("blockRepOrder"), "Blackwell has its scales in another order");
  d.deal(Lane, 0, 32);
  d.bases[Lane].append(2, 0);
  d.deal(Offset, 1, 4);
  d.deal(Offset, 0, 2);
}

Dealer arrangeInTensorMemory(EncodingAttr encoding, ArrayRef<int64_t> extents, int elementBytes) {
  Dealer d(extents, encoding);
  if (!d.require(extents.size() == 2 && elementBytes <= tensorColumnBytes &&
                 encoding.getKind().getValue().starts_with("tensor_memory_")))
    return d;
  if (encoding.getKind() == "tensor_memory_scales_encoding")
    arrangeScales(d);
  else
    arrangeMatrix(d);
  d.dealRest(Offset, {0, 1});
  // At least a whole column, and the one basis that tells this layout from a tile's.
  while (d.bases[Offset].empty() || elementBytes << d.bases[Offset].size() < tensorColumnBytes)
    d.bases[Offset].push_back(0);
  d.require(coversTensorMemory(Layout(d.bases), d.shape.all()));
  return d;
}

/// The other slices' cells are left unused.
Layout sliceTensorMemory(Dealer &d, Bits own, int elementBytes) {
  Layout whole(d.bases);
  for (Bits bit : d.problem.empty() ? splitBits(d.shape.all() & ~own) : BitList()) {
    Bits address = tensorAddressOf(whole, bit, elementBytes);
    d.require(address && (address >> 16 == 0 || address >> 16 == 16),
              "a slice must take whole columns, in each warp's lanes");
  }
  return whole.rename([&](Bits basis) { return compress(basis, own); });
}

/// The bits that tell slices apart go above those of the slice's own index.
Layout sliceSharedMemory(Dealer &d, Bits own, int elementBytes) {
  Layout layout = Layout(d.bases).rename([&](Bits basis) {
    return compress(basis, own) | compress(basis, ~own) << std::popcount(own);
  });
  Bits entangled = d.problem.empty() ? layout.entangledWith(compress(own, own)) : 0;
  d.require(entangled * elementBytes < 1024 && !(entangled && layout.mask(Layout::Padding)),
            "its swizzle reaches too far beyond the slice");
  return layout;
}

/// The rank that a shared layout has by itself. Triton leaves that of boxes out if it is two.
size_t rankOf(EncodingAttr encoding) {
  DictionaryAttr fields = encoding.getFields();
  if (auto rank = fields.getAs<IntegerAttr>("rank"))
    return rank.getInt();
  if (auto blocks = fields.getAs<ArrayAttr>("CGALayout"); blocks && !blocks.empty())
    return numbersIn(blocks[0]).size();
  if (auto offsets = fields.getAs<ArrayAttr>("offset"))
    return offsets.empty() ? 1 : numbersIn(offsets[0]).size();
  return fields.contains("order") ? numbersIn(fields.get("order")).size() : 2;
}

Dealer arrange(EncodingAttr encoding, ArrayRef<int64_t> extents) {
  Dealer d(extents, encoding);
  StringRef kind = encoding.getKind();
  if (kind == "swizzled_shared" || kind == "amd_rotating_shared")
    arrangeSwizzled(d, /*rotates=*/kind != "swizzled_shared");
  else if (kind == "nvmma_shared")
    arrangeBoxes(d);
  else if (kind == "shared_linear" || kind == "padded_shared")
    arrangePadded(d);
  else
    d.require(false, "Heddle has no layout of that kind");
  d.require(Layout(d.bases).isSharedOver(d.shape.all()), "it does not give each element one place");
  return d;
}

bool isTileShape(ArrayRef<int64_t> extents, Type element) {
  return tile::isTile(RankedTensorType::get(extents, element));
}

InFlightDiagnostic refuse(Location location, Attribute layout, const Twine &problem) {
  auto encoding = dyn_cast_or_null<EncodingAttr>(layout);
  return emitError(location, "this ") << (encoding ? encoding.getKind().str() + " " : "")
                                      << "layout is not supported: " << problem;
}

} // namespace

FailureOr<Layout> spreadOf(Location location, RankedTensorType type, ThreadBits threads) {
  if (!isTileShape(type.getShape(), type.getElementType()))
    return emitError(location, "a tile's extents must be powers of two, with at most ")
           << tile::maxTileElements << " elements in all";
  Dealer d = spread(type.getEncoding(), type.getShape());
  Layout layout(d.bases);
  BitList all = layout.threadBases();
  llvm::append_range(all, layout.bases(Register));
  llvm::erase(all, 0);
  d.require(std::ranges::is_permutation(all, splitBits(d.shape.all())),
            "each basis must be zero or a bit of its own");
  if (!d.problem.empty())
    return refuse(location, type.getEncoding(), d.problem);
  size_t lanes = layout.bases(Lane).size(), warps = layout.bases(Warp).size();
  if (lanes != threads.lanes || warps != threads.warps)
    return emitError(location, "this layout is not for ")
           << (1 << threads.warps) << " warps of " << (1 << threads.lanes) << " threads";
  return layout;
}

FailureOr<tile::BufferType> bufferFor(Location location, MemDescType type) {
  RankedTensorType tile = type.getTile();
  auto space = dyn_cast<EncodingAttr>(type.getSpace());
  auto encoding = dyn_cast<EncodingAttr>(tile.getEncoding());
  if (!space || (space.getKind() != "shared_memory" && !isInTensorMemory(type)))
    return emitError(location, "this kind of memory is not supported");
  size_t rank = encoding ? std::min<size_t>(rankOf(encoding), tile.getRank()) : 0;
  if (!rank || type.getAllocation().size() < rank || !tile.getElementType().isIntOrFloat())
    return emitError(location, "shared memory needs a layout, and elements that are numbers");

  List whole(type.getAllocation().take_back(rank)), part(tile.getShape().take_back(rank));
  int64_t stages = llvm::product_of(tile.getShape().drop_back(rank), int64_t(1));
  // Any odd factor of the first extent is a count of stages too.
  if (whole[0] > 0 && !llvm::isPowerOf2_64(whole[0])) {
    int64_t each = whole[0] & -whole[0];
    stages *= llvm::divideCeil(part[0], each);
    whole[0] = each;
    part[0] = part[0] % each ? part[0] : each;
  }
  if (!isTileShape(whole, tile.getElementType()) || !isTileShape(part, tile.getElementType()) ||
      !llvm::all_of_zip(part, whole, std::less_equal()) || stages < 1 ||
      stages > tile::maxTileElements)
    return emitError(location, "a buffer's extents, after the first, must be powers of two");
  int bytes = tile::elementBytes(tile);
  Dealer d = isInTensorMemory(type) ? arrangeInTensorMemory(encoding, whole, bytes)
                                    : arrange(encoding, whole);
  Bits own = 0;
  for (auto [dim, extent] : llvm::enumerate(part))
    own |= d.shape.leading(dim, extent);
  Layout layout =
      isInTensorMemory(type) ? sliceTensorMemory(d, own, bytes) : sliceSharedMemory(d, own, bytes);
  if (!d.problem.empty())
    return refuse(location, encoding, d.problem);
  return tile::BufferType::get(RankedTensorType::get(part, tile.getElementType()), layout,
                               int(stages));
}

FailureOr<Boxing> boxingOf(Location location, RankedTensorType block) {
  auto encoding = dyn_cast_or_null<EncodingAttr>(block.getEncoding());
  if (kindOf(block) != "nvmma_shared" || isSet(encoding.getFields(), "transposed") ||
      !isTileShape(block.getShape(), block.getElementType()))
    return emitError(location, "a descriptor needs an NVMMASharedLayout that is not transposed");
  Dealer d(block.getShape(), encoding);
  Boxing boxing = arrangeBoxes(d);
  if (!d.problem.empty())
    return refuse(location, encoding, d.problem);
  return boxing;
}

bool isInTensorMemory(MemDescType type) {
  auto space = dyn_cast<EncodingAttr>(type.getSpace());
  return space && space.getKind() == "tensor_memory";
}

std::optional<unsigned> paddedDimOf(Attribute layout) {
  auto encoding = dyn_cast_or_null<EncodingAttr>(layout);
  if (!encoding || encoding.getKind() != "nvmma_shared" ||
      !isSet(encoding.getFields(), "fp4Padded"))
    return std::nullopt;
  return isSet(encoding.getFields(), "transposed") ? rankOf(encoding) - 1 : 0;
}

StringRef kindOf(Type tensor) {
  auto encoding = dyn_cast_or_null<EncodingAttr>(cast<RankedTensorType>(tensor).getEncoding());
  return encoding ? encoding.getKind().getValue() : "";
}

SmallVector<int64_t> listOf(Type tensor, StringRef name) {
  return numbersIn(
      cast<EncodingAttr>(cast<RankedTensorType>(tensor).getEncoding()).getFields().get(name));
}

} // namespace heddle::tt
