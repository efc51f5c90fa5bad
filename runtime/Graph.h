// A GPU's own record of some launches, which it makes with one call: a CUDA or a HIP graph.
#pragma once

#include "runtime/Device.h"

namespace heddle::runtime {

/// Its launches follow one another. It must not outlive their modules.
class Graph {
public:
  virtual ~Graph() = default;
  /// Adds a launch. Once the graph has run, gives an old one another grid or other arguments.
  virtual Status set(size_t node, Module &module, std::string_view kernel,
                     const Launch &launch) = 0;
  /// After a failure, none of the launches has been queued.
  virtual Status launch(void *stream) = 0;
};

/// What a device also is, if it has graphs.
class GraphDevice {
public:
  virtual ~GraphDevice() = default;
  /// It does not while its owner captures that stream in a graph of their own.
  virtual bool takesGraphs(void *stream) = 0;
  virtual Status makeGraph(std::unique_ptr<Graph> &graph) = 0;
  /// What a launch does for each of its regions.
  virtual Status checkReachable(const Region &region) = 0;
};

} // namespace heddle::runtime
