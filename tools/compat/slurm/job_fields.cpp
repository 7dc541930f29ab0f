#include "tools/compat/slurm/job_fields.h"

#include <array>
#include <span>

#include "common/text/file_patterns.h"
#include "tools/compat/dialects/environments.h"
#include "tools/compat/programs/jobs.h"
#include "tools/compat/slurm/slurm_text.h"

namespace bridle::compat::slurm {
namespace {

using Job = const JobBrief&;

std::string label_or_null(Job job, std::string_view name) { return label_of(job, name).value_or("(null)"); }

std::string nodes_or_reason(Job job) {
  const std::string_view code = state_of(job).code;
  return code == "PD" || code == "F" || code == "TO" || code == "OOM" ? fmt::format("({})", reason_of(job))
                                                                      : nodes_text(job);
}

std::string any_number(Job /*job*/) { return "*"; }

std::string cpus_per_task(Job job) { return label_of(job, "cpus-per-task").value_or("1"); }

constexpr auto kJobFields = std::to_array<Field<JobBrief>>({
    {{'i', "JobArrayID", "JOBID"}, id_text},
    {{'A', "JobID", "JOBID"}, [](Job job) { return serial_of(job.id); }},
    {{'F', "ArrayJobID", "ARRAY_JOB_ID"}, [](Job job) { return number_of(job.id); }},
    {{'K', "ArrayTaskID", "ARRAY_TASK_ID"}, indexes_text},
    {{'j', "Name", "NAME"}, name_of},
    {{'u', "UserName", "USER"}, [](Job job) { return job.user; }},
    {{'U', "UserID", "UID"}, [](Job job) { return std::to_string(job.uid); }},
    {{'g', "GroupName", "GROUP"}, [](Job job) { return group_of_user(job.uid).first; }},
    {{'G', "GroupID", "GROUP"}, [](Job job) { return std::to_string(group_of_user(job.uid).second); }},
    {{'a', "Account", "ACCOUNT"}, [](Job job) { return job.bank.value_or("(null)"); }},
    {{'P', "Partition", "PARTITION"}, queue_of},
    {{'q', "QOS", "QOS"}, [](Job job) { return label_of(job, "qos").value_or("normal"); }},
    {{'t', "StateCompact", "ST"}, [](Job job) { return std::string(state_of(job).code); }},
    {{'T', "State", "STATE"}, [](Job job) { return std::string(state_of(job).name); }},
    {{'r', "Reason", "REASON"}, [](Job job) { return std::string(reason_of(job)); }},
    {{'R', "ReasonList", "NODELIST(REASON)"}, nodes_or_reason},
    {{'E', "Dependency", "DEPENDENCY"}, dependency_text},
    {{'p', "Priority", "PRIORITY"}, [](Job job) { return fmt::format("{:.14f}", job.priority.value_or(0)); }},
    {{'Q', "PriorityLong", "PRIORITY"}, [](Job job) { return fmt::format("{:.0f}", job.priority.value_or(0) * 1e6); }},
    {{'M', "TimeUsed", "TIME"}, [](Job job) { return short_clock(elapsed_of(job)); }, true},
    {{'l', "TimeLimit", "TIME_LIMIT"}, [](Job job) { return job.wall_time ? short_clock(*job.wall_time) : "UNLIMITED"; }, true},
    {{'L', "TimeLeft", "TIME_LEFT"}, [](Job job) { return job.wall_time ? short_clock(*job.wall_time - elapsed_of(job)) : "UNLIMITED"; }, true},
    {{'V', "SubmitTime", "SUBMIT_TIME"}, [](Job job) { return date_text(job.submitted_at, ""); }},
    {{'S', "StartTime", "START_TIME"}, [](Job job) { return date_text(start_of(job), "N/A"); }},
    {{'e', "EndTime", "END_TIME"}, [](Job job) { return date_text(end_of(job), is_placed(job) ? "NONE" : "N/A"); }},
    {{'D', "NumNodes", "NODES"}, [](Job job) { return std::to_string(job.node_count); }},
    {{'C', "NumCPUs", "CPUS"}, [](Job job) { return std::to_string(cpus_of(job)); }},
    {{'c', "MinCpus", "MIN_CPUS"}, cpus_per_task},
    {{'m', "MinMemory", "MIN_MEMORY"}, [](Job job) { return size_text(job.memory.value_or(Bytes())); }},
    {{'b', "tres-per-node Gres", "TRES_PER_NODE"}, [](Job job) { return job.gpus > 0 ? "gres:" + gres_text(*job.gpus, "") : "N/A"; }},
    {{'N', "NodeList", "NODELIST"}, nodes_text},
    {{'B', "BatchHost", "EXEC_HOST"}, [](Job job) { return is_placed(job) && !job.nodes.empty() ? job.nodes.front() : "n/a"; }},
    {{'Y', "SchedNodes", "SCHEDNODES"}, [](Job) { return std::string("(null)"); }},
    {{'n', "ReqNodes", "REQ_NODES"}, [](Job job) { return label_of(job, "nodelist").value_or(""); }},
    {{'x', "ExcNodes", "EXC_NODES"}, [](Job job) { return label_of(job, "exclude").value_or(""); }},
    {{'f', "Feature", "FEATURES"}, [](Job job) { return label_or_null(job, "constraint"); }},
    {{'v', "Reservation", "RESERVATION"}, [](Job job) { return label_or_null(job, "reservation"); }},
    {{'k', "Comment", "COMMENT"}, [](Job job) { return label_or_null(job, "comment"); }},
    {{'w', "WCKey", "WCKEY"}, [](Job job) { return label_or_null(job, "wckey"); }},
    {{'W', "Licenses", "LICENSES"}, [](Job) { return std::string("(null)"); }},
    {{'d', "MinTmpDisk", "MIN_TMP_DISK"}, [](Job) { return std::string("0"); }},
    {{'o', "Command", "COMMAND"}, [](Job job) { return job.program == "stdin" ? "(null)" : job.program.value_or("(null)"); }},
    {{'Z', "WorkDir", "WORK_DIR"}, [](Job job) { return job.directory.value_or("(null)"); }},
    {{'h', "OverSubscribe", "OVER_SUBSCRIBE"}, [](Job) { return std::string("OK"); }},
    {{'H', "Sockets", "SOCKETS_PER_NODE"}, any_number},
    {{'I', "Cores", "CORES_PER_SOCKET"}, any_number},
    {{'J', "Threads", "THREADS_PER_CORE"}, any_number},
    {{'z', "SCT", "S:C:T"}, [](Job) { return std::string("*:*:*"); }},
    {{'O', "Contiguous", "CONTIGUOUS"}, [](Job) { return std::string("0"); }},
    {{'X', "CoreSpec", "CORE_SPEC"}, [](Job) { return std::string("N/A"); }},
    {{'s', "SelectJobInfo", "SELECT_JOBINFO"}, [](Job) { return std::string(); }},
    {{'y', "Nice", "NICE"}, [](Job) { return std::string("0"); }},
{{0, "NumTasks", "TASKS"}, [](Job job) { return std::to_string(tasks_of(job)); }},
    {{0, "cpus-per-task", "CPUS_PER_TASK"}, cpus_per_task},
    {{0, "tres-alloc tres", "TRES_ALLOC"}, tres_text},
    {{0, "exit_code", "EXIT_CODE"}, [](Job job) { return std::to_string(job.signal.value_or(job.exit_code.value_or(0) << 8)); }},
    {{0, "PendingTime", "PENDING_TIME"}, [](Job job) { return std::to_string((job.started_at.value_or(time_now()) - job.submitted_at) / std::chrono::seconds(1)); }},
    {{0, "Cluster", "CLUSTER"}, [](Job) { return std::string("bridle"); }},
});

}  // namespace

std::span<const Field<JobBrief>> job_fields() { return kJobFields; }

}  // namespace bridle::compat::slurm
