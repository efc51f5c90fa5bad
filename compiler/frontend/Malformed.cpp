#include "compiler/frontend/Malformed.h"

#include "compiler/frontend/Limits.h"

#include "llvm/Support/Regex.h"

namespace heddle {

// MLIR's parser recurses into each bracket, and at each operator of an affine expression.
Survey::Survey(StringRef text) {
  size_t operators = 0;
  for (size_t at = 0; at < text.size() && flaw.empty(); offset = at++) {
    StringRef rest = text.substr(at);
    char first = rest[0];
    if (StringRef(",=:{").contains(first))
      operators = 0;
    if (rest.starts_with("//")) {
      at = std::min(text.find('\n', at), text.size());
    } else if (rest.starts_with("->") || rest.starts_with("<=") || rest.starts_with(">=")) {
      ++at;
    } else if (first == '"') {
      while (++at < text.size() && text[at] != '"' && text[at] != '\n')
        at += text[at] == '\\';
    } else if (StringRef("([{<").contains(first)) {
      open.push_back(at);
      if (open.size() > limits::nesting)
        flaw = llvm::formatv("brackets nest more than {0} deep", limits::nesting);
    } else if (StringRef(")]}>").contains(first) && !open.empty()) {
      open.pop_back();
    } else if (first == '+' || first == '-' || first == '*' || rest.starts_with("mod") ||
               rest.starts_with("div")) {
      if (++operators > limits::affineOperators)
        flaw = llvm::formatv("an expression has more than {0} operators", limits::affineOperators);
    } else if (rest.consume_front("array") && (rest = rest.ltrim()).consume_front("<") &&
               rest.ltrim().starts_with("index")) {
      flaw = "a dense array cannot hold `index`; use i64";
    }
  }
}

std::string withCarefulOps(StringRef text) {
  const llvm::Regex careless(
      "^linalg\\.(batch_matmul|batch_reduce_matmul|elementwise[[:space:]]+kind"
      "[^<]*<[[:space:]]*([a-z_]+)[[:space:]]*>"
      "([[:space:]]*indexing_maps[^]]*])?)");
  constexpr size_t longestOp = 2000;
  std::string copy;
  SmallVector<StringRef> parts;
  for (size_t at = 0; (at = text.find("linalg.", at)) != StringRef::npos; ++at) {
    StringRef rest = text.substr(at, longestOp);
    if (!(rest.starts_with("linalg.batch") || rest.starts_with("linalg.elementwise")) ||
        text.take_front(at).ends_with("\"") || !careless.match(rest, &parts))
      continue;
    StringRef name = parts[2].empty() ? "matmul" : parts[2];
    name = name.ends_with("_unsigned") ? "div_unsigned" : name.split('_').first;
    if (copy.empty())
      copy = text;
    // Every line and column stays.
    auto start = copy.begin() + ptrdiff_t(at);
    std::replace_if(
        start, start + ptrdiff_t(parts[0].size()), [](char c) { return c != '\n'; }, ' ');
    std::ranges::copy(("linalg." + name).str(), start);
  }
  return copy;
}

LogicalResult checkElements(ModuleOp module) {
  auto check = [](Operation *op) -> WalkResult {
    StringRef dialect = op->getName().getDialectNamespace();
    if (dialect != "nvgpu" && dialect != "amdgpu")
      return success();
    SmallVector<Type> types(op->getOperandTypes());
    llvm::append_range(types, op->getResultTypes());
    size_t values = types.size();
    for (NamedAttribute attribute : op->getAttrDictionary())
      if (auto type = dyn_cast<TypeAttr>(attribute.getValue()))
        types.push_back(type.getValue());
    for (auto [index, type] : llvm::enumerate(types)) {
      Type element = getElementTypeOrSelf(type);
      if ((isa<ShapedType>(type) || index >= values) &&
          (!element.isIntOrFloat() || element.isInteger(0)))
        return op->emitOpError("needs elements that are integers or floats, not ") << element;
    }
    return success();
  };
  return failure(module.walk(check).wasInterrupted());
}

} // namespace heddle
