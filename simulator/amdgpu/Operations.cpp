#include "simulator/amdgpu/Operations.h"

namespace heddle::sim::amdgpu {

const OperationSet &allOperations() {
  static const OperationSet set = [] {
    OperationSet all;
    for (auto addFamily : {addIntegerOperations, addFloatOperations, addConversions,
                           addLaneOperations, addBufferOperations, addDirectLoads,
                           addMatrixOperations, addWaveOperations, addHostCalls})
      addFamily(all);
    return all;
  }();
  return set;
}

Value Operation::flat() const {
  Value parts;
  for (const Value &operand : operands)
    parts.insert(parts.end(), operand.begin(), operand.end());
  return parts;
}

Part apply(Emitter &emitter, std::string_view name, Scalar result, const Value &operands) {
  Operation operation{{}, {result}};
  for (const Part &operand : operands)
    operation.operands.push_back({operand});
  auto found = allOperations().find(name);
  assert(found != allOperations().end() && "only the simulator's own code names these");
  return found->second.handler(emitter, operation)[0];
}

Handler effect(std::function<void(Emitter &, const Operation &)> emit) {
  return [emit = std::move(emit)](Emitter &emitter, const Operation &operation) {
    emit(emitter, operation);
    return Value{};
  };
}

Handler elementwise(std::function<Part(Emitter &, Scalar, const Value &)> scalar) {
  return [scalar = std::move(scalar)](Emitter &emitter, const Operation &operation) {
    Value result;
    for (size_t i = 0; i < operation.result.size(); ++i) {
      Value operands;
      for (const Value &operand : operation.operands)
        operands.push_back(operand[i * operand.size() / operation.result.size()]);
      result.push_back(scalar(emitter, operation.result[i], operands));
    }
    return result;
  };
}

} // namespace heddle::sim::amdgpu
