// Bundles inside shared libraries and object files.
#include "host/library/Library.h"
#include "host/process/Environment.h"
#include "host/process/Workshop.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/Program.h"

namespace heddle::host {

std::string wrapBundle(const runtime::Bundle &bundle, const std::string &source,
                       const std::string &soname) {
  std::string chosen = environmentVariable("CC");
  llvm::SmallVector<llvm::StringRef> command;
  llvm::SplitString(chosen, command);
  if (command.empty())
    command.push_back("cc");
  llvm::ErrorOr<std::string> compiler = llvm::sys::findProgramByName(command[0]);
  if (!compiler)
    refuse({}, "a library needs a C compiler, and there is no '" + command[0].str() + "'; set CC");

  Workshop shop;
  shop.add(embeddedFile, encode(bundle));
  std::string input = shop.add("library.c", source), output = shop.folder + "/output";
  std::string runtime = libraryPath().parent_path() / "libheddle_runtime.so.1";
  command[0] = *compiler;
  command.append({"-std=gnu99", "-O1", "-fPIC", "-I", shop.folder, input, "-o", output});
  if (soname.empty())
    command.push_back("-c");
  else
    command.append({"-shared", "-Xlinker", "-soname", "-Xlinker", soname, runtime});
  Workshop::Outcome outcome = shop.run(llvm::to_vector_of<std::string>(command), output);
  if (!outcome.succeeded)
    refuse({}, *compiler + " could not build the library\n" + outcome.log);
  return std::move(outcome.output);
}

runtime::Bundle unwrapBundle(std::string_view file, const std::string &fileName) {
  std::string location = fileName + ":1:1";
  auto valid = [&](auto expected) {
    if (!expected)
      refuse(location, "the file is damaged: " + toString(expected.takeError()));
    return std::move(*expected);
  };
  auto object = valid(llvm::object::ObjectFile::createObjectFile({file, fileName}));
  for (llvm::object::SectionRef section : object->sections()) {
    if (valid(section.getName()) != llvm::StringRef(bundleSection))
      continue;
    runtime::Bundle bundle;
    if (Status status = decode(valid(section.getContents()), bundle); status.failed())
      throw Failure({status.code, location + ": " + status.message});
    return bundle;
  }
  refuse(location, "this binary is not a library from `heddle compile`");
}

} // namespace heddle::host
