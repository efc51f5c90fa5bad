#include "simulator/timing/Operation.h"

#include <cstdio>

namespace heddle::sim::timing {

using ptx::Operand;
using ptx::Statement;

static Kind kindOf(const Operation &op) {
  struct Rule {
    std::string_view opcodes;
    Kind kind;
    /// The statement must have one of these, if any are given.
    std::string_view modifiers;
  };
  // The first that matches decides. Parameters and constants are operands on a GPU.
  static constexpr auto rules = std::to_array<Rule>({
      {"ld st", Kind::Compute, "param param::entry param::func"},
      {"ld", Kind::Compute, "const"},
      {"ld ldu ldmatrix", Kind::Load},
      {"st stmatrix", Kind::Store},
      {"atom red", Kind::Atomic},
      {"shfl redux match movmatrix", Kind::Shuffle},
      {"mma", Kind::Mma},
      {"fence membar", Kind::Fence},
      {"tensormap", Kind::TensorMap},
      {"bra brx call ret exit trap brkpt", Kind::Control},
      {"cp wgmma", Kind::Commit, "commit_group"},
      {"cp wgmma tcgen05", Kind::Wait, "wait_group wait_all wait::ld wait::st"},
      {"cp", Kind::Compute, "prefetch"},
      {"cp", Kind::MbarrierAfterCopies, "mbarrier"},
      {"cp", Kind::TmaStore, "bulk_group"},
      {"cp", Kind::TmaLoad, "bulk"},
      {"cp", Kind::Copy},
      {"wgmma", Kind::Wgmma, "mma_async"},
      {"tcgen05", Kind::TensorLoad, "ld"},
      {"tcgen05", Kind::TensorStore, "st"},
      {"tcgen05", Kind::TensorCommit, "commit"},
      {"tcgen05", Kind::TensorWork, "mma cp shift"},
      {"clusterlaunchcontrol", Kind::Cancel, "try_cancel"},
      {"mbarrier", Kind::MbarrierInit, "init inval"},
      {"mbarrier", Kind::MbarrierWait, "test_wait try_wait"},
      {"mbarrier", Kind::MbarrierArrive},
      {"bar barrier", Kind::Compute, "warp"},
      {"bar barrier", Kind::ClusterWait, "wait"},
      {"bar barrier", Kind::ClusterArrive, "cluster"},
      {"bar barrier", Kind::Barrier},
  });
  for (const Rule &rule : rules)
    if (op.is(rule.opcodes) && (rule.modifiers.empty() || op.has(rule.modifiers)))
      return rule.kind;
  return Kind::Compute;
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
               .writes = std::move(decoded.named.writes),
               .places = std::move(decoded.places)};
  for (auto [reg, bits] : decoded.sources)
    op.sources.push_back(reg);
  for (uint32_t pc = first; pc < op.end; ++pc)
    if (function.code[pc].counted)
      op.main = pc;
  if (first != op.end && (op.guard = function.code[first].guard))
    op.reads.push_back(op.guard);
  for (const Place &place : op.places)
    op.reads.push_back(place.address.base);
  std::vector<ptx::Type> types;
  for (std::string_view word : op.modifiers)
    if (std::optional<ptx::Type> type = ptx::findType(word))
      types.push_back(*type);
  if (!types.empty())
    std::tie(op.type, op.sourceType) = std::pair(types.front(), types.back());

  op.kind = kindOf(op);
  using enum Kind;
  if (op.isAny({TensorLoad, TensorStore, Commit, Wait}))
    op.group = groupOf(op);
  if (op.isAny({TensorLoad, TensorStore})) {
    op.bytes = sizeof(uint32_t) * std::max(op.writes.size(), op.sources.size() - 1);
    op.type = ptx::f32;
  } else if (op.kind == TensorWork) {
    describeTensorWork(op, statement);
  } else if (op.isAny({Load, Store, Atomic})) {
    describeAccess(op);
  } else if (op.kind == Copy) {
    describeCopy(op, statement, decoded.sources.empty() ? 0 : decoded.sources[0].second);
  } else if (op.isAny({TmaLoad, TmaStore}) && op.has("tensor")) {
    op.rank = statement.operands[op.kind == TmaLoad ? 1 : 0].items[1].items.size();
  } else if (op.kind == Wait && !statement.operands.empty()) {
    op.pending = statement.operands[0].value;
  } else if (op.isMma()) {
    describeMma(op, statement, types);
  } else if (op.kind == Control) {
    describeCall(op, statement);
  }
  return op;
}

} // namespace heddle::sim::timing
