// How many machine instructions `ptxas` makes of each operation, and on which pipes they run.
#include "simulator/timing/Schedule.h"

#include <algorithm>
#include <set>

namespace heddle::sim::timing {
namespace {

/// Instructions for each pipe. Integer multiplications share the pipe of floats.
struct Mix {
  float floats = 0, integers = 0, specials = 0, doubles = 0;

  Mix operator*(float times) const {
    return {floats * times, integers * times, specials * times, doubles * times};
  }
};

constexpr Mix nothing, oneFloat{1}, oneInteger{0, 1}, oneSpecial{0, 0, 1}, oneDouble{0, 0, 0, 1};
/// `ptxas` writes additions, shifts and moves for whichever pipe has room.
constexpr Mix oneOfEither{0.5, 0.5};

Mix mixOfConversion(const Operation &op) {
  const ptx::Type &to = op.type, &from = op.sourceType;
  if (op.has("ue8m0x2"))
    return oneInteger;
  if (!to.isFloat() && !from.isFloat())
    return from.bits >= 32 && (to.bits <= from.bits || !from.isSigned()) ? nothing : oneInteger;
  if (to.isWide() || from.isWide() || !to.isFloat() || op.has("rni rzi rmi rpi"))
    return oneSpecial;
  if (!from.isFloat())
    return from.bits == 32 && to.is("f32") ? oneInteger : oneSpecial;
  return to.is("f32") ? oneOfEither : oneInteger;
}

Mix mixOfFloat(const Operation &op) {
  if (op.is("neg abs"))
    return nothing;
  if (op.sourceType.is("f64"))
    return op.is("div rcp sqrt rsqrt") ? Mix{1, 3, 1, 8} : oneDouble;
  if (op.is("add sub mul fma mad"))
    return op.type.elementBits() == 16 ? oneFloat * 1.5 : oneFloat;
  // Without .ftz, a subnormal is tested for and scaled, before and after.
  bool scales = !op.has("ftz") && op.type.is("f32");
  if (op.is("div"))
    return op.has("approx full") ? Mix{3, scales ? 2.F : 1.F, 1} : Mix{6, 2, 1};
  if (op.is("rcp sqrt") && !op.has("approx"))
    return {4, 3, 1};
  if (op.is("ex2 lg2 rsqrt rcp sqrt"))
    return scales ? Mix{2, 1, 1} : oneSpecial * op.type.count;
  if (op.is("sin cos tanh"))
    return oneSpecial * op.type.count;
  return oneInteger;
}

Mix mixOfInteger(const Operation &op) {
  float words = op.sourceType.isWide() ? 2 : 1;
  if (op.is("div rem"))
    return Mix{8, 9, 3} * words * words;
  if (op.is("mul mad madc mul24 mad24 dp4a dp2a"))
    return oneFloat * words * words;
  if (op.is("popc clz bfind brev fns"))
    return oneSpecial * words;
  if (op.is("bfe bfi"))
    return oneInteger * 2;
  return (op.is("add sub addc subc shl neg") ? oneOfEither : oneInteger) * words;
}

class Coster {
public:
  Coster(const Code &code, const Gpu &gpu) : code(code), gpu(gpu) {}

  std::vector<Cost> run() {
    std::vector<bool> hasAbsorbed(code.operations.size());
    std::vector<Cost> costs;
    for (uint32_t id = 0; id < code.operations.size(); ++id) {
      costs.push_back(costOf(id));
      if (isRepeat(id) || isAddressOffset(id))
        costs[id] = {};
      uint32_t user = onlyUser(id);
      if (user != Code::none && !hasAbsorbed[id] && !hasAbsorbed[user] && fuses(id, user)) {
        hasAbsorbed[user] = true;
        costs[id] = {};
      }
    }
    return costs;
  }

private:
  bool isConstant(uint32_t reg) const { return code.writers[reg].empty(); }

  /// Whether its basic block has computed the same already. It must be asked of each in turn.
  bool isRepeat(uint32_t id) {
    const Operation &op = *code.operations[id];
    if (code.blocks[code.blockOf[id]].begin == id) {
      computed.clear();
      values.clear();
    }
    std::vector<uint32_t> operands;
    for (uint32_t reg : code.reads[id])
      operands.push_back(values.try_emplace(reg, reg).first->second);
    auto value = static_cast<uint32_t>(code.writers.size() + id);
    bool isNew = true;
    if (op.kind == Kind::Compute && !op.guard && op.writes.size() == 1 && op.places.empty()) {
      if (op.is("mov") && operands.size() == 1) {
        value = operands[0];
      } else {
        auto [entry, inserted] = computed.try_emplace({op.opcode, op.modifiers, operands}, value);
        value = entry->second;
        isNew = inserted;
      }
    }
    // The results of one operation are told apart by their registers.
    for (uint32_t reg : code.writes[id])
      values[reg] = op.writes.size() == 1 ? value : ~reg;
    return !isNew;
  }

