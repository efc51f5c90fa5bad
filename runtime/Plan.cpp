// The plan interpreter.
#include "runtime/Program.h"

#include <algorithm>
#include <memory_resource>
#include <utility>

namespace heddle::runtime {
namespace {

/// A parameter of plain PTX declares the address's type, and not that of the elements.
std::string_view elementsOf(const Parameter &array) {
  return array.kind == Parameter::ScalarOrPointer ? std::string_view() : array.type;
}

/// A step that only computes returns nothing, and any other a `Status`.
class Interpreter {
public:
  Interpreter(const Function &function, const Program &program, const Call &call, bool rehearsing)
      : function(function), program(program), device(program.device), call(call),
        rehearsing(rehearsing), values(function.plan.size(), &scratch), shapes(call.results.size()),
        devices(device, call.stream), allocator(call.allocator ? *call.allocator : devices),
        batch(startBatch()), results(allocator),
        temporaries(call.workspace ? *call.workspace : (batch ? *batch : allocator)) {}

  Status run() {
    HEDDLE_PROPAGATE(checkCall(function, call));
    regions.reserve(call.arguments.size());
    for (size_t i = 0; i < call.arguments.size(); ++i)
      if (const Argument &argument = call.arguments[i]; argument.storageBytes != 0)
        regions.push_back({argument.storageAddress, argument.storageBytes,
                           "argument " + std::to_string(i), argument.reachable,
                           elementsOf(function.parameters[i])});

    const PackedStep *packed = program.packedSteps(function);
    while (!outcome.failed() && (next = computeFrom(next, packed, values.data())) < values.size()) {
      size_t position = next++;
      const Step &step = function.plan[position];
      // A kernel's call has one or two of these for each argument, and a visit is an indirect call.
      if (const auto *read = std::get_if<step::ReadArgument>(&step))
        take(*read, values[position]);
      else if (const auto *check = std::get_if<step::Require>(&step);
               !check || !values[check->condition])
        std::visit([&](const auto &each) { takeChecked(each, values[position]); }, step);
    }
    HEDDLE_PROPAGATE(std::move(outcome));
    HEDDLE_PROPAGATE(flush());
    for (const Handover &handover : handovers)
      HEDDLE_PROPAGATE(device.copyWithin(handover.to, handover.from, handover.bytes, call.stream));
    HEDDLE_PROPAGATE(temporaries.releaseAll());
    results.disown();
    return {};
  }

private:
  std::optional<Batch> startBatch() {
    if (function.takesGrid || rehearsing || call.observer || !Batch::suits(device, call.stream))
      return std::nullopt;
    return std::optional<Batch>(std::in_place, program.graphs(), device, allocator, call.stream);
  }

  /// Before anything else goes into the stream.
  Status flush() { return batch ? batch->flush() : Status(); }

  template <typename Kind>
  void takeChecked(const Kind &step, int64_t &result) {
    if constexpr (std::is_void_v<decltype(take(step, result))>)
      take(step, result);
    else if (Status status = take(step, result); status.failed())
      outcome = std::move(status);
  }

  Status fail(Status::Code kind, const auto &...text) const {
    return {kind, errorAt(function.location, text...)};
  }

  /// `computeFrom` takes these two kinds, and stops only at a division by zero.
  void take(const step::Constant &, int64_t &) {}
  Status take(const step::Arithmetic &, int64_t &) {
    return fail(Status::Fault, "the launch plan divides by zero");
  }

  void take(const step::ReadArgument &read, int64_t &result) {
    result = static_cast<int64_t>(call.arguments[read.parameter].value);
  }

  void take(const step::ReadRank &read, int64_t &result) {
    result = std::ssize(call.arguments[read.parameter].shape);
  }

  void take(const step::ReadExtent &read, int64_t &result) {
    result = call.arguments[read.parameter].shape[read.dimension];
  }

  void take(const step::ReadExtentAt &read, int64_t &result) {
    std::span shape = call.arguments[read.parameter].shape;
    size_t dimension = values[read.dimension];
    result = dimension < shape.size() ? shape[dimension] : 1;
  }

