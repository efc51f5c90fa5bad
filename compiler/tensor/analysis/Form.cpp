#include "compiler/tensor/analysis/Form.h"

namespace heddle::fused {

Form::Form(ArrayRef<MapOp> maps) : code{maps.front()->getBlock()} {
  // No pointer is as small as these numbers.
  DenseMap<Value, size_t> numbers;
  auto addNumber = [&](size_t number) { code.push_back(std::bit_cast<const void *>(number)); };
  auto define = [&](Value value) {
    addNumber(numbers.try_emplace(value, numbers.size()).first->second);
    code.push_back(value.getType().getAsOpaquePointer());
  };
  auto use = [&](Value value) {
    if (isa<TensorType>(value.getType())) {
      for (Value tensor : {value, withoutReshapes(value)}) {
        tensors.insert(tensor);
        define(tensor);
      }
    } else if (auto found = numbers.find(value); found != numbers.end()) {
      addNumber(found->second);
    } else {
      auto constant = value.getDefiningOp<arith::ConstantOp>();
      code.push_back(constant ? constant.getValue().getAsOpaquePointer()
                              : value.getAsOpaquePointer());
    }
  };
  for (MapOp map : maps) {
    tensors.insert_range(map.getResults());
    map.walk<WalkOrder::PreOrder>([&](Operation *op) {
      code.push_back(op->getName().getAsOpaquePointer());
      code.push_back(op->getAttrDictionary().getAsOpaquePointer());
      llvm::for_each(op->getOperands(), use);
      llvm::for_each(op->getResults(), define);
      for (Region &region : op->getRegions())
        llvm::for_each(region.getArguments(), define);
    });
  }
}

} // namespace heddle::fused
