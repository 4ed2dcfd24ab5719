#include "diagnose/reproduce.h"

#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "diagnose/measure/replay.h"
#include "diagnose/words/words.h"
#include "formats/onnx/onnx_file.h"
#include "stats/pair_stats.h"

namespace layerscope::diagnosis {
namespace {

std::string folder_name(const std::string& tensor, size_t number) {
  constexpr size_t longest = 80;
  std::string name = fmt::format("{}_", number);
  for (const unsigned char letter : tensor.substr(0, longest)) {
    if (letter < 128 && std::isalnum(letter) != 0) {
      name += static_cast<char>(letter);
    } else if (name.back() != '_') {
      name += '_';
    }
  }
  return name;
}

std::string encoding_text(const Subject& subject, const std::string& tensor) {
  const Site* site = subject.find(tensor);
  if (site == nullptr || !site->pair->encoding) return {};
  const Encoding& encoding = *site->pair->encoding;
  const std::string held = fmt::format("; the target holds it as {}", to_string(encoding.dtype));
  return encoding.is_per_tensor()
             ? fmt::format("{} with scale {:.9g} and zero point {}", held, encoding.scale[0], encoding.zero_point_at(0))
             : held;
}

std::string score_text(const Tensor& expected, const Tensor& found) {
  const Figures figures = compare(expected, found);
  if (figures.shape_mismatches > 0)
    return fmt::format("have the shapes {} and {}", to_string(expected.shape()), to_string(found.shape()));
  return fmt::format("differ in {} of {} values{}", figures.mismatches, expected.size(),
                     figures.sqnr_db ? fmt::format(" (SQNR {} dB)", fixed(*figures.sqnr_db, 1)) : "");
}

// Runs the files as their receiver would.
void check_written(const Path& folder, const Path& data, const Tensor& expected) {
  const Graph model = load_onnx(folder / "model.onnx");
  TensorMap feeds;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const Path file = data / fmt::format("input_{}.pb", i);
    feeds[model.inputs[i].name] = parse_tensor_pb(MappedFile(file).bytes(), file.string()).tensor;
  }
  if (Session(model).run(feeds).at(model.outputs[0].name).bytes() != expected.bytes()) {
    fail("{}: running the written model does not give the expected output", folder.string());
  }
}

}  // namespace

const Site& site_to_reproduce(const Subject& subject, const std::string& name) {
  const Regions& regions = subject.regions();
  if (subject.evidence().output_folder.empty()) fail("--reproduce writes files, so it needs an output folder (-o)");
  const Node* node = regions.topology().producer(name);
  for (const Node& other : regions.graph().nodes) {
    if (node == nullptr && (other.name == name || other.label() == name)) node = &other;
  }
  if (node == nullptr)
    fail("--reproduce: no node of the reference is named '{}' or computes it; layers.csv lists the names", name);
  if (const Site* site = subject.find(name); site != nullptr && site->node != nullptr) return *site;
  NameSet ends = regions.next_to({node->outputs.begin(), node->outputs.end()});
  ends.insert(node->outputs.begin(), node->outputs.end());
  const auto site = std::ranges::find_if(subject.sites(), [&](const Site& one) { return ends.contains(one.name); });
  if (site == subject.sites().end()) fail("--reproduce: the target has neither '{}' nor any tensor after it", name);
  return *site;
}

std::string reproduce(const Subject& subject, const Site& site, const Survey& survey, const Graph* edited,
                      size_t number) {
  const SiteSurvey& surveyed = survey.sites[&site - subject.sites().data()];
  Observation seen;
  subject.observe({&surveyed.worst_position, 1}, [&](size_t, Observation one) { seen = std::move(one); });
  const Span span = subject.regions().span(site.name);
  const std::optional<TensorMap> feeds = feeds_of(subject, span, seen);
  if (!feeds || !seen.target.contains(site.name))
    fail("the target lacks it or one of its inputs in sample {}", seen.index);

  Graph model = subject.regions().model_of(span.nodes, {site.name});
  const Tensor expected = Session(model).run(*feeds).at(site.name);
  const Tensor& found = seen.target.at(site.name);
  model.outputs[0] = {.name = site.name, .dtype = expected.dtype(), .shape = expected.shape()};
  const Path folder = subject.evidence().output_folder / "reproduce" / folder_name(site.name, number);
  const Path data = folder / "test_data_set_0";
  make_folder(data);
  FileTransaction files;
  std::string listing;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const std::string name = model.inputs[i].name;
    const Tensor& value = feeds->at(name);
    model.inputs[i] = {.name = name, .dtype = value.dtype(), .shape = value.shape()};
    files.write(data / fmt::format("input_{}.pb", i), serialize_tensor_pb(name, value));
    listing += fmt::format("test_data_set_0/input_{}.pb: the target's own value of '{}'{}.\n", i, name,
                           encoding_text(subject, name));
  }
  save_onnx(model, folder / "model.onnx", files);
  if (edited != nullptr) {
    Graph as_target = *edited;
    as_target.inputs = model.inputs;
    as_target.outputs = model.outputs;
    save_onnx(as_target, folder / "edited.onnx", files);
    listing += "edited.onnx: the same with the one change that reproduces the target's output.\n";
  }
  files.write(data / "output_0.pb", serialize_tensor_pb(site.name, expected));
  files.write(folder / "target_output_0.pb", serialize_tensor_pb(site.name, found));
  files.write(folder / "README.txt",
              fmt::format("model.onnx: {}, cut from a float model. The values are those of sample {}.\n{}"
                          "test_data_set_0/output_0.pb: what ONNX Runtime {} computes from them.\n"
                          "target_output_0.pb: what '{}' gave{}.\n\nThe two outputs {}.\n",
                          ops_text(span), seen.index, listing, runtime_version(), subject.info().name,
                          encoding_text(subject, site.name), score_text(expected, found)));
  files.commit();
  check_written(folder, data, expected);
  return fmt::format("A test case for '{}' is in {}, checked by running it. Its two outputs {}.", site.name,
                     folder.string(), score_text(expected, found));
}

}  // namespace layerscope::diagnosis
