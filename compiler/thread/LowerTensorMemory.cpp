// Buffers in tensor memory, and the MMAs on them.
#include "compiler/layout/Boxes.h"
#include "compiler/thread/Lowering.h"

namespace heddle::thread {

using namespace tile;

namespace {

Address addressOf(Lowering &l, Value buffer, Bits element) {
  int bytes = elementBytes(buffer);
  return {l.scalar(buffer), isInTensorMemory(buffer)
                                ? tensorAddressOf(layoutOf(buffer), element, bytes)
                                : layoutOf(buffer).offsetOf(element) * bytes};
}

/// Calls `visit` with each instruction's address, and the elements of its words in order.
void forEachAccess(Lowering &l, Operation *op, Value buffer, const Layout &layout,
                   function_ref<void(Address, const TensorAccess &, ArrayRef<Bits>)> visit) {
  const Layout &memory = layoutOf(buffer);
  int bytes = elementBytes(buffer);
  std::optional<TensorAccess> access = planTensorAccess(layout, memory, bytes);
  if (!access)
    return l.refuse(op, "has a layout in which threads cannot reach their cells of tensor memory");
  BitList steps(layout.bases(Layout::Lane).size()), covered = access->word;
  steps.append({32 << 16, 64 << 16});
  for (Bits basis : layout.bases(Layout::Warp).drop_front(2))
    steps.push_back(tensorAddressOf(memory, basis, bytes));
  Value own = l.b.add(l.scalar(buffer), l.b.apply(steps, l.warpUniformThreadId()));
  llvm::append_range(covered, access->words);
  for (Bits first : span(splitBits(layout.mask(Layout::Register) & ~unite(covered))))
    visit({own, tensorAddressOf(memory, first, bytes)}, *access,
          llvm::map_to_vector(span(covered), [&](Bits step) { return first | step; }));
}

void lowerLoad(Lowering &l, TensorMemoryEmitter &emitter, TensorLoadOp op) {
  ThreadBuilder &b = l.b;
  const Layout &layout = layoutOf(op);
  Type type = registerType(op.getType());
  Registers zeros(layout.numRegisters(), b.constant(b.getZeroAttr(type))), values = zeros;
  auto loadOnce = [&](Address from, const TensorAccess &access, ArrayRef<Bits> elements) {
    Registers parts = b.unpack(emitter.load(from, access), type);
    // Where an element has a word to itself, it lies in the lower half.
    for (size_t i = parts.size(); i-- > 0;)
      values[layout.registerOf(elements[i])] = parts[i];
  };
  auto fetch = [&] {
    forEachAccess(l, op, op.getBuffer(), layout, loadOnce);
    return values;
  };
  if (matchPattern(op.getHolds(), m_One()))
    return l.define(op, fetch());
  l.define(op, b.branch(l.scalar(op.getHolds()), fetch, [&] { return zeros; }));
}

void lowerStore(Lowering &l, TensorMemoryEmitter &emitter, TensorStoreOp op) {
  ThreadBuilder &b = l.b;
  const Layout &layout = layoutOf(op.getValue());
  // Each warp of a warpgroup fills its own lanes, even with copies. Other warpgroups' copies idle.
  Bits copies = layout.redundantThreads() & -(groupWarps * l.chip.warpSize);
  Value isFirst = copies ? b.equals(b.mask(l.warpUniformThreadId(), copies), 0) : Value();
  // A store may overtake a load of the same cells.
  auto loadsSame = [&](Operation &other) {
    return isa<TensorLoadOp>(other) && other.getOperand(0).getType() == op.getBuffer().getType();
  };
  if (!op->hasAttr(asWrittenAttr) &&
      std::any_of(op->getBlock()->begin(), op->getIterator(), loadsSame))
    emitter.waitForLoads();
  b.when(isFirst, [&] {
    forEachAccess(l, op, op.getBuffer(), layout,
                  [&](Address to, const TensorAccess &access, ArrayRef<Bits> elements) {
                    emitter.store(to, access, b.pack(l.elements(op.getValue(), elements)));
                  });
  });
}

void lowerCopy(Lowering &l, TensorMemoryEmitter &emitter, TensorCopyOp op) {
  Value source = op.getSource();
  int bytes = elementBytes(source);
  std::optional<TensorTransfer> transfer =
      planTensorTransfer(layoutOf(source), layoutOf(op.getBuffer()), bytes);
  if (!transfer)
    return l.refuse(op,
                    "needs layouts in which 16 bytes of a row are adjacent in both memories, and "
                    "the rows are spaced as an MMA's operand has them; or load and store the tile");
  l.asLeader([&] {
    for (Bits first : span(splitBits(shapeOf(source).all() & ~transfer->covered)))
      emitter.startCopy(addressOf(l, op.getBuffer(), first),
                        {l.scalar(source), transfer->offsetOf(layoutOf(source), first, bytes)},
                        *transfer);
  });
}

constexpr int stepBytes = 32;

/// Fills in what all of an op's MMAs have in common, or says why there can be none.
StringRef planMma(TensorMmaCall &mma) {
  TensorDotOp op = mma.op;
  Value accumulator = op.getAccumulator();
  bool pairs = worksForPair(op);
  int64_t step = stepBytes / elementBytes(op.getA());
  std::optional<MmaExtents> extents =
      findMmaExtents(layoutOf(accumulator), shapeOf(accumulator), elementBytes(accumulator), pairs);
  if (!extents || shapeOf(op.getB()).extent(1) * (pairs ? 2 : 1) != shapeOf(accumulator).extent(1))
    return "needs an accumulator with a column of tensor memory for each element, in blocks of at "
           "least 8 columns; a pair needs one such block, of 16 to 256";
  mma.rows = extents->rows;
  mma.columns = extents->columns;
  if (shapeOf(op.getA()).extent(1) < step)
    return "needs at least 32 bytes of K";
  if (!op.getScales().empty() && mma.rows < 128 && !pairs)
    return "needs blocks of 128 rows, since it has scales";
  if (isInTensorMemory(op.getA())) {
    const Layout &memory = layoutOf(op.getA());
    // Of 64 rows, both must be in the lower lanes or both in the upper.
    auto upperRows = [](Value buffer) -> int64_t {
      Bits basis = layoutOf(buffer).bases(Layout::Lane)[4];
      return basis && !(basis & shapeOf(buffer).field(0)) ? -1
                                                          : shapeOf(buffer).coordinate(basis, 0);
    };
    if (!suitsMmaOperand(memory, shapeOf(op.getA()), mma.rows, step) ||
        upperRows(op.getA()) != upperRows(accumulator) || upperRows(accumulator) < 0)
      return "needs its A in the accumulator's lanes of tensor memory, with col_stride=1";
  }
  for (auto [operand, buffer, depth] :
       {std::tuple(&mma.a, op.getA(), 1U), std::tuple(&mma.b, op.getB(), 0U)}) {
    if (isInTensorMemory(buffer))
      continue;
    std::optional<Panels> panels =
        findPanels(layoutOf(buffer), shapeOf(buffer), elementBytes(buffer));
    if (!panels)
      return "has a buffer whose layout an MMA cannot read; swizzle it by 32, 64 or 128 bytes";
    *operand = {.panelBytes = panels->bytes,
                .bytesBetweenPanels = panels->bytesBetween,
                .transposed = panels->major != depth};
    if (operand->transposed && (elementBytes(buffer) == 4 || multipliesFloat4(op)))
      return "needs operands of 32 or of 4 bits to be contiguous along K";
  }
  return {};
}

void lowerMma(Lowering &l, TensorMemoryEmitter &emitter, TensorDotOp op) {
  TensorMmaCall mma{op};
  if (StringRef obstacle = planMma(mma); !obstacle.empty())
    return l.refuse(op, obstacle);
  Shape a = shapeOf(op.getA()), b = shapeOf(op.getB()), c = shapeOf(op.getAccumulator());
  int64_t step = stepBytes / elementBytes(op.getA()), scalesPerStep = 1;
  if (multipliesFloat4(op))
    scalesPerStep = getElementTypeOrSelf(tileOf(op.getScales()[0])).isInteger() ? 2 : 4;
  l.asLeader([&] {
    for (int64_t m = 0; m < c.extent(0); m += mma.rows)
      for (int64_t n = 0; n < c.extent(1); n += mma.columns)
        for (int64_t k = 0; k < a.extent(1); k += step) {
          mma.accumulator = addressOf(l, op.getAccumulator(), m << c.shift(0) | n);
          mma.a.start = addressOf(l, op.getA(), m << a.shift(0) | k);
          mma.b.start = addressOf(l, op.getB(), k << b.shift(0) | n);
          int64_t scale = k / step * scalesPerStep;
          mma.scales.clear();
          for (auto [scales, row] : llvm::zip(op.getScales(), std::array{m, n}))
            mma.scales.push_back(addressOf(l, scales, row << shapeOf(scales).shift(0) | scale));
          mma.scaleByte = int(scale % tensorColumnBytes);
          mma.accumulates = k ? l.b.boolean(true) : l.scalar(op.getAccumulates());
          emitter.startMma(mma);
        }
  });
}

} // namespace

bool reachesTensorMemory(Operation *op) {
  return isa<OpenTensorMemoryOp, CloseTensorMemoryOp, TensorLoadOp, TensorStoreOp, TensorCopyOp,
             TensorDotOp, TensorCommitOp>(op) ||
         (isa<AllocOp, StageOp, PartOp>(op) && isInTensorMemory(op->getResult(0)));
}

bool lowerTensorMemoryOp(Lowering &l, Operation *op) {
  if (!reachesTensorMemory(op))
    return false;
  ThreadBuilder &b = l.b;
  OpenTensorMemoryOp open = openingOf(l.source);
  if (!open || !open.getColumns()) {
    l.refuse(op, "needs a `tile.open_tensor_memory` with columns");
    return true;
  }
  TensorMemoryEmitter &emitter = *l.emitter.tensorMemory(open.getPairs());
  auto firstColumn = [&] { return b.loadI32(l.scalar(open.getWord())); };
  // No channel orders an op that an author has placed, so it brings its own fences and waits.
  bool standsAlone = op->hasAttr(asWrittenAttr) && !isa<AllocOp>(op);
  if (standsAlone)
    emitter.fenceAfterSync();
  TypeSwitch<Operation *>(op)
      .Case([&](OpenTensorMemoryOp) {
        l.asFirstWarp([&] { emitter.allocate(l.scalar(open.getWord()), int(open.getColumns())); });
        emitter.fenceBeforeSync();
      })
      .Case([&](CloseTensorMemoryOp) {
        emitter.fenceBeforeSync();
        l.barrier();
        l.asFirstWarp([&] {
          emitter.fenceAfterSync();
          emitter.deallocate(firstColumn(), int(open.getColumns()));
        });
      })
      .Case([&](AllocOp alloc) {
        emitter.fenceAfterSync();
        int64_t column = int64_t(alloc.getOffset().value_or(0)) / tensorColumnBytes;
        l.define(alloc, {b.add(firstColumn(), column)});
      })
      .Case([&](StageOp stage) {
        Value columns = b.multiply(l.scalar(stage.getIndex()), b.i32(columnsOf(stage.getType())));
        l.define(stage, {b.add(l.scalar(stage.getRing()), columns)});
      })
      .Case([&](PartOp part) {
        Value columns =
            b.multiply(l.scalar(part.getIndex()), b.i32(columnsOf(part.getSource().getType())));
        Address first = addressOf(l, part.getSource(), part.getFirst());
        l.define(part, {b.add(b.add(first.pointer, columns), first.offset)});
      })
      .Case([&](TensorCommitOp commit) {
        l.asLeader([&] {
          emitter.arriveAfterMmas({l.scalar(commit.getMbarrier())},
                                  ranksOf(l, commit.getMbarrier()));
        });
      })
      .Case([&](TensorLoadOp load) { lowerLoad(l, emitter, load); })
      .Case([&](TensorStoreOp store) { lowerStore(l, emitter, store); })
      .Case([&](TensorCopyOp copy) { lowerCopy(l, emitter, copy); })
      .Case([&](TensorDotOp dot) { lowerMma(l, emitter, dot); });
  if (!standsAlone)
    return true;
  if (isa<TensorLoadOp>(op))
    emitter.waitForLoads();
  if (isa<TensorStoreOp>(op))
    emitter.waitForStores();
  emitter.fenceBeforeSync();
  return true;
}

} // namespace heddle::thread
