// The functions that a GPU would have its host carry out: OCKL's printf, and Heddle's assertions.
#include "simulator/Printing.h"
#include "simulator/amdgpu/Operations.h"

#include <algorithm>
#include <deque>

namespace heddle::sim::amdgpu {
namespace {

/// A lane's printf arrives in parts: its format, and then strings and numbers of 64 bits.
struct Message final : PrintArguments {
  uint64_t next(size_t) override { return take().first; }
  std::string nextString() override { return take().second; }

  std::pair<uint64_t, std::string> take() {
    if (parts.empty())
      return {};
    auto part = std::move(parts.front());
    parts.pop_front();
    return part;
  }
  std::deque<std::pair<uint64_t, std::string>> parts;
};

/// A block runs on one thread of the host, so its unfinished messages need no lock.
Message &messageOf(const Warp &warp, unsigned lane) {
  thread_local std::map<std::pair<const Warp *, unsigned>, Message> messages;
  return messages[{&warp, lane}];
}

Value scalarsOf(Emitter &emitter, const Operation &op, size_t count) {
  Value scalars = op.flat();
  if (scalars.size() != count || op.operands.size() != count ||
      op.result.size() != (count == 2 ? 0 : 1))
    emitter.refuse("this function is declared with the wrong type");
  return scalars;
}

/// The first operand is passed on as the result, and the last says whether the message is whole.
Handler append(size_t count, void (*add)(Warp &, unsigned lane, const Value &operands)) {
  return [=](Emitter &emitter, const Operation &op) {
    Value operands = scalarsOf(emitter, op, count);
    emitter.emit(
        [=](Warp &warp, LaneMask lanes) {
          std::string text;
          for (unsigned lane : EachLane(lanes)) {
            add(warp, lane, operands);
            if (operands.back().read(warp, lane) != 0) {
              Message message = std::exchange(messageOf(warp, lane), {});
              text += formatText(message.nextString(), message);
            }
          }
          printText(text);
        },
        {registersOf(operands)});
    return op.operands[0];
  };
}

} // namespace

void addHostCalls(OperationSet &set) {
  set["__ockl_printf_begin"] = {[](Emitter &emitter, const Operation &op) {
    emitter.emit([](Warp &warp, LaneMask lanes) {
      for (unsigned lane : EachLane(lanes))
        messageOf(warp, lane) = {};
    });
    return scalarsOf(emitter, op, 1);
  }};
  set["__ockl_printf_append_string_n"] = {
      append(4, [](Warp &warp, unsigned lane, const Value &operands) {
        messageOf(warp, lane)
            .parts.emplace_back(0, readString(warp, lane, operands[1].read(warp, lane)));
      })};
  set["__ockl_printf_append_args"] = {
      append(10, [](Warp &warp, unsigned lane, const Value &operands) {
        for (uint64_t i = 0; i < std::min<uint64_t>(operands[1].read(warp, lane), 7); ++i)
          messageOf(warp, lane).parts.emplace_back(operands[2 + i].read(warp, lane), "");
      })};
  set["__heddle_fail"] = {effect([](Emitter &emitter, const Operation &op) {
    emitter.emit([text = scalarsOf(emitter, op, 2)[0]](Warp &warp, LaneMask lanes) {
      std::string message = readString(warp, firstLane(lanes), text.read(warp, firstLane(lanes)));
      warp.fault(firstLane(lanes), message.substr(0, message.find_last_not_of('\n') + 1));
    });
  })};
}

} // namespace heddle::sim::amdgpu
