// Checks that each step of a plan names only what exists, which the interpreter takes for granted.
#include "runtime/Program.h"

#include <algorithm>

namespace heddle::runtime {
namespace {

struct Verifier {
  const Function &function;
  const TargetCode &code;
  size_t position = 0;

  bool defined(std::span<const step::Value> values) const {
    return std::ranges::all_of(values, [&](step::Value value) { return value < position; });
  }
  bool defined(std::initializer_list<step::Value> values) const {
    return defined(std::span(values));
  }
  template <typename Kind>
  bool is(step::Value value) const {
    return defined({value}) && std::holds_alternative<Kind>(function.plan[value]);
  }
  bool isParameter(uint32_t index) const { return index < function.parameters.size(); }
  bool isResult(uint32_t index) const { return index < function.results.size(); }

  bool operator()(const step::Constant &) const { return true; }
  bool operator()(const step::ReadArgument &read) const { return isParameter(read.parameter); }
  bool operator()(const step::ReadRank &read) const { return isParameter(read.parameter); }
  bool operator()(const step::ReadExtent &read) const {
    return isParameter(read.parameter) &&
           function.parameters[read.parameter].kind == Parameter::ShapedArray &&
           read.dimension < function.parameters[read.parameter].shape.size();
  }
  bool operator()(const step::ReadExtentAt &read) const {
    return isParameter(read.parameter) && defined({read.dimension});
  }
  bool operator()(const step::ReadGeometry &read) const {
    return read.field <= step::ReadGeometry::Multiprocessors;
  }
  bool operator()(const step::ReadKernel &read) const {
    return read.image < code.images.size() && read.field >= step::ReadGeometry::BlockX &&
           read.field <= step::ReadGeometry::SharedBytes;
  }
  bool operator()(const step::Arithmetic &arithmetic) const {
    return arithmetic.op <= step::Arithmetic::ShiftRightUnsigned && arithmetic.bits >= 1 &&
           arithmetic.bits <= 64 && defined({arithmetic.lhs, arithmetic.rhs});
  }
  bool operator()(const step::Select &select) const {
    return defined({select.condition, select.ifTrue, select.ifFalse});
  }
  bool operator()(const step::Jump &jump) const {
    return jump.target <= function.plan.size() && defined({jump.unless});
  }
  bool operator()(const step::Assign &assign) const {
    return is<step::Constant>(assign.variable) && defined({assign.value});
  }
  bool operator()(const step::Require &require) const {
    auto isShape = [&](uint32_t i) {
      return i < require.values.size() && is<step::ReadRank>(require.values[i]);
    };
    return require.code != Status::Ok && require.code <= Status::Internal &&
           defined({require.condition}) && defined(require.values) &&
           require.text.size() == require.values.size() + 1 &&
           std::ranges::all_of(require.shapes, isShape);
  }
  bool operator()(const step::FindConstant &find) const {
    return find.constant < code.constants.size();
  }
  bool operator()(const step::Allocate &allocate) const { return defined({allocate.bytes}); }
  bool operator()(const step::Release &release) const { return defined({release.address}); }
  bool operator()(const step::AddExtent &add) const {
    return isResult(add.result) && defined({add.extent});
  }
  bool operator()(const step::PlaceResult &place) const {
    return isResult(place.result) && (place.over == -1 || isParameter(place.over));
  }
  bool operator()(const step::Copy &copy) const {
    return defined({copy.to, copy.from, copy.bytes});
  }
  bool operator()(const step::Clear &clear) const { return defined({clear.address, clear.bytes}); }
  bool operator()(const step::ReadMemory &read) const {
    return defined({read.address}) && read.bytes <= sizeof(int64_t);
  }
  bool operator()(const step::EncodeTensorMap &map) const {
    size_t rank = map.extents.size();
    return rank <= TensorView::maxRank && map.strides.size() + 1 == rank &&
           map.box.size() == rank && defined({map.address}) && defined(map.extents) &&
           defined(map.strides);
  }
  bool operator()(const step::AreApart &apart) const {
    return isParameter(apart.first) && isParameter(apart.second);
  }
  bool operator()(const step::Note &note) const { return defined({note.unless}); }
  bool operator()(const step::CallHost &call) const { return defined(call.addresses); }
  bool operator()(const step::LaunchKernel &launch) const {
    auto isOperand = [&](step::LaunchKernel::Operand operand) {
      return is<step::EncodeTensorMap>(operand.value)
                 ? operand.bytes == sizeof(TensorMap)
                 : defined({operand.value}) && operand.bytes <= sizeof(int64_t);
    };
    return launch.image < code.images.size() && defined(launch.grid) && defined(launch.block) &&
           defined({launch.sharedBytes}) && std::ranges::all_of(launch.operands, isOperand);
  }
};

} // namespace

Status verifyPlan(const Function &function, const TargetCode &code) {
  for (Verifier verifier{function, code}; verifier.position < function.plan.size();
       ++verifier.position)
    if (!std::visit(verifier, function.plan[verifier.position]))
      return refusal({}, "the bundle is damaged: step ", verifier.position, " of '", function.name,
                     "' is malformed");
  return {};
}

} // namespace heddle::runtime
