#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/config/broker_settings.h"
#include "common/model/totals.h"
#include "common/text/option_table.h"
#include "enforce/policy/guard_settings.h"

// The site's settings, as plain data. Each struct is one table of bridled.toml.
namespace bridle {

enum class WhenFull { kStart, kWait, kRefuse };

struct NodeSettings {
  std::optional<Cpus> cpus;  // absent: what the agent may use
  std::optional<Bytes> memory;
  WhenFull when_full = WhenFull::kStart;
};

// User names, and group names after "@". Root is in every list.
using Principals = std::vector<std::string>;

struct AccessSettings {
  Principals operators;
  Principals devices;             // who may ask for managed devices, beside operators
  Principals expedite;            // likewise, for --class expedite
  std::optional<Principals> run;  // likewise, for a job of the node's own. Absent: everyone
};

// One [[limits]] table.
struct Ceiling : TotalsRule {
  Limits limits;  // on each job
};

// A MIG instance goes by the node of its compute instance, and needs others, which it may share.
struct MigInstance {
  std::string uuid;
  std::vector<std::string> shared_nodes;
};

// Device nodes that a job may open only if it was given them.
struct DeviceSettings {
  std::vector<std::string> gpus;
  std::vector<std::string> managed;
  bool finds_gpus = false;  // the agent fills in `gpus` and `instances`
  std::map<std::string, MigInstance> instances;
  std::optional<bool> close_gpus;
};

struct GangSettings {
  Duration slice = std::chrono::seconds(5);
  // How many times the node's CPUs and memory all gangs together may ask for.
  double cpu_oversubscription = 4;
  double memory_oversubscription = 1;
};

// The longest that a job can put off yielding.
struct PreemptionSettings {
  Duration notice = std::chrono::seconds(30);  // by asking for a warning
  Duration grace = std::chrono::minutes(1);    // by its --grace; also in a drain
};

struct CheckpointSettings {
  std::optional<std::string> directory;  // absent: under the state directory
  std::optional<std::string> key_file;
  std::optional<std::string> criu;
  int64_t generations = 1;
  bool live = true;                       // memory may be copied while its job runs
  Duration keep = std::chrono::days(90);  // the image of a job that is not running
  Duration timeout = std::chrono::minutes(30);
  Bytes files = mebibytes(1024);  // the most that an image keeps of the job's files
};

// Absent on a node that stands alone.
struct ClusterSettings {
  bool on = false;
  std::string name;  // as in its certificate
  BrokerSettings broker;
  UidRange uids{1000, 59999};  // whose jobs it runs
  bool runs_jobs = true;
  std::vector<std::string> features;
  std::string scratch = "/var/lib/bridle-scratch";
  std::optional<std::string> address;  // for jobs' private networks. Absent: the one that reaches the broker
};

struct SamplerSettings {
  bool bpf = true;
  bool memory_peaks = true;
};

struct MetricsSettings {
  std::optional<std::string> file;
  Duration interval = std::chrono::seconds(15);
};

struct RecordSettings {
  Duration keep = std::chrono::days(400);  // max(): for ever
};

// What one user may take of the agent itself.
struct QuotaSettings {
  int64_t live_jobs = 4096;
  int64_t connections = 1024;
  int64_t requests_per_second = 2000;
  Bytes store = mebibytes(4096);
};

// The site's own programs, each a list of words. An empty one is not run.
struct HookSettings {
  std::vector<std::string> prolog;
  std::vector<std::string> epilog;
  std::vector<std::string> health;
  Duration health_interval = std::chrono::minutes(5);
  Duration timeout = std::chrono::minutes(1);
};

struct Settings {
  NodeSettings node;
  AccessSettings access;
  JobOptions defaults;
  std::vector<Ceiling> ceilings;  // [[limits]]
  DeviceSettings devices;
  GangSettings gang;
  PreemptionSettings preemption;
  CheckpointSettings checkpoint;
  ClusterSettings cluster;
  CpuOffenderSettings cpu_offender;
  MemoryPressureSettings memory_pressure;
  IdleSettings idle;
  LoginSettings login;
  OwnerSettings owner;
  NotifySettings notify;
  SamplerSettings sampler;
  MetricsSettings metrics;
  RecordSettings records;
  QuotaSettings quota;
  HookSettings hooks;
};

}  // namespace bridle