  void take(const step::ReadGeometry &read, int64_t &result) {
    std::array fields = {call.grid[0],  call.grid[1],  call.grid[2],    call.block[0],
                         call.block[1], call.block[2], call.sharedBytes};
    result = read.field < fields.size() ? fields[read.field] : device.multiprocessors();
  }

  Status take(const step::ReadKernel &read, int64_t &result) {
    if (rehearsing)
      return {};
    const Program::Slot *slot = nullptr;
    HEDDLE_PROPAGATE(program.findImage(read.image, slot));
    size_t axis = read.field - step::ReadGeometry::BlockX;
    result = axis < 3 ? slot->late.block[axis] : slot->late.sharedBytes;
    return {};
  }

  void take(const step::AreApart &apart, int64_t &result) {
    const Argument &x = call.arguments[apart.first], &y = call.arguments[apart.second];
    // A size of one byte stands for an array of unknown size.
    result = x.value == 0 || y.value == 0 ||
             (x.storageBytes > 1 && y.storageBytes > 1 &&
              (x.storageAddress + x.storageBytes <= y.storageAddress ||
               y.storageAddress + y.storageBytes <= x.storageAddress));
  }

  void take(const step::Note &note, int64_t &) {
    if (call.notes && values[note.unless] == 0)
      call.notes->push_back(&note.text);
  }

  void take(const step::Select &select, int64_t &result) {
    result = values[values[select.condition] ? select.ifTrue : select.ifFalse];
  }

  void take(const step::Jump &jump, int64_t &) {
    if (values[jump.unless] != 0)
      return;
    if (call.poll && jump.target < next)
      outcome = call.poll();
    next = jump.target;
  }

  void take(const step::Assign &assign, int64_t &) {
    values[assign.variable] = values[assign.value];
  }

  void take(const step::Require &require, int64_t &) {
    if (values[require.condition] != 0)
      return;
    outcome = {require.code, require.text.front()};
    for (size_t i = 0; i < require.values.size(); ++i) {
      step::Value value = require.values[i];
      if (std::ranges::count(require.shapes, i) != 0)
        outcome.message += formatShape(
            call.arguments[std::get<step::ReadRank>(function.plan[value]).parameter].shape);
      else
        outcome.message += std::to_string(values[value]);
      outcome.message += require.text[i + 1];
    }
  }

  void take(const step::FindConstant &find, int64_t &result) {
    const Region &constant = program.constant(find.constant);
    result = static_cast<int64_t>(constant.address);
    if (std::ranges::count(regions, constant.address, &Region::address) == 0)
      regions.push_back(constant);
  }

  Status take(const step::Allocate &allocate, int64_t &result) {
    if (values[allocate.bytes] < 0)
      return fail(Status::Fault, "a temporary array has a negative or an overflowing size");
    uint64_t bytes = values[allocate.bytes], address = 0;
    if (!rehearsing || call.workspace)
      HEDDLE_PROPAGATE(temporaries.allocate(bytes, address));
    if (address != 0)
      regions.push_back({address, bytes, "a temporary array", /*reachable=*/true});
    result = static_cast<int64_t>(address);
    return {};
  }

  Status take(const step::Release &release, int64_t &) {
    uint64_t address = values[release.address];
    std::erase_if(regions, [&](const Region &region) { return region.address == address; });
    return temporaries.release(address);
  }

  void take(const step::AddExtent &add, int64_t &) {
    shapes[add.result].push_back(values[add.extent]);
  }

  Status take(const step::PlaceResult &place, int64_t &address) {
    Result &result = call.results[place.result];
    std::vector<int64_t> &shape = shapes[place.result];
    std::string name = "result " + std::to_string(place.result);
    int64_t bytes = place.elementBytes;
    for (int64_t extent : shape)
      if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes))
        return fail(Status::Fault, name + " cannot have the shape " + formatShape(shape));
    if (shape.size() > result.mostDimensions)
      return fail(Status::Usage, "the shape of " + name + " needs room for " + formatShape(shape));
    bool given = result.address != 0 && !rehearsing;
    if (given && result.shape != shape)
      return fail(Status::Fault, name, " has the shape ", formatShape(shape),
                  ", but its place has ", formatShape(result.shape));
    result.shape = std::exchange(shape, {});
    result.bytes = bytes;
    if (rehearsing || bytes == 0)
      return {};

