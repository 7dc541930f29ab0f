#include "common/store/schema.h"

#include <array>

namespace bridle {
namespace {

// Blobs are messages of bridle.proto and agent.proto. Columns repeat from them what is searched or summed.
constexpr const char* kVersion1 = R"sql(
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  uid INTEGER NOT NULL,
  token TEXT,
  user TEXT,
  program TEXT,
  nested INTEGER,
  part INTEGER,  -- of a cluster's job
  bank TEXT,
  ended_by_bridle INTEGER,
  ended_at_usec INTEGER,
  cpu_usec INTEGER,
  wall_usec INTEGER,
  peak_memory_bytes INTEGER,
  memory_byte_seconds REAL,
  read_bytes INTEGER,
  write_bytes INTEGER,
  millislots INTEGER,  -- over all its nodes
  requested_wall_usec INTEGER,
  requested_memory_bytes INTEGER,
  record BLOB
);
CREATE UNIQUE INDEX jobs_by_token ON jobs (uid, token) WHERE token IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (ended_at_usec) WHERE ended_at_usec IS NOT NULL;

CREATE TABLE events (
  id INTEGER PRIMARY KEY,
  job INTEGER,
  uid INTEGER,
  user TEXT,
  time_usec INTEGER NOT NULL,
  rule TEXT NOT NULL,
  notable INTEGER NOT NULL,  -- a verdict or someone's act, and not what happens to every job
  event BLOB NOT NULL
);
CREATE INDEX events_by_job ON events (job);
CREATE INDEX notable_events ON events (id) WHERE notable;

-- What the agent needs to carry on with a job, until all of it has been cleared away.
CREATE TABLE live (job INTEGER PRIMARY KEY, life BLOB NOT NULL);
-- How to start a job that is not started at once. It holds the environment, so it goes as soon as it can.
CREATE TABLE launches (job INTEGER PRIMARY KEY, launch BLOB NOT NULL);
-- The jobs that have a checkpoint, live or not, with what a restore needs. Their launches stay too.
CREATE TABLE images (job INTEGER PRIMARY KEY, checkpointed INTEGER NOT NULL, life BLOB NOT NULL);

-- What the agent has made or promised apart from jobs, such as the cgroups that hold them.
CREATE TABLE node (kind TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (kind, name)) WITHOUT ROWID
)sql";

constexpr std::array kMigrations = {kVersion1};

}  // namespace

std::span<const char* const> agent_migrations() { return kMigrations; }

}  // namespace bridle
