// Writes a library's header, and the source of its functions.
#include "host/Failure.h"
#include "host/library/Library.h"
#include "runtime/heddle.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <set>

using heddle::runtime::Function;
using heddle::runtime::Parameter;
using heddle::runtime::step::PlaceResult;
using heddle::runtime::step::ReadGeometry;
using llvm::formatv;

namespace heddle::host {
namespace {

/// Hands out identifiers that C and C++ both take, each once.
class Names {
public:
  std::string take(std::string_view wish) {
    // Runs of underscores, and one in front, are the C compiler's.
    std::string name;
    for (char c : wish)
      if (llvm::isAlnum(c) || !(name.empty() || name.ends_with('_')))
        name += llvm::isAlnum(c) ? c : '_';
    if (name.empty() || llvm::isDigit(name[0]))
      name.insert(0, "x");
    while (name.ends_with("_t") || !taken.insert(name).second)
      name += '1';
    return name;
  }

private:
  /// Every name here has an underscore, so only these keywords can clash with one.
  std::set<std::string> taken = {"and_eq",           "co_await",     "co_return",    "co_yield",
                                 "const_cast",       "dynamic_cast", "not_eq",       "or_eq",
                                 "static_assert",    "static_cast",  "thread_local", "xor_eq",
                                 "reinterpret_cast", "typeof_unqual"};
};

std::string quoted(std::string_view text) {
  std::string literal = "\"";
  for (unsigned char c : text)
    literal += llvm::isAlnum(c) || c == '_'
                   ? std::string(1, static_cast<char>(c))
                   : formatv("\\{0}{1}{2}", c >> 6, c >> 3 & 7, c & 7).str();
  return literal + '"';
}

/// "f16" for a scalar, "?x64 of f16" for an array.
std::string describe(const Parameter &value) {
  std::string type = runtime::findElementType(value.type) ? value.type : "anything";
  if (value.kind == Parameter::ShapedArray)
    return runtime::formatShape(value.shape) + " of " + type;
  if (value.kind == Parameter::UnrankedArray)
    return "any shape of " + type;
  return value.kind == Parameter::Pointer ? "a pointer to " + type : type;
}

/// "h.0.bias", for `params['h'][0].bias` in the argument `params`. Empty for any other argument.
std::string keyOf(const Parameter &parameter, std::string_view argument) {
  llvm::StringRef path = parameter.name;
  if (argument.empty() || parameter.kind != Parameter::ShapedArray ||
      !path.consume_front(argument) || !(path.starts_with("[") || path.starts_with(".")))
    return {};
  std::vector<llvm::StringRef> parts;
  while (!path.empty()) {
    bool isIndex = path.consume_front("[");
    bool isQuoted = isIndex && (path.consume_front("'") || path.consume_front("\""));
    size_t end = !isIndex
                     ? path.find('[')
                     : (isQuoted ? std::min(path.find("']"), path.find("\"]")) : path.find(']'));
    parts.push_back(path.take_front(end).drop_front(!isIndex));
    path = path.substr(parts.back().end() - path.begin() + isIndex + isQuoted);
  }
  return llvm::join(parts, ".");
}

class InterfaceWriter {
public:
  InterfaceWriter(std::string_view name, std::string_view weights)
      : prefix(Names().take(name)), weights(weights) {}

  Interface write(std::span<const Function> functions) && {
    header = formatv(R"(/* Written by Heddle. heddle_library.h says how tensors are passed. */
#ifndef HEDDLE_COMPILED_{0}
#define HEDDLE_COMPILED_{0}

#include <heddle_library.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Picks the code that suits the device. heddleUnloadProgram frees the result. */
)",
                     prefix);
    source = formatv(R"(#include <stddef.h>
#include <stdint.h>

typedef int HeddleStatus;
typedef void HeddleContext, HeddleDevice, HeddleProgram, HeddleWeights, DLTensor;
int heddleBindWeights(const void *, void *, const char *, void *, const char *const *, size_t);
int heddleLoadLibrary(const void *, void *, uint32_t, const void *, size_t, void **);
int heddleInvoke(const void *, const void *, const char *, const uint32_t *, const void *const *, size_t);
int heddleQuery(const void *, const void *, const char *, const void *const *, size_t, uint64_t *);

__asm__(".pushsection {0}, \"a\"\nheddleStart: .incbin \"{1}\"\nheddleEnd:\n.popsection");
extern const char heddleStart[] __attribute__((visibility("hidden")));
extern const char heddleEnd[] __attribute__((visibility("hidden")));

)",
                     bundleSection, embeddedFile);
    define(symbol("load"), {"HeddleDevice *device", "HeddleProgram **program"},
           formatv("return heddleLoadLibrary(context, device, {0}, heddleStart, "
                   "heddleEnd - heddleStart, program);",
                   HEDDLE_ABI_VERSION));
    for (const Function &function : functions)
      writeFunction(function);
    return {header + "#ifdef __cplusplus\n}\n#endif\n\n#endif\n", source};
  }

private:
  std::string symbol(const std::string &name) { return symbols.take(prefix + "_" + name); }