    uint64_t where = place.over >= 0 ? call.arguments[place.over].value : result.address;
    if (where != 0) {
      HEDDLE_PROPAGATE(checkPlace(name, where, bytes, place.over));
    } else {
      HEDDLE_PROPAGATE(results.allocate(bytes, where));
      result.allocated = true;
    }
    if (!given)
      result.address = where;
    else if (result.address != where)
      handovers.push_back({result.address, where, result.bytes});
    if (place.over < 0)
      regions.push_back(
          {where, result.bytes, name, result.allocated, function.results[place.result].type});
    address = static_cast<int64_t>(where);
    return {};
  }

  /// Kernels assume that a result overlaps no other array. `donor` is the parameter whose memory it
  /// takes, or -1.
  Status checkPlace(const std::string &name, uint64_t address, uint64_t bytes, int donor) const {
    if (address % arrayAlignment != 0)
      return fail(Status::Refused, name + " must be aligned to 16 bytes");
    std::string own = "argument " + std::to_string(donor);
    for (const Region &other : regions)
      if (other.name != own && other.address < address + bytes &&
          address < other.address + other.bytes)
        return fail(Status::Refused, donor < 0 ? name : "the donated " + own, " overlaps ",
                    other.name);
    return {};
  }

  Status take(const step::Copy &copy, int64_t &) {
    if (rehearsing || values[copy.bytes] <= 0 || values[copy.to] == values[copy.from])
      return {};
    HEDDLE_PROPAGATE(flush());
    return device.copyWithin(values[copy.to], values[copy.from], values[copy.bytes], call.stream);
  }

  Status take(const step::Clear &clear, int64_t &) {
    if (rehearsing || values[clear.bytes] <= 0)
      return {};
    HEDDLE_PROPAGATE(flush());
    return device.clear(values[clear.address], values[clear.bytes], call.stream);
  }

  Status take(const step::CallHost &step, int64_t &) {
    if (rehearsing)
      return {};
    if (!call.host)
      return fail(Status::Refused, "this program has collectives or callbacks, which only the JAX "
                                   "plug-in serves; run it with JAX_PLATFORMS=heddle");
    HEDDLE_PROPAGATE(flush());
    std::vector<uint64_t> addresses;
    addresses.reserve(step.addresses.size());
    for (step::Value address : step.addresses)
      addresses.push_back(values[address]);
    return call.host(step.number, addresses);
  }

  Status take(const step::ReadMemory &read, int64_t &result) {
    if (rehearsing)
      return endRehearsal();
    result = 0;
    HEDDLE_PROPAGATE(flush());
    HEDDLE_PROPAGATE(device.copyOut(std::as_writable_bytes(std::span(&result, 1)).first(read.bytes),
                                    values[read.address], call.stream));
    return device.synchronize(call.stream);
  }

  /// The steps after a read of the device's memory cannot be rehearsed. The rehearsal still
  /// succeeds if they place only results of static shapes, and need no workspace.
  Status endRehearsal() {
    size_t first = next;
    for (size_t i = values.size(); i-- > first;)
      if (const auto *jump = std::get_if<step::Jump>(&function.plan[i]))
        first = std::min<size_t>(first, jump->target);
    for (const Step &later : std::span(function.plan).subspan(first)) {
      if (call.workspace && std::holds_alternative<step::Allocate>(later))
        return fail(Status::Refused, "the workspace's size depends on the arrays' contents");
      if (const auto *place = std::get_if<step::PlaceResult>(&later)) {
        const Parameter &declared = function.results[place->result];
        if (declared.kind != Parameter::ShapedArray || std::ranges::count(declared.shape, -1) != 0)
          return fail(Status::Refused, "a result's shape depends on the arrays' contents");
        shapes[place->result] = declared.shape;
        int64_t unused = 0;
        HEDDLE_PROPAGATE(take(*place, unused));
      }
    }
    next = values.size();
    return {};
  }

