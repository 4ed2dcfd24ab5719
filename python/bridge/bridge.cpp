#include "bridge/bridge.h"

#include <algorithm>

#include <functional>
#include "base/c_locale.h"
#include "base/json.h"
#include "bridge/host_target.h"
#include "commands/backends.h"
#include "commands/diff.h"
#include "commands/dump.h"
#include "commands/fix.h"
#include "commands/inspect.h"
#include "formats/onnx/onnx_file.h"
#include "report/html.h"
#include "report/repair_summary.h"
#include "report/summary.h"

namespace layerscope::bridge {
namespace {

class Call {
 public:
  Call(const std::string& request, Host& host) : request_(parse_json(request, "the call")), host_(&host) {}

  Host& host() const { return *host_; }
  Result result() const { return result_from_json(dump_json(request_.at("result")), "the result"); }

  template <typename T>
  T get(const char* member) const {
    T value{};
    from_json(request_.at(member), value, member);
    return value;
  }

  // Null if all the data is in files.
  std::shared_ptr<const SampleSource> samples(const std::string& model, const SampleOptions& options) const {
    const auto data = get<std::string>("data");
    if (data == "files") return nullptr;
    const Graph graph = load_reference(model);
    if (data == "stream") return spool_samples(graph, options, [&] { return host_->next_sample(); });
    return samples_from_arrays(graph, options, {host_->next_sample().value_or(TensorMap{})});
  }

  decltype(InspectHooks::target) target_hook() const {
    return [callables = get<std::vector<std::string>>("callables"), host = host_](const TargetRequest& request) {
      return std::ranges::count(callables, request.location) > 0 ? make_host_target(request.location, *host) : nullptr;
    };
  }

  InspectHooks with_metric(InspectHooks hooks) const {
    hooks.metric_name = get<std::string>("metric");
    if (!hooks.metric_name.empty()) hooks.metric = std::bind_front(&Host::run_metric, host_);
    return hooks;
  }

 private:
  Json request_;
  Host* host_;
};

std::string call_inspect(const Call& call) {
  const auto options = call.get<InspectOptions>("options");
  const InspectHooks hooks{.samples = call.samples(options.model, options.samples), .target = call.target_hook()};
  return result_to_json(inspect(options, call.host(), call.with_metric(hooks)));
}

std::string call_fix(const Call& call) {
  const auto options = call.get<FixOptions>("options");
  return result_to_json(
      fix(options, call.host(), call.with_metric({.samples = call.samples(options.model, options.samples)})));
}

std::string call_merge(const Call& call) {
  return result_to_json(merge(call.get<MergeOptions>("options"), call.host(), {.target = call.target_hook()}));
}

std::string call_summary(const Call& call) {
  const Result result = call.result();
  return result.repair ? format_repair_summary(result) : format_summary(result);
}

std::string call_diff(const Call& call) {
  return dump_json(to_json(diff(call.get<DiffOptions>("options"), call.host())));
}

std::string call_diff_table(const Call& call) { return diff_table(call.get<DiffResult>("result")); }

std::string call_dump(const Call& call) {
  const auto options = call.get<DumpOptions>("options");
  return dump_json(to_json(dump(options, call.host(), call.samples(options.model, options.samples))));
}

std::string call_load(const Call& call) { return result_to_json(load_result(call.get<std::string>("path"))); }

std::string call_html(const Call& call) { return render_html({result_to_json(call.result())}); }

std::string call_save(const Call& call) {
  const Path folder = call.get<std::string>("folder");
  make_folder(folder);
  FileTransaction transaction;
  save_result(call.result(), folder, transaction);
  transaction.commit();
  return {};
}

struct BridgedCommand {
  std::string (*run)(const Call&);
  Json defaults;
};

const BridgedCommand& find_command(const std::string& name) {
  static const std::map<std::string, BridgedCommand> commands = {
      {"inspect", {call_inspect, to_json(InspectOptions{})}},
      {"diff", {call_diff, to_json(DiffOptions{})}},
      {"dump", {call_dump, to_json(DumpOptions{})}},
      {"fix", {call_fix, to_json(FixOptions{})}},
      {"merge", {call_merge, to_json(MergeOptions{})}},
      {"summary", {call_summary}},
      {"diff_table", {call_diff_table}},
      {"load", {call_load}},
      {"html", {call_html}},
      {"save", {call_save}},
  };
  return commands.at(name);
}

const HostCall* find_backend_call(const std::string& name) {
  for (const Backend& backend : all_backends()) {
    if (backend.calls.contains(name)) return &backend.calls.at(name);
  }
  return nullptr;
}

}  // namespace

std::string run_command(const std::string& command, const std::string& request, Host& host, Session& session) {
  const CLocaleScope locale;
  if (const HostCall* call = find_backend_call(command)) return call->run(request, session.kept, host);
  return find_command(command).run(Call(request, host));
}

std::string describe_options(const std::string& command) {
  std::vector<std::string> settings;
  for (const Backend& backend : all_backends()) {
    for (const OptionSpec& option : backend.options) settings.push_back(option.name);
  }
  const HostCall* call = find_backend_call(command);
  return dump_json(
      {{"defaults", call ? Json::parse(call->defaults) : find_command(command).defaults}, {"settings", settings}});
}

}  // namespace layerscope::bridge