  void define(const std::string &name, const std::vector<std::string> &parameters,
              const std::string &body) {
    std::string signature = "HeddleStatus " + name + "(\n    const HeddleContext *context,\n    " +
                            llvm::join(parameters, ",\n    ") + ")";
    header += signature + ";\n\n";
    source += signature + " {\n" + body + "\n}\n\n";
  }

  void writeBinding(const Function &function) {
    std::string keys, list;
    auto donated =
        llvm::map_to_vector(function.stepsOf<PlaceResult>(), std::mem_fn(&PlaceResult::over));
    for (auto [index, parameter] : llvm::enumerate(function.parameters)) {
      std::string key = keyOf(parameter, weights);
      keys += key.empty() ? "0, " : quoted(key) + ", ";
      if (key.empty())
        continue;
      if (llvm::is_contained(donated, int32_t(index)))
        refuse(parameter.location, "the weight '", key, "' is donated, so a call would change it");
      // A comment cannot hold every name.
      std::ranges::replace_if(key, [](char c) { return !llvm::isAlnum(c) && c != '.'; }, '_');
      list += "\n *   " + key + ": " + describe(parameter);
    }
    if (list.empty())
      refuse(function.location, "'", function.name, "' has no argument '", weights,
             "' that holds arrays; JAX's as_text() keeps the names only with debug_info=True");
    header += "/* Binds these tensors, once, before any call:" + list + " */\n";
    define(symbol(function.name + "_bind"), {"HeddleProgram *program", "HeddleWeights *weights"},
           formatv("static const char *const keys[] = {{{0}};\n"
                   "return heddleBindWeights(context, program, {1}, weights, keys, {2});",
                   keys, quoted(function.name), function.parameters.size()));
  }

  void writeFunction(const Function &function) {
    if (!weights.empty())
      writeBinding(function);
    std::vector<std::string> parameters = {"const HeddleProgram *program"};
    bool takesGrid = llvm::any_of(function.stepsOf<ReadGeometry>(), [](const auto *read) {
      return read->field <= ReadGeometry::GridZ;
    });
    if (takesGrid)
      parameters.emplace_back("uint32_t gridX, uint32_t gridY, uint32_t gridZ");

    Names names;
    std::string values;
    // The underscore keeps a user's name clear of keywords and macros.
    auto add = [&](const std::string &type, const std::string &wish, bool isTensor,
                   const std::string &comment) {
      std::string name = names.take(wish + "_");
      parameters.push_back(formatv("{0}{1} /* {2} */", type, name, comment));
      values += (isTensor ? "" : "&") + name + ", ";
    };
    for (auto [index, parameter] : llvm::enumerate(function.parameters)) {
      if (!keyOf(parameter, weights).empty()) {
        values += "0, ";
        continue;
      }
      std::string wish = parameter.name.empty() ? "arg" + std::to_string(index) : parameter.name;
      const runtime::ElementType *element = runtime::findElementType(parameter.type);
      if (parameter.kind == Parameter::Pointer) {
        // Half floats have several types in C and C++, and an integer may have either sign.
        bool isPlain = parameter.type == "f32" || parameter.type == "f64";
        add(std::string(isPlain ? element->inC : "void") + " *", wish, false, describe(parameter));
        continue;
      }
      check(checkElementType(parameter));
      bool isScalar = parameter.kind == Parameter::Scalar;
      if (parameter.kind == Parameter::ShapedArray && !parameter.shape.empty())
        header +=
            formatv("#define {0} {{{1:$[, ]}}\n", symbol(function.name + "_" + wish + "_SHAPE"),
                    llvm::make_range(parameter.shape.begin(), parameter.shape.end()));
      add(isScalar ? std::string(element->inC) + " " : "const DLTensor *", wish, !isScalar,
          describe(parameter));
    }
    std::vector places = function.stepsOf<PlaceResult>();
    for (size_t index = 0; index < function.results.size(); ++index) {
      std::string comment = describe(function.results[index]);
      auto isOver = [&](const PlaceResult *place) {
        return place->result == index && place->over >= 0;
      };
      if (auto found = llvm::find_if(places, isOver); found != places.end())
        comment += concat(", written over argument ", (*found)->over);
      add("DLTensor *", "result" + std::to_string(index), true, comment);
    }

    std::string opening = "const void *values[] = {" + values + "0};\nreturn ";
    std::string name = quoted(function.name);
    size_t count = function.parameters.size() + function.results.size();
    define(symbol(function.name), parameters,
           concat(opening, "heddleInvoke(context, program, ", name, ", ",
                  takesGrid ? "(uint32_t[]){gridX, gridY, gridZ}" : "0", ", values, ", count,
                  ");"));
    if (function.takesGrid)
      return;
    header += "/* The results' shapes, and the size of a workspace, for such a call. */\n";
    parameters.emplace_back("uint64_t *workspaceBytes");
    define(symbol(function.name + "_query"), parameters,
           concat(opening, "heddleQuery(context, program, ", name, ", values, ", count,
                  ", workspaceBytes);"));
  }

  std::string prefix, weights, header, source;
  Names symbols;
};

} // namespace

Interface writeInterface(std::string_view name, std::span<const Function> functions,
                         std::string_view weights) {
  return InterfaceWriter(name, weights).write(functions);
}

} // namespace heddle::host