  /// Yields one more than the map's index, and so takes the same place in each iteration of a loop.
  Status take(const step::EncodeTensorMap &map, int64_t &result) {
    if (rehearsing)
      return {};
    TensorView view{.address = static_cast<uint64_t>(values[map.address]),
                    .elementBytes = map.elementBytes,
                    .rank = static_cast<uint32_t>(map.extents.size()),
                    .swizzleBytes = map.swizzleBytes};
    for (size_t i = 0; i < view.rank; ++i) {
      view.extents[i] = values[map.extents[i]];
      view.strides[i] = i == 0 ? 0 : values[map.strides[i - 1]];
      view.box[i] = map.box[i];
    }
    if (result == 0) {
      maps.reserve(4);
      maps.emplace_back();
      result = std::ssize(maps);
    }
    return program.encodeTensorMap(view, maps[result - 1]);
  }

  Status take(const step::LaunchKernel &kernel, int64_t &) {
    Launch launch{.regions = regions, .stream = call.stream};
    for (size_t axis = 0; axis < 3; ++axis) {
      narrow(kernel.grid[axis], "grid extent", launch.grid[axis]);
      narrow(kernel.block[axis], "block extent", launch.block[axis]);
    }
    narrow(kernel.sharedBytes, "shared memory size", launch.dynamicSharedBytes);
    if (rehearsing || outcome.failed() || std::ranges::count(launch.grid, 0U) != 0)
      return {};

    operands.clear();
    operands.reserve(kernel.operands.size());
    for (auto [value, bytes] : kernel.operands)
      operands.push_back(bytes == sizeof(TensorMap)
                             ? maps.at(values[value] - 1).bytes
                             : std::as_bytes(std::span(&values[value], 1)).first(bytes));
    launch.arguments = operands;
    const Program::Slot *slot = nullptr;
    HEDDLE_PROPAGATE(program.findImage(kernel.image, slot));
    if (call.launched)
      *call.launched = &kernel;
    if (call.observer)
      HEDDLE_PROPAGATE(call.observer->launch(slot->image, *slot->module, kernel.symbol, launch));
    else
      HEDDLE_PROPAGATE(batch ? batch->add(*slot->module, kernel.symbol, launch)
                             : slot->module->launch(kernel.symbol, launch));
    for (Region &region : regions)
      region.reachable = true;
    return {};
  }

  void narrow(step::Value value, const char *what, uint32_t &result) {
    result = static_cast<uint32_t>(values[value]);
    if (!std::in_range<uint32_t>(values[value]))
      outcome = fail(Status::Refused, values[value], " is no valid ", what);
  }

  /// A result that was written over a donated argument, and is copied to where the caller wants it.
  struct Handover {
    uint64_t to, from, bytes;
  };

  const Function &function;
  const Program &program;
  Device &device;
  const Call &call;
  bool rehearsing;
  size_t next = 0;
  Status outcome;
  /// A kernel's call fits here, and so takes nothing from the heap.
  std::array<std::byte, 8192> room;
  std::pmr::monotonic_buffer_resource scratch{room.data(), room.size()};
  std::pmr::vector<int64_t> values;
  std::vector<std::vector<int64_t>> shapes;
  std::pmr::vector<TensorMap> maps{&scratch};
  std::pmr::vector<std::span<const std::byte>> operands{&scratch};
  std::pmr::vector<Region> regions{&scratch};
  std::vector<Handover> handovers;
  DeviceAllocator devices;
  Allocator &allocator;
  std::optional<Batch> batch;
  Allocations results, temporaries;
};

} // namespace

uint64_t sharedBytesNeeded(const TargetCode &code) {
  int64_t most = 0;
  for (const Function &function : code.functions)
    for (const auto *launch : function.stepsOf<step::LaunchKernel>()) {
      const Step *bytes = &function.plan[launch->sharedBytes];
      if (const auto *sum = std::get_if<step::Arithmetic>(bytes);
          sum && sum->op == step::Arithmetic::Add)
        bytes = &function.plan[sum->lhs];
      if (const auto *constant = std::get_if<step::Constant>(bytes))
        most = std::max(most, constant->value);
    }
  return most;
}

Status Program::call(const Function &function, const Call &call) const {
  Status status = Interpreter(function, *this, call, /*rehearsing=*/false).run();
  for (Result &result : call.results)
    if (status.failed() && result.allocated)
      result = {};
  return status;
}

Status Program::rehearse(const Function &function, const Call &call) const {
  return Interpreter(function, *this, call, /*rehearsing=*/true).run();
}

} // namespace heddle::runtime
