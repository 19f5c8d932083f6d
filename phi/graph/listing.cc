#include "phi/graph/listing.h"

#include <iomanip>
#include <numeric>
#include <set>
#include <sstream>

#include "phi/core/text.h"

namespace phi::inline v1::graph {
namespace {

void CheckTimes(const Executable& graph, List<double> seconds) {
  if (!seconds.empty() && seconds.size() != graph.steps.size())
    Reject("the plan has ", graph.steps.size(), " steps, got ", seconds.size(), " times");
}

std::string Fixed(double value, std::string_view unit) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::fixed << std::setprecision(1) << value << ' ' << unit;
  return text.str();
}

std::string Size(std::size_t bytes) {
  const auto count = static_cast<double>(bytes);
  return count < 1e6 ? Fixed(count / 1e3, "kB") : Fixed(count / 1e6, "MB");
}

std::string Duration(double seconds) { return Fixed(seconds * 1e6, "us"); }

// A name may hold anything, and must not start a line of its own or drive a terminal.
std::string OnOneLine(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char each) { return each < ' ' || each == 0x7f; }, ' ');
  return text;
}

std::string ResultsOf(const Launch& launch) {
  std::vector<std::string> results;
  for (const Place& output : launch.outputs) {
    if (output.meta.is_tensor()) results.push_back(StrCat(output.meta.dtype, output.meta.shape));
  }
  return Join(results, " ");
}

// Graphviz reads backslashes and entities in a label, as well as its closing quote.
std::string Label(const std::vector<std::string>& lines) {
  std::string label = "label=\"";
  for (const std::string& line : lines) {
    for (const char each : OnOneLine(line)) {
      if (each == '"' || each == '\\') label += '\\';
      label += each == '&' ? "&amp;" : std::string(1, each);
    }
    label += "\\n";
  }
  return label + '"';
}

}  // namespace

std::string Describe(const Executable& graph, List<double> seconds) {
  CheckTimes(graph, seconds);
  std::vector<std::vector<std::string>> rows = {
      {"step", "op", "result", "kernel", "memory", "time", "nodes"}};
  for (std::size_t i = 0; i < graph.steps.size(); ++i) {
    const GraphStep& step = graph.steps[i];
    rows.push_back({std::to_string(i), step.op, ResultsOf(graph.launches[i]), step.kernel,
                    Size(step.bytes), seconds.empty() ? "" : Duration(seconds[i]),
                    OnOneLine(Join(step.nodes))});
  }
  std::vector<std::size_t> widths(rows[0].size());
  for (std::vector<std::string>& row : rows) {
    if (seconds.empty()) row.erase(row.end() - 2);
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (std::vector<std::string>& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) row[i].resize(widths[i], ' ');
    text += Join(row, "  ") + "\n";
  }
  text += StrCat(graph.steps.size(), " steps on ", graph.device, ", in an arena of ",
                 Size(graph.workspace_bytes));
  if (!seconds.empty()) text += ", take " + Duration(std::reduce(seconds.begin(), seconds.end()));
  return text + "\n";
}

std::string ToDot(const Executable& graph, List<double> seconds) {
  CheckTimes(graph, seconds);
  std::string text = "digraph {\n  node [shape=box];\n";
  // Each input, output and buffer, with the vertices that have written it so far.
  std::map<std::pair<Place::Base, int>, std::set<std::string>> writers;
  const auto add_vertex = [&](const std::string& vertex, const std::string& style,
                              List<Place> reads) {
    text += StrCat("  ", vertex, " [", style, "];\n");
    std::set<std::string> sources;
    for (const Place& place : reads) sources.merge(std::set(writers[{place.base, place.index}]));
    for (const std::string& source : sources) text += StrCat("  ", source, " -> ", vertex, ";\n");
  };
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    add_vertex(StrCat("input", i),
               "shape=ellipse " + Label({graph.input_names[i], ToString(graph.inputs[i])}), {});
    writers[{Place::Base::kInput, i}].insert(StrCat("input", i));
  }
  for (std::size_t i = 0; i < graph.steps.size(); ++i) {
    const GraphStep& step = graph.steps[i];
    std::vector<std::string> lines = {step.op, ResultsOf(graph.launches[i]), step.kernel};
    if (!seconds.empty()) lines.push_back(Duration(seconds[i]));
    lines.insert(lines.end(), step.nodes.begin(), step.nodes.end());
    add_vertex(StrCat("step", i), Label(lines), graph.launches[i].inputs);
    for (const Place& place : graph.launches[i].outputs) {
      if (place.meta.is_tensor()) writers[{place.base, place.index}].insert(StrCat("step", i));
    }
  }
  for (int i = 0; i < std::ssize(graph.outputs); ++i) {
    add_vertex(StrCat("output", i),
               "shape=ellipse " + Label({StrCat("output ", i), ToString(graph.outputs[i])}),
               {{graph.outputs[i], Place::Base::kOutput, i}});
  }
  return text + "}\n";
}

}  // namespace phi::inline v1::graph
