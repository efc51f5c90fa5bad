#include "compiler/thread/Emitter.h"

#include "compiler/tile/ir/Explicit.h"

namespace heddle::thread {

void Emitter::startCopy(ThreadBuilder &, Address, Address, int, Value, Value, MemoryHints) const {
  throw Missing{"copies to any address"};
}
void Emitter::commitCopies(ThreadBuilder &) const { throw Missing{"groups of copies"}; }
void Emitter::waitForCopies(ThreadBuilder &, int) const { throw Missing{"groups of copies"}; }
void Emitter::fenceAsync(ThreadBuilder &, bool) const { throw Missing{"asynchronous units"}; }
void Emitter::startLaneCopy(ThreadBuilder &, Address, Address, int, Value, MemoryHints) const {
  throw Missing{"direct loads"};
}
void Emitter::waitForLaneCopies(ThreadBuilder &, int) const { throw Missing{"direct loads"}; }
void Emitter::initSignal(ThreadBuilder &, Address, int) const { throw Missing{"signals"}; }
void Emitter::waitForSignal(ThreadBuilder &, Address, Value) const { throw Missing{"signals"}; }
void Emitter::expectBytes(ThreadBuilder &, Address, Value) const { throw Missing{"signals"}; }
void Emitter::signal(ThreadBuilder &, Address, Value, Value) const { throw Missing{"signals"}; }
void Emitter::prefetchMap(ThreadBuilder &, Value) const { throw Missing{"a copy engine"}; }
void Emitter::startBulkLoad(ThreadBuilder &, const BoxCopy &, Address, bool) const {
  throw Missing{"a copy engine"};
}
void Emitter::startBulkStores(ThreadBuilder &, ArrayRef<BoxCopy>, tile::AtomicKind) const {
  throw Missing{"a copy engine"};
}
void Emitter::waitForBulkStores(ThreadBuilder &, bool, int) const {
  throw Missing{"a copy engine"};
}
void Emitter::closeSignal(ThreadBuilder &, Address) const { throw Missing{"signals"}; }
void Emitter::signalTimes(ThreadBuilder &, Address, int) const { throw Missing{"signals"}; }
void Emitter::signalAfterCopies(ThreadBuilder &, Address, bool) const { throw Missing{"signals"}; }
void Emitter::writeMap(ThreadBuilder &, tile::WriteMapOp, Value, Value, ValueRange) const {
  throw Missing{"a copy engine"};
}
void Emitter::startCancel(ThreadBuilder &, Address, Address, bool) const {
  throw Missing{"cluster launch control"};
}
Registers Emitter::readCancelled(ThreadBuilder &, Address) const {
  throw Missing{"cluster launch control"};
}
Value Emitter::addressInBlock(ThreadBuilder &, Value, Value) const { throw Missing{"clusters"}; }
Value Emitter::loadFromCluster(ThreadBuilder &, Value, Type) const { throw Missing{"clusters"}; }
Value Emitter::electLane(ThreadBuilder &) const { throw Missing{"specialised warps"}; }
void Emitter::setRegisters(ThreadBuilder &, int, bool) const { throw Missing{"specialised warps"}; }
void Emitter::meet(ThreadBuilder &, Value, int, bool) const { throw Missing{"specialised warps"}; }
void Emitter::meetCluster(ThreadBuilder &) const { throw Missing{"clusters"}; }
void Emitter::setPriority(ThreadBuilder &, std::optional<int>) const {
  throw Missing{"priorities"};
}
void Emitter::orderProducts(ThreadBuilder &) const { throw Missing{"priorities"}; }
Registers Emitter::loadMatrices(ThreadBuilder &, Value, int, bool) const {
  throw Missing{"moves of matrices"};
}
void Emitter::storeMatrices(ThreadBuilder &, Value, ArrayRef<Value>, bool) const {
  throw Missing{"moves of matrices"};
}
Registers Emitter::loadColumn(ThreadBuilder &, Value) const { throw Missing{"transposing loads"}; }
void Emitter::startGroupProducts(ThreadBuilder &, MutableArrayRef<GroupProduct>) const {
  throw Missing{"group products"};
}
Registers Emitter::waitForProducts(ThreadBuilder &, ArrayRef<Value>, ArrayRef<Value>, int) const {
  throw Missing{"group products"};
}

} // namespace heddle::thread
