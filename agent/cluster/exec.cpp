#include "agent/cluster/exec.h"

#include "agent/api/lookup.h"
#include "agent/cluster/scratch.h"
#include "common/base/files.h"
#include "common/base/record_text.h"

namespace bridle {
namespace {

constexpr size_t kOutputInAnAnswer = 256 << 10;

std::string read_from(const std::string& path, int64_t offset) {
  std::string bytes(kOutputInAnAnswer, '\0');
  const auto file = open_file(path, O_RDONLY);
  bytes.resize(std::max<ssize_t>(file ? pread(file->get(), bytes.data(), bytes.size(), offset) : 0, 0));
  return bytes;
}

// Its end is read before its files, so that nothing is written after what is taken for the last.
Status answer_with_output(Node& node, const Call& call, const JobId& id, const JobPaths& paths,
                          const ExecRequest& request) {
  const auto exit =
      node.jobs.find(id) ? std::nullopt : std::optional(exit_status(TRY(stored_record(node, id))));
  node.errands.run(
      [paths, request, exit] {
        ExecOutput read{read_from(*paths.output, request.output_read),
                        read_from(*paths.error, request.error_read)};
        // If this answer is lost, the next finds no files and is the same.
        if (exit && read.output.empty() && read.error.empty()) {
          read.exit_status = exit;
          unlink(paths.output->c_str());
          unlink(paths.error->c_str());
        }
        return read;
      },
      [call](ExecOutput read) { call.reply(std::move(read)); });
  return {};
}

Result<Application> exec_application(Node& node, const Job& part, const ExecRequest& request,
                                     const JobPaths& paths) {
  const Origin& origin = part.life.origin;
  for (const auto& path : {paths.output, paths.error}) {
    if (fchown(TRY(open_file(*path, O_WRONLY | O_CREAT, 0600)).get(), origin.owner.uid, origin.owner.gid) !=
        0) {
      return fail_errno("cannot make {}", *path);
    }
  }
  const auto job = std::make_shared<Job>();
  job->record = {
      .command = request.command, .directory = part.record.directory, .part_of = part.record.part_of};
  job->life.origin = {.way = WayIn::kSpawn,
                      .owner = origin.owner,
                      .cgroups = part.group->leaf(),
                      .namespaces = origin.namespaces,
                      .paths = paths};
  job->namespaces = part.namespaces;
  job->launch = std::make_unique<Launch>(TRY(node.store.launch(part.record.id).and_then(decode_launch)));
  job->launch->script.reset();
  return Application{origin.identity, origin.identity,
                     request.token,   {.environment = origin.environment},
                     std::nullopt,    job};
}

}  // namespace

Status exec_in_part(Node& node, const Call& call, const JobPtr& part, const ExecRequest& request) {
  TRY(may(node, call, Act::kExec, part->record.uid));
  if (request.command.empty() || request.token.empty() ||
      request.token.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return fail("the request lacks a command or a token");
  }
  const std::string stem =
      fmt::format("{}/{}", directory_of_part(node.settings.cluster, *part->record.part_of), request.token);
  const JobPaths paths{.output = stem + ".out", .error = stem + ".err"};
  if (const auto id = TRY(node.store.job_with_token(part->record.uid, request.token))) {
    return answer_with_output(node, call, *id, paths, request);
  }
  if (part->phase() != Phase::kRunning || !part->group) {
    return fail("job {} is ending", part->record.part_of->text);
  }
  Call starter = call;
  starter.reply = [call](const Reply& reply) {
    call.reply(std::holds_alternative<Accepted>(reply) ? ExecOutput{} : reply);
  };
  return apply_for_job(node, starter, TRY(exec_application(node, *part, request, paths)));
}

}  // namespace bridle
