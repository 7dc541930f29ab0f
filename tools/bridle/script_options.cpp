#include "tools/bridle/script_options.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "common/util/overlay.h"
#include "common/util/text.h"
#include "tools/bridle/command_line.h"
#include "tools/bridle/submission.h"
#include "tools/client/client.h"

namespace bridle::cli {
namespace {

Result<Invocation> parse_submission(std::vector<std::string> words,
                                    const std::vector<std::string>& operands) {
  words.insert(words.begin(), "submit");
  words.emplace_back("--");
  words.insert(words.end(), operands.begin(), operands.end());
  const auto line = TRY(parse_command_line(words));
  const auto* call = std::get_if<Call>(&line);
  if (call == nullptr || call->invocation.operands != operands) {
    return fail("it has a word that is no option; write options as on the command line, such as --mem 4G");
  }
  return call->invocation;
}

template <typename T>
void append(std::vector<T>& items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

void overrule_options(JobOptions& options, const JobOptions& own) {
  Sharing sharing = own.sharing;
  append(sharing.warnings, options.sharing.warnings);
  options = {own.name ? own.name : options.name, overlay(options.limits, own.limits), own.environment,
             overlay(options.sharing, sharing)};
}

Status overrule(compat::Draft& draft, const Invocation& invocation) {
  SubmitRequest& request = draft.request;
  Invocation own_options = invocation;
  // Its files are checked once it is known whether it is an array.
  own_options.values.emplace("array", "0");
  const SubmitRequest own = TRY(submit_request(own_options));
  overrule_options(request.options, own.options);
  request.paths = own.paths;
  request.wishes = overlay(request.wishes, own.wishes);
  request.node_choice = overlay(request.node_choice, own.node_choice);
  request.directory = invocation.has("chdir") ? own.directory : request.directory;
  request.array = invocation.has("array") ? own.array : request.array;
  request.begin = own.begin ? own.begin : request.begin;
  request.mail = own.mail.empty() ? request.mail : own.mail;
  request.held |= own.held;
  request.each_node = own.each_node;
  request.interactive |= invocation.has("wait");
  append(request.after, own.after);
  append(request.features, own.features);
  if (own.wishes.queue) {
    draft.queues = {*own.wishes.queue};
  }
  if (invocation.has("nodes")) {
    draft.shape.nodes = own.nodes;
    draft.shape.most_nodes.reset();
  }
  if (own.options.limits.memory) {
    draft.shape.memory_per_cpu = draft.shape.memory_per_gpu = std::nullopt;
  }
  return {};
}

}  // namespace

Result<Invocation> with_directives(const Invocation& typed, const compat::Script& script) {
  const auto directives = TRY(compat::directives_in(script, {.prefix = "#BRIDLE", .may_be_indented = true}));
  if (!directives.passed_over.empty()) {
    return fail("{}", directives.passed_over.front());
  }
  std::vector<std::string> words;
  for (const auto& directive : directives.read) {
    if (const auto alone = parse_submission(directive.words, typed.operands); !alone) {
      return fail("{}{}", directive.origin, alone.error().message);
    }
    append(words, directive.words);
  }
  for (const auto& [name, value] : typed.given) {
    words.push_back(fmt::format("--{}={}", name, value));
  }
  const auto options = options_of(submit_command());
  for (std::string& word : words) {
    const auto flag = std::ranges::find_if(options, [&](const Option& option) {
      return option.value_name.empty() && word == fmt::format("--{}=true", option.name);
    });
    word = flag == options.end() ? word : fmt::format("--{}", flag->name);
  }
  return words.empty() ? typed : parse_submission(words, typed.operands);
}

Status read_into(compat::Draft& draft, const compat::Dialect& dialect, const Invocation& typed) {
  draft.request.command = typed.operands;
  TRY(compat::apply_directives(draft, dialect));
  const Invocation own = TRY(with_directives(typed, *draft.script));
  return own.given.empty() ? Status() : overrule(draft, own);
}

Result<Accepted> submit_draft(compat::Draft& draft, const compat::Dialect& dialect,
                              const std::function<void(std::string_view)>& notify) {
  const Status completed = compat::complete(draft, dialect);
  std::ranges::for_each(draft.notices, notify);
  TRY(completed);
  SubmitRequest& request = draft.request;
  TRY(check_directories(request));
  Client client;
  Reply reply = TRY(client.ask(request));
  for (size_t next = 1; next < draft.queues.size() && std::holds_alternative<Refusal>(reply); ++next) {
    notify(std::get<Refusal>(reply).message);
    request.wishes.queue = draft.queues[next];
    reply = TRY(client.ask(request));
  }
  return std::holds_alternative<Done>(reply) ? Accepted() : Client::answer_in<Accepted>(std::move(reply));
}

}  // namespace bridle::cli
