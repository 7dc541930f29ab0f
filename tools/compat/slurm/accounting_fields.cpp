#include "tools/compat/slurm/accounting_fields.h"

#include <array>
#include <bit>
#include <span>

#include "common/text/file_patterns.h"
#include "tools/compat/dialects/environments.h"
#include "tools/compat/programs/jobs.h"
#include "tools/compat/slurm/slurm_text.h"

namespace bridle::compat::slurm {
namespace {

using Row = const AccountingRow&;

// Slurm gives some fields only for jobs, and others only for steps.
std::string of_job(Row row, const std::string& text) { return row.step ? "" : text; }
std::string of_step(Row row, const std::string& text) { return row.step ? text : ""; }

std::string with_step(Row row, const std::string& id) {
  return row.step ? fmt::format("{}.{}", id, *row.step) : id;
}

std::string size_in(Row row, std::optional<Bytes> size) {
  if (!size || !row.size_unit) {
    return size ? size_text(*size) : "";
  }
  const int64_t unit = row.size_unit->count;
  return fmt::format("{:.{}f}{}", as_real(*size) / as_real(*row.size_unit), size->count % unit == 0 ? 0 : 2,
                     std::string_view("BKMGTP").at(std::countr_zero(static_cast<uint64_t>(unit)) / 10));
}

std::string peak_of(Row row) {
  const auto peak = row.usage.sampled.peak_memory;
  return of_step(row, peak && !row.size_unit ? fmt::format("{}K", peak->count >> 10) : size_in(row, peak));
}

std::string cpu_clock(std::optional<Duration> used) {
  const Duration cpu = used.value_or(Duration(0));
  const int64_t milliseconds = cpu / std::chrono::milliseconds(1);
  return cpu >= std::chrono::hours(1) || milliseconds == 0
             ? full_clock(cpu)
             : fmt::format("{}.{:03}", full_clock(cpu).substr(3), milliseconds % 1000);
}

std::string in_seconds(Duration duration) { return std::to_string(duration / std::chrono::seconds(1)); }
std::string cpus_text(Row row) { return std::to_string(cpus_of(row.job)); }
std::string node_count_text(Row row) { return std::to_string(row.job.node_count); }
Duration held_cpu_time(Row row) {
  return std::chrono::floor<std::chrono::seconds>(elapsed_of(row.job)) * cpus_of(row.job);
}
std::string label_text(Row row, std::string_view name) {
  return of_job(row, label_of(row.job, name).value_or(""));
}
std::string submit_text(Row row) { return date_text(row.job.submitted_at, ""); }
std::string wait_text(Row row) {
  return of_job(row, full_clock(row.job.started_at.value_or(row.job.ended_at.value_or(time_now())) -
                                row.job.submitted_at));
}
std::string unmeasured(Row /*row*/) { return ""; }

constexpr auto kAccountingFields = std::to_array<ReportField<AccountingRow>>({
    {{"Account", 10}, [](Row row) { return row.job.bank.value_or(""); }},
    {{"AdminComment", 14}, unmeasured},
{{"AllocCPUS", 10}, cpus_text},
    {{"AllocNodes", 10}, node_count_text},
    {{"AllocTRES", 10}, [](Row row) { return is_placed(row.job) ? tres_text(row.job) : ""; }},
    {{"AveCPU", 10}, [](Row row) { return of_step(row, full_clock(row.usage.cpu.value_or(Duration(0)) / tasks_of(row.job))); }},
    {{"AveRSS", 10}, peak_of},
    {{"AveVMSize", 10}, unmeasured},
    {{"Cluster", 10}, [](Row) { return std::string("bridle"); }},
    {{"Comment", 14}, [](Row row) { return label_text(row, "comment"); }},
    {{"Constraints", 19}, [](Row row) { return label_text(row, "constraint"); }},
    {{"ConsumedEnergy", 14}, unmeasured},
    {{"CPUTime", 10}, [](Row row) { return full_clock(held_cpu_time(row)); }},
    {{"CPUTimeRAW", 10}, [](Row row) { return in_seconds(held_cpu_time(row)); }},
    {{"DerivedExitCode", 15}, [](Row row) { return of_job(row, exit_text(row.job)); }},
    {{"Elapsed", 10}, [](Row row) { return full_clock(elapsed_of(row.job)); }},
    {{"ElapsedRaw", 10}, [](Row row) { return in_seconds(elapsed_of(row.job)); }},
    {{"Eligible", 19}, submit_text},
    {{"End", 19}, [](Row row) { return date_text(row.job.ended_at, "Unknown"); }},
    {{"ExitCode", 8}, [](Row row) { return row.step && row.job.signal ? fmt::format("0:{}", *row.job.signal) : exit_text(row.job); }},
    {{"GID", 6}, [](Row row) { return of_job(row, std::to_string(group_of_user(row.job.uid).second)); }},
    {{"Group", 9}, [](Row row) { return of_job(row, group_of_user(row.job.uid).first); }},
    {{"JobID", -12}, [](Row row) { return with_step(row, id_text(row.job)); }},
    {{"JobIDRaw", -12}, [](Row row) { return with_step(row, row.has_arrays_number ? number_of(row.job.id) : serial_of(row.job.id)); }},
    {{"JobName", 10}, [](Row row) { return name_of(row.job); }},
    {{"MaxDiskRead", 12}, [](Row row) { return of_step(row, size_in(row, row.usage.sampled.counters.read)); }},
    {{"MaxDiskWrite", 12}, [](Row row) { return of_step(row, size_in(row, row.usage.sampled.counters.written)); }},
    {{"MaxRSS", 10}, peak_of},
    {{"MaxRSSNode", 10}, unmeasured},
    {{"MaxRSSTask", 10}, unmeasured},
    {{"MaxVMSize", 10}, unmeasured},
    {{"NCPUS", 10}, cpus_text},
    {{"NNodes", 8}, node_count_text},
    {{"NodeList", 15}, [](Row row) { return is_placed(row.job) ? nodes_text(row.job) : "None assigned"; }},
    {{"NTasks", 8}, [](Row row) { return row.step == "batch" ? std::string("1") : ""; }},
    {{"Partition", 10}, [](Row row) { return of_job(row, queue_of(row.job)); }},
    {{"Planned", 10}, wait_text},
    {{"Priority", 10}, unmeasured},
    {{"QOS", 10}, [](Row row) { return of_job(row, label_of(row.job, "qos").value_or("normal")); }},
    {{"Reason", 22}, [](Row row) { return of_job(row, std::string(reason_of(row.job))); }},
    {{"ReqCPUS", 8}, cpus_text},
    {{"ReqMem", 10}, [](Row row) { return of_job(row, size_in(row, Bytes{row.job.memory.value_or(Bytes()).count * row.job.node_count})); }},
    {{"ReqNodes", 8}, node_count_text},
    {{"ReqTRES", 10}, [](Row row) { return of_job(row, tres_text(row.job)); }},
    {{"Reservation", 20}, [](Row row) { return label_text(row, "reservation"); }},
    {{"Reserved", 10}, wait_text},
    {{"Restarts", 8}, [](Row row) { return of_job(row, std::to_string(row.restarts)); }},
    {{"Start", 19}, [](Row row) { return date_text(is_placed(row.job) ? row.job.started_at : std::nullopt, row.job.ended_at ? "None" : "Unknown"); }},
    {{"State", 10}, [](Row row) { return fmt::format("{}{}", state_of(row.job).name, row.cancelled_by && !row.step ? fmt::format(" by {}", *row.cancelled_by) : ""); }},
    {{"Submit", 19}, submit_text},
    {{"SubmitLine", 20}, unmeasured},
{{"Suspended", 10}, [](Row row) { return full_clock(row.usage.suspended.value_or(Duration(0))); }},
    {{"SystemCPU", 10}, [](Row row) { return cpu_clock(row.usage.system); }},
    {{"Timelimit", 10}, [](Row row) { return of_job(row, row.job.wall_time ? full_clock(*row.job.wall_time) : "UNLIMITED"); }},
    {{"TimelimitRaw", 10}, [](Row row) { return of_job(row, row.job.wall_time ? std::to_string(std::chrono::ceil<std::chrono::minutes>(*row.job.wall_time).count()) : "UNLIMITED"); }},
    {{"TotalCPU", 10}, [](Row row) { return cpu_clock(row.usage.cpu); }},
    {{"TRESUsageInTot", 14}, [](Row row) { return of_step(row, fmt::format("cpu={},mem={}", full_clock(row.usage.cpu.value_or(Duration(0))), peak_of(row))); }},
{{"UID", 6}, [](Row row) { return of_job(row, std::to_string(row.job.uid)); }},
    {{"User", 9}, [](Row row) { return of_job(row, row.job.user); }},
    {{"UserCPU", 10}, [](Row row) { return cpu_clock(row.usage.user); }},
    {{"WCKey", 10}, [](Row row) { return label_text(row, "wckey"); }},
    {{"WorkDir", 20}, [](Row row) { return of_job(row, row.job.directory.value_or("")); }},
});

}  // namespace

std::span<const ReportField<AccountingRow>> accounting_fields() { return kAccountingFields; }

}  // namespace bridle::compat::slurm
