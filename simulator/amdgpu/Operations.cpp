#include "simulator/amdgpu/Operations.h"

namespace heddle::sim::amdgpu {

const OperationSet &allOperations() {
  static const OperationSet set = [] {
    OperationSet all;
    addIntegerOperations(all);
    addFloatOperations(all);
    addConversions(all);
    addLaneOperations(all);
    addBufferOperations(all);
    addDirectLoads(all);
    addMatrixOperations(all);
    addWaveOperations(all);
    addHostCalls(all);
    return all;
  }();
  return set;
}

Part apply(Emitter &emitter, std::string_view name, Scalar result, const Value &operands) {
  Operation operation{{}, {result}};
  for (const Part &operand : operands)
    operation.operands.push_back({operand});
  return allOperations().find(name)->second.handler(emitter, operation)[0];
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
