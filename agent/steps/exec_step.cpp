#include "agent/steps/exec_step.h"

#include "agent/launch/scratch.h"
#include "common/util/files.h"

namespace bridle::agent {
namespace {

constexpr size_t kOutputInAnAnswer = 256 << 10;

std::string read_from(const std::string& path, int64_t offset) {
  std::string bytes(kOutputInAnAnswer, '\0');
  const auto file = open_file(path, O_RDONLY);
  bytes.resize(std::max<ssize_t>(file ? pread(file->get(), bytes.data(), bytes.size(), offset) : 0, 0));
  return bytes;
}

}  // namespace

JobPaths step_paths(const ClusterSettings& settings, const Job& allocation, const std::string& token) {
  const std::string stem =
      fmt::format("{}/{}", directory_of_part(settings, *allocation.record.part_of), token);
  return {.output = stem + ".out", .error = stem + ".err"};
}

Result<Application> step_application(Core& core, const Job& allocation, const ExecRequest& request,
                                     const JobPaths& paths) {
  const Origin& origin = allocation.runtime.origin;
  for (const auto& path : {paths.output, paths.error}) {
    if (fchown(TRY(open_file(*path, O_WRONLY | O_CREAT, 0600)).get(), origin.owner.uid, origin.owner.gid) !=
        0) {
      return fail_errno("cannot make {}", *path);
    }
  }
  const auto job = std::make_shared<Job>();
  job->record = {{.command = request.command,
                  .directory = allocation.record.directory,
                  .part_of = allocation.record.part_of}};
  job->runtime.origin = {.way = WayIn::kSpawn,
                         .owner = origin.owner,
                         .cgroups = allocation.group->leaf(),
                         .namespaces = origin.namespaces,
                         .paths = paths};
  job->namespaces = allocation.namespaces;
  job->start.launch =
      std::make_unique<Launch>(TRY(core.store.launch(allocation.record.id).and_then(decode<Launch>)));
  job->start.launch->script.reset();
  return Application{origin.identity, origin.identity,
                     request.token,   {.environment = origin.environment},
                     std::nullopt,    job};
}

ExecOutput read_step_output(const JobPaths& paths, const ExecRequest& request, std::optional<int> exit) {
  ExecOutput read{read_from(*paths.output, request.output_read), read_from(*paths.error, request.error_read)};
  // If this answer is lost, the next finds no files and is the same.
  if (exit && read.output.empty() && read.error.empty()) {
    read.exit_status = exit;
    unlink(paths.output->c_str());
    unlink(paths.error->c_str());
  }
  return read;
}

}  // namespace bridle::agent