  uint32_t onlyUser(uint32_t id) const {
    if (code.writes[id].size() != 1 || code.writers[code.writes[id][0]].size() != 1)
      return Code::none;
    const std::vector<uint32_t> &users = code.readers[code.writes[id][0]];
    return users.size() == 1 && code.blockOf[users[0]] == code.blockOf[id] ? users[0] : Code::none;
  }

  /// Whether one machine instruction does both.
  bool fuses(uint32_t id, uint32_t user) const {
    const Operation &first = *code.operations[id], &second = *code.operations[user];
    if (first.is("and or xor not setp") && second.is("and or xor not"))
      return true;
    if (first.is("and") && second.is("setp"))
      return true;
    if (!second.is("add sub"))
      return false;
    if (first.type.isFloat())
      return first.is("mul") && !first.has("rn") && !second.has("rn");
    return first.is("add sub mul shl");
  }

  /// An access adds a constant to its address for free.
  bool isAddressOffset(uint32_t id) const {
    if (!code.operations[id]->is("add") || code.writers[code.writes[id][0]].size() != 1 ||
        !isConstant(code.reads[id][1]))
      return false;
    Register sum = code.operations[id]->writes[0];
    return std::ranges::all_of(code.readers[code.writes[id][0]], [&](uint32_t user) {
      return std::ranges::any_of(code.operations[user]->places, [&](const Place &place) {
        return place.address.base.offset == sum.offset;
      });
    });
  }

  Mix mixOfMove(uint32_t id) const {
    const Operation &op = *code.operations[id];
    if (op.sources.size() > 1)
      return op.type.bits <= 32 ? oneInteger : nothing;
    // Most copies vanish when registers are allocated. Setting a variable to a constant does not.
    bool sets = code.writers[code.writes[id][0]].size() > 1 && isConstant(code.reads[id][0]);
    return sets ? oneOfEither * 0.5 : nothing;
  }

  Mix mixOf(uint32_t id) {
    const Operation &op = *code.operations[id];
    if (op.is("mov"))
      return mixOfMove(id);
    if (op.is("ld st cvta createpolicy bar"))
      return nothing;
    if (op.is("cvt"))
      return mixOfConversion(op);
    if (!op.sourceType.isFloat())
      return mixOfInteger(op);
    // Divisions by one value share its reciprocal.
    if (op.is("div") && op.has("approx full") &&
        !divisors.emplace(code.blockOf[id], code.reads[id][1]).second)
      return oneFloat * 2;
    return mixOfFloat(op);
  }

  Cost costOfMma(const Operation &op) const {
    double rate = op.kind == Kind::Wgmma ? gpu.wgmmaFlops : gpu.mmaFlops;
    rate = op.operandBits == 64 ? gpu.doubleMmaFlops : rate * 16 / op.operandBits;
    // Each of a `wgmma`'s four warps has a quarter of the rows.
    double flops = 2.0 * std::min(op.m, 16U) * op.n * op.k;
    Cost cost{.instructions = 1, .latency = static_cast<float>(gpu.mmaLatency)};
    cost.pipes[TensorPipe] = static_cast<float>(flops * schedulerCount / rate);
    return cost;
  }

  Cost costOf(uint32_t id) {
    const Operation &op = *code.operations[id];
    if (op.isMma())
      return costOfMma(op);
    if (op.kind != Kind::Compute)
      return {.instructions = code.isJoined(id) ? 0.F : 1.F};
    Mix mix = mixOf(id);
    float count = mix.floats + mix.integers + mix.specials + mix.doubles;
    auto cycles = [](double value) { return static_cast<float>(value); };
    // A pair of floats is one instruction, but takes its pipe as long as two.
    mix.floats *= op.type.is("f32x2") ? 2 : 1;
    // About half of the instructions of a sequence wait for the one before.
    double latency = count == 0 ? 0 : gpu.arithmeticLatency * (count + 1) / 2;
    return {count,
            {cycles(mix.floats * gpu.floatInterval), cycles(mix.integers * gpu.integerInterval),
             cycles(mix.specials * gpu.specialInterval), cycles(mix.doubles * gpu.doubleInterval)},
            cycles(latency + mix.specials * gpu.specialLatency)};
  }

  const Code &code;
  const Gpu &gpu;
  std::set<std::pair<uint32_t, uint32_t>> divisors;
  /// Numbers for the values in one basic block: by register, and by how they were computed.
  std::map<uint32_t, uint32_t> values;
  std::map<std::tuple<std::string_view, std::vector<std::string_view>, std::vector<uint32_t>>,
           uint32_t>
      computed;
};

} // namespace

std::vector<Cost> findCosts(const Code &code, const Gpu &gpu) { return Coster(code, gpu).run(); }

} // namespace heddle::sim::timing
