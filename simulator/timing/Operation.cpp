#include "simulator/timing/Operation.h"

#include "simulator/ptx/Decoder.h"

#include <algorithm>
#include <cstdio>

namespace heddle::sim::timing {

using ptx::Operand;
using ptx::Statement;

bool Operation::is(std::string_view opcodes) const { return ptx::isAmong(opcode, opcodes); }

bool Operation::has(std::string_view choices) const {
  return std::ranges::any_of(modifiers, [=](auto word) { return ptx::isAmong(word, choices); });
}

static Kind kindOfCopy(const Operation &op) {
  if (op.has("prefetch"))
    return Kind::Compute;
  if (op.has("mbarrier"))
    return Kind::MbarrierAfterCopies;
  if (!op.has("bulk"))
    return Kind::Copy;
  return op.has("bulk_group") ? Kind::TmaStore : Kind::TmaLoad;
}

static Kind kindOfMbarrier(const Operation &op) {
  if (op.has("init inval"))
    return Kind::MbarrierInit;
  return op.has("test_wait try_wait") ? Kind::MbarrierWait : Kind::MbarrierArrive;
}

static Kind kindOfTcgen05(const Operation &op) {
  if (op.has("ld st"))
    return op.has("ld") ? Kind::TensorLoad : Kind::TensorStore;
  if (op.has("wait::ld wait::st"))
    return Kind::Wait;
  if (op.has("commit"))
    return Kind::TensorCommit;
  return op.has("mma cp shift") ? Kind::TensorWork : Kind::Compute;
}

static Kind kindOf(const Operation &op) {
  static const ptx::NameMap<Kind> byOpcode = {
      {"ld", Kind::Load},       {"ldu", Kind::Load},          {"ldmatrix", Kind::Load},
      {"st", Kind::Store},      {"stmatrix", Kind::Store},    {"atom", Kind::Atomic},
      {"red", Kind::Atomic},    {"shfl", Kind::Shuffle},      {"redux", Kind::Shuffle},
      {"match", Kind::Shuffle}, {"movmatrix", Kind::Shuffle}, {"mma", Kind::Mma},
      {"fence", Kind::Fence},   {"membar", Kind::Fence},      {"tensormap", Kind::TensorMap},
      {"bra", Kind::Control},   {"brx", Kind::Control},       {"call", Kind::Control},
      {"ret", Kind::Control},   {"exit", Kind::Control},      {"trap", Kind::Control},
      {"brkpt", Kind::Control}};
  // Parameters and constants are operands on a GPU.
  if (op.isParameter() || (op.is("ld") && op.has("const")))
    return Kind::Compute;
  if (auto found = byOpcode.find(op.opcode); found != byOpcode.end())
    return found->second;
  if (op.is("cp wgmma") && op.has("commit_group wait_group wait_all"))
    return op.has("commit_group") ? Kind::Commit : Kind::Wait;
  if (op.is("cp"))
    return kindOfCopy(op);
  if (op.is("wgmma"))
    return op.has("fence") ? Kind::Compute : Kind::Wgmma;
  if (op.is("tcgen05"))
    return kindOfTcgen05(op);
  if (op.has("try_cancel"))
    return Kind::Cancel;
  if (op.is("mbarrier"))
    return kindOfMbarrier(op);
  if (!op.is("bar barrier") || op.has("warp"))
    return Kind::Compute;
  if (op.has("cluster"))
    return op.has("wait") ? Kind::ClusterWait : Kind::ClusterArrive;
  return Kind::Barrier;
}

static void describeAccess(Operation &op) {
  if (op.is("ldmatrix stmatrix")) {
    op.bytes = 16;
    op.lanes = lowLanes(8 * std::max(op.writes.size(), op.sources.size()));
  } else {
    op.bytes = op.sourceType.bytes() * (op.has("v8") ? 8 : op.has("v4") ? 4 : op.has("v2") ? 2 : 1);
  }
}

static void describeCopy(Operation &op, const Statement &statement, unsigned firstSourceBits) {
  op.bytes = statement.operands[2].value;
  // A source of 64 bits is a cache policy.
  if (firstSourceBits == 1)
    op.skipsSource = op.sources[0];
  else if (firstSourceBits == 32)
    op.sourceBytes = op.sources[0];
}

static void describeMma(Operation &op, const Statement &statement,
                        const std::vector<ptx::Type> &types) {
  for (std::string_view word : op.modifiers)
    (void)std::sscanf(std::string(word).c_str(), "m%un%uk%u", &op.m, &op.n, &op.k);
  op.operandBits = op.has("kind::mxf4 kind::mxf4nvf4") ? 4 : types.at(1).bits;
  op.hasAInRegisters = statement.operands[1].kind == Operand::Vector;
  // A `wgmma` names its accumulator once, and adds to it.
  if (op.kind == Kind::Wgmma)
    op.reads.insert(op.reads.end(), op.writes.begin(), op.writes.end());
}

static void describeTensorWork(Operation &op, const Statement &statement) {
  if (op.has("mma")) {
    op.hasAInRegisters = statement.operands[1].kind == Operand::Memory;
    op.descriptor = op.sources[3];
    return;
  }
  // A copy's rows and their bits. A shift moves as much as the largest copy.
  op.m = 128;
  op.k = 256;
  for (std::string_view word : op.modifiers)
    (void)std::sscanf(std::string(word).c_str(), "%ux%ub", &op.m, &op.k);
}

static Group groupOf(const Operation &op) {
  if (op.is("tcgen05"))
    return op.has("ld wait::ld") ? Group::TensorLoads : Group::TensorStores;
  return op.is("wgmma") ? Group::Wgmmas : op.has("bulk") ? Group::TmaStores : Group::Copies;
}

static void describeCall(Operation &op, const Statement &statement) {
  for (const Operand &operand : statement.operands) {
    op.prints |= operand.name == "vprintf";
    op.asserts |= operand.name == "__assertfail";
    for (const Operand &item : operand.items)
      op.passesRegisters |= item.name.starts_with('%');
  }
}

Operation describe(const Function &function, uint32_t first, const Statement &statement,
                   ptx::Decoded decoded) {
  Operation op{.opcode = statement.opcode,
               .modifiers = statement.modifiers,
               .first = first,
               .main = first,
               .end = static_cast<uint32_t>(function.code.size()),
               .reads = std::move(decoded.named.reads),
               .writes = std::move(decoded.named.writes)};
  for (auto [reg, bits] : decoded.sources)
    op.sources.push_back(reg);
  for (uint32_t pc = first; pc < op.end; ++pc)
    if (function.code[pc].counted)
      op.main = pc;
  if (first != op.end && (op.guard = function.code[first].guard))
    op.reads.push_back(op.guard);
  for (auto [address, space] : decoded.addresses) {
    op.places.push_back({address, space});
    op.reads.push_back(address.base);
  }
  std::vector<ptx::Type> types;
  for (std::string_view word : op.modifiers)
    if (std::optional<ptx::Type> type = ptx::findType(word))
      types.push_back(*type);
  if (!types.empty())
    std::tie(op.type, op.sourceType) = std::pair(types.front(), types.back());

  op.pairs = op.has("cta_group::2");

  switch (op.kind = kindOf(op)) {
  case Kind::TensorLoad:
  case Kind::TensorStore:
    op.bytes = sizeof(uint32_t) * std::max(op.writes.size(), op.sources.size() - 1);
    op.group = groupOf(op);
    op.type = ptx::f32;
    break;
  case Kind::TensorWork:
    describeTensorWork(op, statement);
    break;
  case Kind::Load:
  case Kind::Store:
  case Kind::Atomic:
    describeAccess(op);
    break;
  case Kind::Copy:
    describeCopy(op, statement, decoded.sources.empty() ? 0 : decoded.sources[0].second);
    break;
  case Kind::TmaLoad:
  case Kind::TmaStore:
    if (op.has("tensor"))
      op.rank = statement.operands[op.kind == Kind::TmaLoad ? 1 : 0].items[1].items.size();
    break;
  case Kind::Commit:
  case Kind::Wait:
    op.group = groupOf(op);
    op.awaitsAll = op.has("wait_all wait::ld wait::st");
    op.pending = statement.operands.empty() ? 0 : statement.operands[0].value;
    break;
  case Kind::Mma:
  case Kind::Wgmma:
    describeMma(op, statement, types);
    break;
  case Kind::Barrier:
    op.onlyArrives = op.has("arrive");
    break;
  case Kind::Fence:
    op.ordersDevice = op.has("gl gpu sys");
    break;
  case Kind::Control:
    describeCall(op, statement);
    break;
  default:
    break;
  }
  return op;
}

} // namespace heddle::sim::timing
